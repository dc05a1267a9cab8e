"""The certificates that no pod reads: the kubelet's and the administrators'."""

import time

import pytest
import yaml

from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.status.certificates import certificate_faults, node_expiries
from tests.rules.certificates.pki import issue, kubeconfig

CA = issue("kubernetes")
ENDED, SOON, GOOD = (-365, -1), (-355, 10), (-1, 365)


@pytest.fixture
def kubelet(tmp_path):
    (tmp_path / "pki").mkdir()
    paths = {"kubeconfig": str(tmp_path / "kubelet.conf"), "cert_dir": str(tmp_path / "pki")}
    return Kubelet(1, str(tmp_path / "manifests"), 20, "cp1", "1.34.3", "", **paths)


def embed(path, days):
    path.write_text(kubeconfig(CA, issue("user", CA, days=days)))


def store(folder, name, days):
    (folder / "pki" / name).write_bytes(b"".join(issue("user", CA, days=days)))


def name_the_store(folder):
    config, path = yaml.safe_load(kubeconfig(CA, CA)), "pki/kubelet-client-current.pem"
    config["users"][0]["user"] = {"client-certificate": path, "client-key": path}
    (folder / "kubelet.conf").write_text(yaml.safe_dump(config))


def findings(kubelet):
    return [fault.finding for fault in certificate_faults(kubelet, [], time.time())]


def found(kubelet):
    return [f"{one.severity} {one.rule} {one.path.rpartition('/')[2]}" for one in findings(kubelet)]


@pytest.mark.parametrize(
    ("days", "expected"),
    [(ENDED, "error kubelet-certificate-expired"), (SOON, "warning certificate-expiring"), (GOOD, ""), ((-1, 1), "")],
)
def test_the_kubelets_certificate_in_its_kubeconfig_or_its_store(kubelet, tmp_path, days, expected):
    embed(tmp_path / "kubelet.conf", days)
    assert found(kubelet) == [f"{expected} kubelet.conf"] * bool(expected)
    store(tmp_path, "kubelet-client-current.pem", days)
    name_the_store(tmp_path)
    assert found(kubelet) == [f"{expected} kubelet-client-current.pem"] * bool(expected)
    assert [one.path for one in node_expiries(kubelet)] == [str(tmp_path / "pki/kubelet-client-current.pem")]


def test_the_step_for_the_kubelet_suits_its_distribution(kubelet, tmp_path):
    embed(tmp_path / "kubelet.conf", ENDED)
    assert "--client-name system:node:cp1 " in findings(kubelet)[0].fix
    fix = findings(kubelet._replace(distribution="k3s", unit="k3s.service"))[0].fix
    assert ("kubeadm" in fix, "systemctl restart k3s.service" in fix) == (False, True)


def test_a_good_store_only_has_to_be_named(kubelet, tmp_path):
    embed(tmp_path / "kubelet.conf", ENDED)
    store(tmp_path, "kubelet-client-current.pem", GOOD)
    assert found(kubelet) == ["warning kubelet-certificate-expired kubelet.conf"]
    assert "kubelet-client-current.pem as client-certificate" in findings(kubelet)[0].fix


def test_what_the_kubelet_does_not_use_may_expire(kubelet, tmp_path):
    embed(tmp_path / "kubelet.conf", GOOD)
    for name in ("kubelet.crt", "kubelet-client-current.pem", "kubelet-server-current.pem"):
        store(tmp_path, name, ENDED)
    assert found(kubelet) == []
    kubelet = kubelet._replace(requests_serving_certificate=True)
    assert found(kubelet) == ["warning certificate-expired kubelet-server-current.pem"]


def test_an_administrators_certificate_is_a_warning(kubelet, tmp_path):
    embed(tmp_path / "admin.conf", ENDED)
    embed(tmp_path / "super-admin.conf", SOON)
    assert found(kubelet) == ["warning certificate-expired admin.conf", "warning certificate-expiring super-admin.conf"]


@pytest.mark.parametrize("user", ["{token: a}", "{client-certificate: 1}", '{client-certificate: "\\0"}', "[]"])
def test_a_kubeconfig_without_a_certificate_gives_nothing(kubelet, tmp_path, user):
    config = yaml.safe_load(kubeconfig(CA, CA))
    config["users"][0]["user"] = yaml.safe_load(user)
    (tmp_path / "kubelet.conf").write_text(yaml.safe_dump(config))
    assert (found(kubelet), node_expiries(kubelet)) == ([], [])
