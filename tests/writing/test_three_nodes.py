"""Changes on a real cluster of three nodes."""

import json
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.lab import three_nodes
from tests.lab.control_plane import ask_etcd, kubectl
from tests.lab.three_nodes import own_server
from tests.project.test_recipes import BLOCKS, paste, stored_secret
from tests.support import MANIFESTCTL, wait_until
from tests.writing.tools import on_node

pytestmark = pytest.mark.lab

API = "kube-apiserver"
QUICK = "-y", "--no-rehearse", "--drain=1"
PKI = "/etc/kubernetes/pki"


@pytest.fixture(scope="module")
def shared():
    with three_nodes.started() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared):
    shared.wait_until_well()
    return shared


def fresh_flag():
    return f"--flag=snapshot-count={time.time_ns() % 90000 + 10000}"


@contextmanager
def throughout(test, subjects):
    """Fails if `test` is ever false for one of them while the block runs."""
    is_over = threading.Event()

    def failures(subject):
        found = []
        while not is_over.wait(0.5):
            found += [] if (result := test(subject)) is True else [result]
        return found

    with ThreadPoolExecutor(len(subjects)) as pool:
        found = pool.map(failures, subjects)
        try:
            yield
        finally:
            is_over.set()
        assert list(found) == [[]] * len(subjects)


def has_quorum(nodes):
    """An election may come between two tries."""
    return any(ask_etcd(node, "kv/range", key="AA==") for node in (*nodes, *nodes))


def started_until(node, words, *arguments):
    """Starts a change, and returns it once it has printed these words."""
    child = subprocess.Popen(node.command(*MANIFESTCTL, *arguments), stdout=subprocess.PIPE, text=True)
    assert any(words in line for line in child.stdout)
    return child


@pytest.mark.slow
def test_a_change_on_all_at_once_is_a_roll_that_cuts_no_request_short(cluster):
    """One that is sent just as the server closes its idle connection is lost, whatever stops that server."""
    with cluster.traffic() as lines:
        results = cluster.at_once("set", "etcd", fresh_flag(), "-y")
    assert [result["outcome"] for result in results] == ["healthy"] * 3, results
    failed = [line for line in lines if line[2] != "ok" and (line[2] != "RemoteDisconnected" or float(line[3]) > 1)]
    assert (failed, cluster.lost_writes(lines)) == ([], set())


def test_a_bad_change_on_all_at_once_touches_one_node(cluster):
    results = cluster.at_once("set", "etcd", "--flag=max-request-bytes=10", *QUICK)
    assert sorted(result["outcome"] for result in results) == ["refused", "refused", "rolled-back"], results
    assert ["waited behind it" in result["message"] for result in results].count(True) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "step",
    [
        "rehearsing in isolation",
        "stopping the API server",
        "stopping the old pod",
        "new pod is starting",
        "probes pass",
    ],
)
def test_the_next_change_goes_through_after_the_holder_is_killed(cluster, step):
    first, second, _ = cluster.nodes
    with throughout(has_quorum, [cluster.nodes]):
        rehearsal = ["--rehearse"] * step.startswith("rehearsing")
        with started_until(first, step, "set", "etcd", fresh_flag(), "-y", "--drain=1", *(rehearsal or QUICK)):
            first.run("pkill", "-KILL", "-f", "manifestctl")
        result = on_node(second, "set", "etcd", fresh_flag(), *QUICK)
    assert result["outcome"] == "healthy", result


@pytest.mark.slow
def test_the_next_change_goes_through_after_the_holder_was_cut_off(cluster):
    first, second, third = cluster.nodes
    with throughout(has_quorum, [[second, third]]), ThreadPoolExecutor() as pool:
        with started_until(first, "stopping the old pod", "set", "etcd", fresh_flag(), *QUICK) as holder:
            cluster.connect(first, False)
            try:
                assert on_node(third, "status")["cluster"]["change"]["node"] == "node1"
                waiting = pool.submit(on_node, second, "set", "etcd", fresh_flag(), *QUICK)
                wait_until(lambda: on_node(third, "status")["cluster"]["change"] is None, 60)
                assert not waiting.done()
            finally:
                cluster.connect(first, True)
            holder.communicate()
        assert waiting.result()["outcome"] == "healthy", waiting.result()


@pytest.mark.slow
def test_other_nodes_trouble_is_shown_and_the_last_server_is_kept(cluster):
    first, second, third = cluster.nodes
    assert on_node(third, "disable", "etcd", "-y")["outcome"] == "stopped"
    assert on_node(second, "disable", API, "-y", "--drain=1")["outcome"] == "stopped"
    try:
        wait_until(lambda: [one["ready"] for one in on_node(first, "status")["cluster"]["apiServers"]].count(True) == 1)
        status, doctor = on_node(first, "status"), on_node(first, "doctor")
        healthy = {member["name"]: member["healthy"] for member in status["cluster"]["etcdMembers"]}
        assert (status["exit"], healthy) == (0, {"node1": True, "node2": True, "node3": False}), status
        assert (doctor["exit"], [one["rule"] for one in doctor["findings"]].count("redundancy-lost")) == (0, 2), doctor
        for command in ("restart", "disable"):
            result = on_node(first, command, API, "-y")
            assert (result["outcome"], "no other of the 3 API servers" in result["message"]) == ("refused", True), (
                result
            )
    finally:
        results = on_node(third, "enable", "etcd", "-y"), on_node(second, "enable", API, "-y")
    assert [result["exit"] for result in results] == [0, 0], results


@pytest.mark.slow
def test_a_signer_or_an_issuer_has_to_be_known_to_all(cluster):
    first = cluster.nodes[0]
    keys = [f"--flag=service-account-key-file={PKI}/{name}" for name in ("sa.pub", "front-proxy-ca.key")]
    signer = f"--flag=service-account-signing-key-file={PKI}/front-proxy-ca.key"
    issuers = [
        f"--flag=service-account-issuer=https://{name}" for name in ("a.test", "kubernetes.default.svc.cluster.local")
    ]
    for flags, lack in (([*keys, signer], "node2 lacks the new signing key"), (issuers, "node2 lacks the issuer")):
        result = on_node(first, "set", API, *flags, "--dry-run")
        assert (result["outcome"], lack in json.dumps(result["findings"])) == ("refused", True), result
    assert [one["outcome"] for one in cluster.at_once("set", API, *keys, *issuers[::-1], *QUICK)] == ["healthy"] * 3
    assert on_node(first, "set", API, signer, *issuers, *QUICK)["outcome"] == "healthy"
    result = on_node(cluster.nodes[1], "set", API, keys[0], "--dry-run", "--rehearse")
    assert (result["outcome"], "the one on node1 issues" in result["message"]) == ("refused", True), result


@pytest.mark.slow
def test_encryption_is_turned_on_and_rotated_by_the_recipes(cluster):
    first, second, _ = nodes = cluster.nodes
    write, add, promote, store = BLOCKS["Encrypt secrets"]
    write_new, add_new, promote_new, _, drop, _ = BLOCKS["Rotate the key"]
    kubectl(first, "create", "secret", "generic", "probe", "--from-literal=a=in plain").check_returncode()

    def write_once(block):
        paste(first, block)
        for node in nodes[1:]:
            subprocess.run(["cp", "-r", first.folder / "home", node.folder], check=True)

    def everywhere(block, where=nodes):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: paste(node, block), where))

    def is_refused(node, block, words):
        return re.search(words, paste(node, block, exit_code=1))

    def reads(node):
        """A server that is being restarted gives no answer at all."""
        kubectl(node, own_server(node), "annotate", "--overwrite", "secret/busy", f"at={time.time()}")
        result = kubectl(node, own_server(node), "get", "secrets", "-A")
        return result.returncode == 0 or (not is_settled.is_set() and "Internal" not in result.stderr) or result.stderr

    is_settled = threading.Event()
    (first.folder / "home").mkdir(exist_ok=True)
    kubectl(first, "-n=default", "create", "secret", "generic", "busy")
    with throughout(reads, nodes):
        write_once(write)
        assert is_refused(first, add.replace("keys-added", "keys-first"), "key1, which the API server on node2 lacks")
        everywhere(add, [first, second])
        assert is_refused(first, promote, "on node3 lacks")
        everywhere(add, nodes[2:])
        is_settled.set()
        everywhere(promote)
        paste(first, f"until {store.strip()}; do :; done")
        assert stored_secret(first).startswith(b"k8s:enc:secretbox:v1:key1:")

        write_once(write_new)
        assert is_refused(first, promote_new, "on node2 lacks")
        everywhere(add_new)
        everywhere(promote_new, [first])
        assert is_refused(first, drop, "key1, with which the API server on node2 still writes")
        everywhere(promote_new, nodes[1:])
        assert is_refused(first, drop, "encrypted-data-cut-off")
        paste(first, f"until {store.strip()}; do :; done")
        everywhere(drop)
    assert stored_secret(first).startswith(b"k8s:enc:secretbox:v1:key-")
