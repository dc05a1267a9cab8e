import json
import shutil

import pytest

from tests.commands.doctor.lines import findings
from tests.support import CASES, manifestctl, pod


@pytest.fixture
def plane(directory):
    for file in (CASES / "kubeadm/1.34").glob("*.yaml"):
        shutil.copy(file, directory)
    return directory


def missing(directory):
    result = manifestctl("status", "--dir", directory, "-o", "json")
    found = {one["file"]: one["reason"] for one in json.loads(result.stdout)["pods"] if one["state"] == "missing"}
    assert result.returncode == bool(found)
    return found


def test_the_other_manifests_show_what_is_missing(plane):
    (plane / "kube-controller-manager.yaml").unlink()
    (plane / "etcd.yaml").rename(plane.parent / "etcd.yaml")
    found = missing(plane)
    assert found.keys() == {"etcd.yaml", "kube-controller-manager.yaml"}
    assert f"manifestctl apply -f {plane.parent}/etcd.yaml" in found["etcd.yaml"]
    result = manifestctl("doctor", "--dir", plane, "-o", "json")
    assert result.returncode == 1
    assert "kubeadm init phase control-plane controller-manager" in findings(result)["component-missing"]["fix"]


def test_a_node_with_external_etcd_and_a_disabled_scheduler_lacks_nothing(plane):
    (plane / "etcd.yaml").unlink()
    server = plane / "kube-apiserver.yaml"
    server.write_text(server.read_text().replace("https://127.0.0.1:2379", "https://etcd.invalid:2379"))
    assert manifestctl("disable", "kube-scheduler", "--dir", plane, "-y").returncode == 0
    assert missing(plane) == {}


def test_the_history_shows_what_is_missing_and_the_advice_brings_it_back(directory):
    (directory.parent / "web.yaml").write_text(pod())
    for source in (CASES / "kubeadm/1.34/kube-scheduler.yaml", directory.parent / "web.yaml"):
        assert manifestctl("apply", "-f", source, "--dir", directory, "-y").returncode == 0
    assert missing(directory) == {}
    for file in list(directory.iterdir()):
        file.unlink()
    (reason,) = missing(directory).values()
    assert "manifestctl rollback kube-scheduler.yaml" in reason
    assert manifestctl("rollback", "kube-scheduler.yaml", "--dir", directory, "-y").returncode == 0
    assert manifestctl("remove", "kube-scheduler", "--dir", directory, "-y").returncode == 0
    assert missing(directory) == {}
