"""What changes cost on one real control plane with a lone etcd. Each test leaves it working."""

import hashlib
import json
import re
import sys
import time
from pathlib import Path

import pytest

from tests.lab import control_plane
from tests.support import wait_until
from tests.writing.tools import apply_on, kill_terminal, on_node, state_of, terminal

pytestmark = [pytest.mark.slow, pytest.mark.lab]
API_SERVER, ETCD = "kube-system/kube-apiserver", "kube-system/etcd"


@pytest.fixture(scope="module")
def node():
    with control_plane.started() as node:
        control_plane.enable_audit(node)
        yield node


@pytest.fixture
def traffic(node):
    with control_plane.traffic(node) as seen:
        yield seen
        seen.wait_until_steady()
        assert (seen.lost_writes(), seen.unaudited_writes()) == (set(), set())


def containers(node):
    return {pod["pod"]: pod["containers"][0]["id"] for pod in on_node(node, "status")["pods"] if pod["containers"]}


def was_cut_short(node, container):
    """containerd logs the grace period of each request to stop."""
    log = (node.folder / "log/containerd.log").read_text()
    return bool(re.search(rf"StopContainer for \S*{container}\S* with timeout 0 ", log))


def change(node, name, flag, *options):
    return apply_on(node, control_plane.with_flag(node, name, flag), "--no-rehearse", *options)


def test_the_plan_says_what_each_pod_costs(node):
    def notices(*words):
        return " ".join(on_node(node, "restart", *words, "--dry-run")["notices"])

    assert re.search(
        "about 9 s .* ended once it is quiet, at most 2 s after its listener has closed", notices("kube-apiserver")
    )
    assert re.search("about 37 s .* left to the kubelet", notices("kube-apiserver", "--drain=full"))
    assert re.search("only member .* about 12 s .* stopped first and started last", notices("etcd", "--drain=5"))
    assert "over 2 minutes" in notices("etcd", "--swap=rename")
    assert "the API stays up" in notices("kube-scheduler")


def test_an_old_api_server_is_ended_early(node, traffic):
    old, since = containers(node)[API_SERVER], time.time()
    result = change(node, "kube-apiserver", "--event-ttl=2h")
    assert (result["outcome"], was_cut_short(node, old), result["etcdSnapshot"]) == ("healthy", True, None), result
    assert result["outageSeconds"] == pytest.approx(traffic.outage(since), abs=3, rel=0.25)


def test_it_keeps_its_time_with_drain_full(node):
    old = containers(node)[API_SERVER]
    result = change(node, "kube-apiserver", "--event-ttl=3h", "--drain=full")
    assert (result["outcome"], was_cut_short(node, old)) == ("healthy", False), result


def test_the_api_server_stops_before_a_lone_etcd_and_starts_after_it(node, traffic):
    old, earlier, since = containers(node), len(node.operations()), time.time()
    result = change(node, "etcd", "--snapshot-count=10001")
    assert (result["outcome"], control_plane.is_ready(node)) == ("healthy", True), result
    assert [was_cut_short(node, old[pod]) for pod in (API_SERVER, ETCD)] == [True, False]
    # On a loaded machine a rescan may come in between, and add to these.
    operations = iter(node.operations()[earlier:])
    assert all(one in operations for one in (f"REMOVE {API_SERVER}", f"REMOVE {ETCD}", f"ADD {ETCD}"))
    assert containers(node)[API_SERVER] != old[API_SERVER]
    assert result["outageSeconds"] == pytest.approx(traffic.outage(since), abs=3, rel=0.25)


def test_an_etcd_that_locks_the_api_server_out_is_rolled_back(node, traffic):
    """Its own probe passes, since that has no TLS."""
    before = (node.manifests / "etcd.yaml").read_text()
    text = before.replace("--listen-client-urls=https://127.0.0.1:2379,", "--listen-client-urls=")
    result = apply_on(node, text, "--no-rehearse", "--force", "--timeout=40")
    assert (result["outcome"], control_plane.is_ready(node)) == ("rolled-back", True), result
    assert "etcd runs, but the API server has not come back" in result["message"]
    assert (node.manifests / "etcd.yaml").read_text() == before


def test_an_etcd_that_crashes_is_restored_the_same_way(node, traffic):
    result = change(node, "etcd", "--wal-dir=/proc/none", "--force")
    assert (result["outcome"], control_plane.is_ready(node)) == ("rolled-back", True), result
    assert result["outageSeconds"] > 0


@pytest.mark.parametrize("moment", ["stopping the API server first", "stopping the old pod", "the old pod has stopped"])
def test_the_rescan_brings_both_back_if_command_and_guard_die(node, traffic, moment):
    old = containers(node)[API_SERVER]
    with terminal("restart", "etcd", "-y", "--no-rehearse", node=node) as child:
        child.expect(moment)
        guard = json.loads((state_of(node.manifests) / "guards/etcd.yaml").read_text())["pid"]
        node.run("kill", "-KILL", guard)
        kill_terminal(child)

    def is_back():
        time.sleep(3)
        return control_plane.is_ready(node) and containers(node).get(API_SERVER) not in (old, None)

    wait_until(is_back, 600)


def test_a_new_minor_version_comes_after_a_snapshot(node):
    image = "registry.k8s.io/etcd"
    old, new = control_plane.etcd_upgrade(node)
    node.run("ctr", "-n", "k8s.io", "images", "tag", f"{image}:{old}", f"{image}:{new}", check=True)
    control_plane.kubectl(node, "create", "configmap", "before-the-upgrade").check_returncode()
    before = (node.manifests / "etcd.yaml").read_text()
    upgrade = ["set", "etcd", f"--image={image}:{new}", "-y", "--no-rehearse"]

    node.run("sh", "-c", "mkdir /small && mount -t tmpfs -o size=1m,mode=700 tmpfs /small", check=True)
    full = node.manifestctl(*upgrade, "--state-dir=/small")
    assert (full.returncode, (node.manifests / "etcd.yaml").read_text()) == (3, before)
    assert "no snapshot of etcd could be saved in /small/etcd-snapshots: it needs" in full.stderr

    result = on_node(node, *upgrade)
    assert result["outcome"] == "healthy", result
    assert any("a snapshot of etcd is saved in" in notice for notice in result["notices"])
    snapshot = node.folder / Path(result["etcdSnapshot"]).relative_to("/etc")
    content = snapshot.read_bytes()
    assert (b"before-the-upgrade" in content, snapshot.stat().st_mode & 0o777) == (True, 0o600)
    assert hashlib.sha256(content[:-32]).digest() == content[-32:]


def stale_pods(node):
    return [pod["pod"] for pod in on_node(node, "status")["pods"] if pod["stale"]]


def served_certificate(node, port):
    code = f"""if True:
        import socket, ssl
        context = ssl._create_unverified_context()
        context.load_cert_chain("{control_plane.ETCD_PKI}/peer.crt", "{control_plane.ETCD_PKI}/peer.key")
        connection = context.wrap_socket(socket.create_connection(("127.0.0.1", {port})))
        print(ssl.DER_cert_to_PEM_cert(connection.getpeercert(True)), end="")
    """
    return node.run(sys.executable, "-c", code).stdout


def test_two_commands_renew_the_certificates(node):
    node.wait_until_well()
    old = containers(node)
    node.run(node.folder / "kubeadm", "certs", "renew", "all", check=True)
    stale = stale_pods(node)
    assert {"kube-system/kube-scheduler", "kube-system/kube-controller-manager"} <= set(stale)

    result = on_node(node, "restart", "--stale", "-y", timeout=1500)
    assert (result["exit"], result["outcome"]) == (0, "healthy"), result
    assert [change["effects"][0]["pod"] for change in result["changes"]] == stale
    assert [pod for pod, container in containers(node).items() if container != old[pod]] == stale
    # The other two take up their certificates by themselves.
    for port, name in ((6443, "apiserver.crt"), (2379, "etcd/server.crt")):
        assert served_certificate(node, port) == (node.folder / "kubernetes/pki" / name).read_text()
    again = on_node(node, "restart", "--stale", "-y")
    assert (again["exit"], again["outcome"], again["changes"]) == (0, "unchanged", [])


def test_an_api_server_that_restarted_with_etcd_is_not_restarted_again(node):
    authority = node.folder / "kubernetes/pki/etcd/ca.crt"
    authority.write_text(authority.read_text() + "\n")
    result = on_node(node, "restart", "--stale", "-y", timeout=1500)
    assert (result["exit"], result["message"]) == (0, "restarted: etcd.yaml, kube-apiserver.yaml"), result
    assert [change["rehearsal"]["result"] for change in result["changes"]] == ["passed"] * 2
    assert (result["changes"][1]["message"], stale_pods(node)) == ("it was restarted together with etcd.yaml", [])
