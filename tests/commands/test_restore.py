"""`backup` and `restore` on a real control plane. tests/test_main_job.py has the plain case."""

import base64
import hashlib
import itertools
import json
import os
import re
import sys
import time

import pytest

from tests.lab import machine
from tests.lab.control_plane import ETCD_PKI, ask_etcd, is_ready, kubectl
from tests.lab.etcd_data import damage_etcd
from tests.support import CASES, ROOT, wait_until
from tests.writing.faults import NOT_REACHED
from tests.writing.tools import on_node, settled_history, state_of

pytestmark = [pytest.mark.slow, pytest.mark.lab]
ETCDCTL = f"etcdctl --cacert {ETCD_PKI}/ca.crt --cert {ETCD_PKI}/peer.crt --key {ETCD_PKI}/peer.key".split()
KEYS = "/etc/kubernetes/pki/keys.yaml"
ENCRYPTION = """\
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - secretbox: {{keys: [{{name: {}, secret: {}}}]}}
  - identity: {{}}
"""


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def mark(node, text):
    wait_until(lambda: ask_etcd(node, "kv/put", key=encoded("mark"), value=encoded(text)) or time.sleep(0.3), 120)


def marked(node):
    answers = []
    wait_until(lambda: answers.append(ask_etcd(node, "kv/range", key=encoded("mark"))) or answers[-1], 120)
    return base64.b64decode(answers[-1]["kvs"][0]["value"]).decode()


def revision(node):
    return int(ask_etcd(node, "kv/range", key=encoded("mark"))["header"]["revision"])


def saved(node, name="backup.db"):
    """Saves a snapshot that is marked "saved", and marks the live data "newer"."""
    mark(node, "saved")
    assert on_node(node, "backup", node.folder / name)["exit"] == 0
    mark(node, "newer")
    return node.folder / name


def processes(node):
    return node.run("pgrep", "-x", "etcd|kube-apiserver|kube-scheduler").stdout


def folders(node):
    return set(node.run("ls", "-A", "/var/lib/etcd", check=True).stdout.split())


def assert_restored(node, path, *options):
    result = on_node(node, "restore", path, "-y", *options)
    assert (result["exit"], result["outcome"], result["content"]) == (0, "healthy", "new"), result
    assert (marked(node), is_ready(node)) == ("saved", True)
    return result


def assert_refused(node, path, words, *options):
    before = processes(node), folders(node)
    result = on_node(node, "restore", path, "-y", *options)
    assert (result["exit"], result["outcome"], words in result["message"]) == (1, "refused", True), result
    assert (processes(node), folders(node)) == before


def with_fault(node, step, fault, within, *arguments):
    command = "env", "-C", ROOT, f"FAULT_WITHIN={within}", sys.executable, "-m", "tests.writing.faults"
    return node.run(*command, step, fault, *arguments)


def test_a_backup_is_an_ordinary_private_snapshot(plane):
    result = on_node(plane, "backup", path := plane.folder / "plain.db")
    assert (result["bytes"], path.stat().st_mode & 0o777) == (path.stat().st_size, 0o600)
    assert result["needs"] == ["/etc/kubernetes/pki", "/etc/kubernetes/manifests"]
    plane.run("etcdutl", "snapshot", "restore", path, "--data-dir=/root/by-hand", check=True)


@pytest.mark.parametrize(
    "path",
    [
        "/root/etcd.db.gz",
        "/etc/kubernetes/pki/ca.key",
        "/etc/kubernetes/manifests/a.db",
        "/var/lib/etcd/member/snap/db",
        "/root",
    ],
)
def test_a_backup_replaces_nothing_else(plane, path):
    before = plane.run("stat", "-c%i", path).stdout
    assert (plane.manifestctl("backup", path).returncode, plane.run("stat", "-c%i", path).stdout) == (2, before)


@pytest.mark.parametrize("fault", ["KILL", "ENOSPC"])
def test_a_failed_backup_leaves_a_whole_one(plane, fault):
    (folder := plane.folder / f"backups-{fault}").mkdir()
    path = saved(plane, f"{folder.name}/etcd.db")
    for step in itertools.count(1):
        result = with_fault(plane, step, fault, "save", "backup", path)
        for content in (file.read_bytes() for file in folder.iterdir()):
            assert hashlib.sha256(content[:-32]).digest() == content[-32:]
        assert (path.exists(), "Traceback" in result.stderr) == (True, False)
        assert fault == "KILL" or os.listdir(folder) == [path.name]
        if result.returncode == NOT_REACHED:
            break
    assert step > 20


def test_a_bad_file_is_refused(plane):
    good, bad = saved(plane).read_bytes(), plane.folder / "bad.db"
    torn = good[:8192] + bytes(len(good) - 8192 - 32)
    for content, words in {
        b"": "is empty",
        b"kind: Pod\n": "is no snapshot",
        b"\x1f\x8b" + good: "is packed with gzip",
        good[: len(good) // 2]: "cut short",
        good[:9000] + bytes([good[9000] ^ 1]) + good[9001:]: "does not match its checksum",
        torn + hashlib.sha256(torn).digest(): "cannot be unpacked",
    }.items():
        bad.write_bytes(content)
        assert_refused(plane, bad, words)


def test_a_dry_run_shows_the_contents_and_leaves_nothing(plane):
    path, before = saved(plane), (processes(plane), folders(plane))
    result = on_node(plane, "restore", path, "--dry-run")
    assert (result["outcome"], result["rehearsal"]["result"]) == ("dry-run", "passed")
    assert "1 node, 4 namespaces, 4 pods" in result["notices"][0]
    unasked = on_node(plane, "restore", path)
    assert (unasked["exit"], unasked["rehearsal"]["result"]) == (1, "skipped")
    assert (marked(plane), processes(plane), folders(plane)) == ("newer", *before)


def test_the_revision_never_goes_back_and_what_was_set_aside_can_return(plane):
    mark(plane, "saved")
    plane.run(*ETCDCTL, "snapshot", "save", path := plane.folder / "etcdctl.db", check=True)
    mark(plane, "newer")
    manifests, revisions = {file: file.read_text() for file in plane.manifests.iterdir()}, [revision(plane)]
    aside = assert_restored(plane, path)["setAside"]
    mark(plane, "newest")
    revisions.append(revision(plane))
    damage_etcd(plane)
    assert_restored(plane, path)
    revisions.append(revision(plane))
    assert on_node(plane, "restore", aside, "-y")["exit"] == 0
    revisions.append(revision(plane))
    assert (marked(plane), revisions) == ("newer", sorted(set(revisions)))
    assert {file: file.read_text() for file in plane.manifests.iterdir()} == manifests


def test_it_works_with_a_kubelet_that_has_never_heard_from_the_api_server(plane):
    path = saved(plane)
    plane.call("kubelet", "stop")
    damage_etcd(plane)
    plane.call("kubelet", "start")
    wait_until(lambda: "etcd-data-damaged" in plane.manifestctl("status").stdout or time.sleep(1), 120)
    assert_restored(plane, path)


def test_it_does_not_wait_for_the_back_off_of_a_long_crash_loop(plane):
    path = saved(plane)
    damage_etcd(plane)
    wait_until(lambda: "back-off 1m20s restarting failed container=etcd" in plane.log.read_text() or time.sleep(2), 300)
    for _ in range(3):
        assert_restored(plane, path, "--timeout=40", "--no-rehearse")


@pytest.mark.parametrize(("out", "back"), [("disable", "enable"), ("remove", "rollback")])
def test_nothing_else_brings_back_an_etcd_whose_data_is_gone(plane, out, back):
    path = saved(plane)
    assert on_node(plane, out, "etcd", "-y", "--force")["exit"] == 0
    plane.run("rm", "-r", "/var/lib/etcd", check=True)
    assert "its data is gone too" in plane.manifestctl("status").stdout
    refused = on_node(plane, back, "etcd", "-y")
    assert (refused["outcome"], "etcd-data-moved" in refused["message"]) == ("refused", True)
    assert_restored(plane, path)
    assert os.listdir(state_of(plane.manifests) / "disabled") == []


@pytest.mark.parametrize("out", [[], ["etcd"], ["etcd-events", "etcd"], ["kube-apiserver", "etcd"]])
def test_an_etcd_for_events_is_not_taken_for_the_main_one(start_node, out):
    node = start_node()
    for name in ("etcd", "kube-apiserver"):
        node.put(f"{name}.yaml", (CASES / f"kubeadm/1.34/{name}.yaml").read_text())
    events = (node.manifests / "etcd.yaml").read_text().replace(":23", ":24").replace("/lib/etcd", "/lib/events")
    node.put("etcd-events.yaml", events.replace("  name: etcd\n  namespace", "  name: etcd-events\n  namespace"))
    for name in out:
        on_node(node, "disable", name, "-y", "--force", "--no-wait")
    (node.folder / "empty.db").touch()
    assert on_node(node, "restore", node.folder / "empty.db", "-y")["path"] == "/etc/kubernetes/manifests/etcd.yaml"


def test_it_returns_from_a_cluster_that_an_empty_etcd_has_founded(plane):
    path = saved(plane)
    plane.run("sh", "-c", "pkill -KILL -x 'etcd|kube-apiserver'; rm -r /var/lib/etcd/member", check=True)
    wait_until(lambda: kubectl(plane, "get", "namespace", "kube-system").returncode == 0 or time.sleep(1), 300)
    assert_restored(plane, path)


def test_the_old_data_comes_back_if_the_restored_cluster_fails(plane):
    path, binding = saved(plane), ("clusterrolebinding", "admins")
    kubectl(plane, "create", *binding, "--clusterrole=cluster-admin", "--group=kubeadm:cluster-admins")
    result = on_node(plane, "restore", path, "-y")
    assert (result["exit"], result["outcome"], result["content"]) == (4, "rolled-back", "previous"), result
    assert ("admin.conf" in result["message"], marked(plane)) == (True, "newer")
    kubectl(plane, "delete", *binding).check_returncode()


def test_the_guard_carries_on_alone_and_its_death_loses_nothing(plane):
    path = saved(plane)
    with_fault(plane, 1, "KILL", "release", "restore", path, "-y", "--no-rehearse")
    assert (settled_history(plane, "etcd")[-1], marked(plane)) == (("restore", "healthy"), "saved")

    mark(plane, "newer")
    with_fault(plane, 1, "KILL", "release", "restore", path, "-y", "--no-rehearse")
    plane.run("pkill", "-KILL", "-f", "manifestctl-guar[d]", check=True)
    plane.wait_until_well()
    assert marked(plane) == "saved"


@pytest.mark.parametrize("fault", ["KILL", "ENOSPC"])
def test_a_fault_at_any_step_leaves_the_old_data_or_the_new(plane, fault):
    path, seen = saved(plane), set()
    content = path.read_bytes()
    for step in itertools.count(1):
        # The kubelet would wait for minutes before it starts a container that has ended so often.
        plane.run(plane.folder / "node", "_kubelet", plane.folder, "restart")
        mark(plane, old := f"before step {step}")
        plane.run("sh", "-c", "rm -rf /var/lib/etcd/aside-*", check=True)
        within = "_staging,_unpack,hand_over,swap_data"
        result = with_fault(
            plane, step, fault, within, "restore", path, "-y", "--force", "--no-rehearse", "--timeout=1"
        )
        plane.run("pkill", "-KILL", "-f", "manifestctl-guar[d]")
        assert "Traceback" not in result.stderr, result.stderr
        seen.add(now := marked(plane).replace(old, "old"))
        if now == "saved":
            assert plane.run("sh", "-c", f"grep -q '{old}' /var/lib/etcd/aside-*/member/snap/db").returncode == 0
        if result.returncode == NOT_REACHED:
            break
    assert (seen, path.read_bytes()) == ({"old", "saved"}, content)
    # A container that has outlived its sandbox would crash containerd later.
    assert not re.search(r"desc = sandbox \S+ not found", (plane.folder / "log/containerd.log").read_text())


def test_a_full_disk_is_seen_before_anything_stops(plane):
    path = saved(plane)
    # The running etcd keeps the directory that this covers.
    plane.run("mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", "/var/lib/etcd", check=True)
    try:
        assert_refused(plane, path, "are free")
    finally:
        plane.run("umount", "/var/lib/etcd", check=True)


def test_a_snapshot_whose_key_is_gone_is_refused(plane):
    def use_key(name, secret):
        plane.run("tee", KEYS, input=ENCRYPTION.format(name, encoded(secret * 32)), check=True)

    use_key("old", "a")
    flag = f"--flag=encryption-provider-config={KEYS}"
    assert on_node(plane, "set", "kube-apiserver", flag, "-y", "--no-rehearse")["exit"] == 0
    kubectl(plane, "create", "secret", "generic", "a", "--from-literal=a=b").check_returncode()
    path = saved(plane)
    assert KEYS in on_node(plane, "backup", plane.folder / "other.db")["needs"]
    use_key("new", "a")
    assert_refused(plane, path, "1 of its secrets need the secretbox key old")
    use_key("old", "b")
    assert_refused(plane, path, "API server does not work on it")
    use_key("old", "a")
    assert_restored(plane, path)
    assert json.loads(kubectl(plane, "get", "secret", "a", "-o=json").stdout)["data"] == {"a": encoded("b")}


def test_another_cluster_is_refused_and_an_older_etcd_needs_force(plane, start_node):
    other = start_node(suite=machine.OLDER_SUITE)
    other.call("control-plane")
    other.wait_until_well()
    path = saved(other)
    (foreign := plane.folder / "foreign.db").write_bytes(path.read_bytes())
    assert_refused(plane, foreign, "another certificate authority")
    assert_refused(other, path, "would let the revision go back")
    assert_restored(other, path, "--force")
