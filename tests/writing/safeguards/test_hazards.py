import pytest

from manifestctl.checking.hosts import NO_HOST, PlannedHost
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.writing.model import FileChange
from tests.components.test_settings import pod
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


def saves_and_objects(safeguard):
    return safeguard.snapshot() is not None and any(safeguard.hazards()), any(safeguard.rollback_objections(True, True))


@pytest.mark.parametrize(("folder", "has_moved"), [("/in/b", True), ("/in/a/", False)])
def test_data_that_moves_by_a_variable_is_saved_and_not_rolled_back(folder, has_moved):
    (safeguard,) = safeguards(pod("etcd", ETCD_DATA_DIR="/in/a"), pod("etcd", ETCD_DATA_DIR=folder))
    assert saves_and_objects(safeguard) == (has_moved, has_moved)


@pytest.mark.parametrize(("after", "has_moved"), [(b"data-dir: /in/b", True), (b"{data-dir: /in/a, name: b}", False)])
@pytest.mark.parametrize("is_written", [False, True])
def test_so_is_data_that_moves_by_the_config_file(after, has_moved, is_written):
    member, config = pod("etcd", "--config-file=/in/config"), FileChange("/srv/config", b"data-dir: /in/a", after)
    host = PlannedHost(NO_HOST, {config.name: config.after if is_written else config.before})
    (safeguard,) = safeguards(member, member, host, (config,))
    assert saves_and_objects(safeguard) == (has_moved, has_moved)


def test_data_that_stays_where_it_is_may_be_named_in_another_way():
    (safeguard,) = safeguards(pod("etcd", "--data-dir=/in/a"), pod("etcd", ETCD_DATA_DIR="/in/a", ETCD_NAME="b"))
    assert saves_and_objects(safeguard) == (False, False)
