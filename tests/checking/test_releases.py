"""Which releases `validate` judges by, and what it says about them."""

import json

import pytest
import yaml

from tests.rules.control_plane.manifests import kubeadm_pod
from tests.support import manifestctl, pod, validated


def put(directory, name, *changes, tag=None, release="1.29", form=yaml.safe_dump):
    (directory / f"{name}.yaml").write_text(form(kubeadm_pod(name, *changes, release=release, tag=tag)))


def last_line(*arguments, **options):
    return manifestctl("validate", *arguments, **options).stdout.splitlines()[-1]


def messages(*arguments):
    files = validated(*arguments)[1].values()
    return [(found["severity"], found["message"]) for file in files for found in file["findings"]]


def test_an_upgrade_is_judged_by_the_later_programs_and_etcd_by_its_image(directory):
    put(directory, "api", "--cloud-provider=external", "--feature-gates=KMSv2=true")
    put(directory, "scheduler", tag=":v1.27.0")
    put(directory, "etcd")
    assert "error" not in dict(messages("-k", "1.34", directory))
    assert messages("--upgrade-to", "1.34", directory) == [
        ("error", 'kube-apiserver 1.34 has no flag "--cloud-provider": it was removed in 1.33'),
        ("error", 'kube-apiserver 1.34 has no feature gate "KMSv2": it was removed in 1.32'),
    ]
    *_, note, summary = manifestctl("validate", "--upgrade-to", "v1.34.3", directory).stdout.splitlines()
    assert note == "note: flags, gates and config files are judged as for Kubernetes 1.34, and etcd's by its own image"
    assert summary.endswith("Kubernetes 1.34 (after the upgrade).")
    assert last_line("--upgrade-to", "1.34", "-k", "1.31", directory).endswith("Kubernetes 1.31.")


@pytest.mark.parametrize(
    ("tag", "severity"), [("", "error"), (":v1.29.0-rc.1", "error"), (":v1.29.4-eks-1", "warning")]
)
def test_a_vendors_build_may_still_have_its_own_flags_after_the_upgrade(directory, tag, severity):
    put(directory, "api", "--of-the-vendor=1", tag=tag)
    assert [found for found, _ in messages("--upgrade-to", "1.34", directory)] == [severity]


def test_a_target_that_is_no_release_is_wrong_usage(directory):
    result = manifestctl("validate", "--upgrade-to", "next", directory)
    assert (result.returncode, "'next' is not a Kubernetes version" in result.stderr) == (2, True)


def test_off_a_node_the_images_give_the_release(directory):
    (directory / "web.yaml").write_text(pod() + "# image: registry.k8s.io/kube-apiserver:v1.36.0\n")
    put(directory, "etcd")
    assert last_line(directory).endswith("Kubernetes 1.34 (assumed).")
    put(directory, "scheduler", tag=":v1.30.2", form=json.dumps)
    assert last_line(directory).endswith("Kubernetes 1.30 (from the control-plane images).")
    put(directory, "api", tag=":v1.31.0")
    assert last_line(directory).endswith("Kubernetes 1.31 (the newest of the control-plane images).")
    assert last_line("-k", "1.29", directory).endswith("Kubernetes 1.29.")
    assert "1.31 (from" in last_line("-", input=(directory / "api.yaml").read_text())


def test_among_many_files_the_control_plane_is_still_found(directory):
    for number in range(150):
        (directory / f"{number}.yaml").write_text(pod(f"web{number}"))
    put(directory, "kube-apiserver")
    assert last_line(directory).endswith("Kubernetes 1.29 (from the control-plane images).")


def test_an_image_that_is_too_old_for_the_tables_is_named(directory):
    def notes(*options):
        return json.loads(manifestctl("validate", "-o", "json", "-k", "1.29", *options, directory).stdout)["notes"]

    put(directory, "api", tag=":v1.21.1")
    put(directory, "etcd", tag=":3.3.10")
    start = "too old for their flags and gates to be checked: etcd 3.3"
    assert notes() == [f"{start}, kube-apiserver 1.21; --upgrade-to checks them for a later release"]
    assert notes("--upgrade-to", "1.29")[1:] == [start]


def test_config_files_are_judged_for_the_upgrade_too(tmp_path):
    folder, config = tmp_path / "etc/kubernetes/manifests", "/etc/kubernetes/pki/authentication.yaml"
    folder.mkdir(parents=True)
    put(folder, "api", f"--authentication-config={config}", tag=":v1.31.0")
    (tmp_path / "etc/kubernetes/pki").mkdir()
    (tmp_path / config[1:]).write_text("apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\n")
    assert "apiserver.config.k8s.io/v1" in dict(messages("--root", tmp_path))["error"]
    assert "error" not in dict(messages("--root", tmp_path, "--upgrade-to", "1.34"))
