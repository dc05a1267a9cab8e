import pytest

from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import NEWEST_RECORDED
from tests.support import CASES
from tests.writing.simulation import safeguards


@pytest.mark.parametrize(
    ("name", "old", "new", "got", "hazard"),
    [
        ("kube-apiserver", ":v1.34.", ":v1.35.", "nowhere", "from 1.34 to 1.35"),
        ("kube-apiserver", ":v1.34.", ":v1.34.1", "served", None),
        ("kube-apiserver", ":v1.34.", ":nightly", "nowhere", None),
        ("kube-apiserver", ":v1.34.", ":nightly", "ran", "cannot be compared"),
        ("kube-scheduler", ":v1.34.", ":v1.35.", "served", None),
        ("etcd", "etcd:3.6.", "etcd:3.5.", "ran", "from 3.6 to 3.5"),
        ("etcd", "--data-dir=/var/lib/etcd", "--data-dir=/var/lib/etcd/restored", "ran", "data directory"),
        ("etcd", "path: /var/lib/etcd", "path: /var/lib/restored", "ran", "data directory"),
        ("etcd", "--data-dir=/var/lib/etcd", "--data-dir=/var/lib/etcd/", "served", None),
    ],
)
def test_what_makes_a_rollback_unsafe(name, old, new, got, hazard):
    text = (CASES / f"kubeadm/1.34/{name}.yaml").read_text()
    assert old in text
    before, after = (Manifest(one.encode(), NEWEST_RECORDED, "node").pod for one in (text, text.replace(old, new)))
    found = [reason for one in safeguards(before, after) for reason in one.hazards(has_run=got != "nowhere")]
    assert [hazard in reason for reason in found] == ([True] if hazard else [])
