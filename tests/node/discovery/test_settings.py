import os

import pytest

from manifestctl.node.discovery.settings import KubeletLaunch, kubelet_settings

HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"


@pytest.fixture
def settings(tmp_path):
    def of(files, *flags, version="v1.34.3"):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(HEADER + text)
        arguments = ["kubelet", "--config", "etc/config.yaml", "--config-dir=d", *flags]
        return kubelet_settings(KubeletLaunch("kubeadm", "kubelet.service", arguments, version, str(tmp_path)))

    return of


def test_drop_ins_beat_the_file_and_flags_beat_both(settings):
    files = {"etc/config.yaml": "staticPodPath: /file\nfileCheckFrequency: 1m30s"}
    assert settings(files)["directory"] == "/file"
    files |= {"d/9.conf": "staticPodPath: /nine", "d/10.conf": "staticPodPath: /ten", "d/z.yaml": "staticPodPath: /z"}
    assert (settings(files)["directory"], settings(files)["rescan_seconds"]) == ("/nine", 90)
    assert settings({**files, "d/a/1.conf": "staticPodPath: /deep"})["directory"] == "/deep"
    assert settings(files, "--pod-manifest-path=/a", "--pod_manifest_path", "/b/")["directory"] == "/b"
    assert settings(files, "--pod-manifest-path=")["directory"] == ""


def test_a_relative_path_starts_at_the_config_file_but_not_at_a_drop_in(settings, tmp_path):
    assert settings({"etc/config.yaml": "staticPodPath: pods"})["directory"] == f"{tmp_path}/etc/pods"
    assert settings({"d/1.conf": "staticPodPath: pods"})["directory"] == f"{tmp_path}/pods"


@pytest.mark.parametrize(("text", "seconds"), [("500ms", 0.5), ("0s", 20), ("1h", 3600), ("[soon]", 20), ("", 20)])
def test_rescan_periods(settings, text, seconds):
    assert settings({"etc/config.yaml": f"fileCheckFrequency: {text}"})["rescan_seconds"] == seconds


def test_name_address_and_socket(settings):
    found = settings(
        {}, "--hostname-override= CP1 ", "--node-ip=::1,192.0.2.1", "--container-runtime-endpoint=unix:///s"
    )
    assert (found["node_name"], found["node_ip"], found["runtime_socket"]) == ("cp1", "::1", "/s")


def test_the_store_of_certificates(settings):
    asks = {"etc/config.yaml": "serverTLSBootstrap: true"}
    assert [settings({})[key] for key in ("cert_dir", "requests_serving_certificate")] == [
        "/var/lib/kubelet/pki",
        False,
    ]
    assert settings({}, "--rotate-server-certificates", "--cert-dir=/pki")["requests_serving_certificate"]
    assert settings(asks)["requests_serving_certificate"]
    assert not settings(asks, "--rotate-server-certificates=false")["requests_serving_certificate"]


def test_files_that_cannot_be_read_are_listed_and_block_nothing(settings, tmp_path):
    (tmp_path / "d").mkdir()
    os.mkfifo(tmp_path / "d/1.conf")
    found = settings({"d/2.conf": "a: [", "d/3.conf": "staticPodPath: /three"})
    assert found["directory"] == "/three"
    assert [os.path.basename(file) for file in found["unread"]] == ["config.yaml", "1.conf", "2.conf"]


def test_feature_gates_are_merged_one_by_one(settings):
    files = {"etc/config.yaml": "featureGates: {A: true, B: true, C: true}", "d/1.conf": "featureGates: {B: false}"}
    assert settings(files, "--feature-gates=C=false,D=true", "--feature-gates", "E=True")["gates"] == ("A", "D", "E")
