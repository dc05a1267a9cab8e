"""The cluster checks on a real control plane."""

import json
import shlex

import pytest

from tests.lab import control_plane
from tests.lab.control_plane import ask_etcd, kubectl, with_flag
from tests.support import CASES, wait_until
from tests.writing.tools import on_node

pytestmark = pytest.mark.slow

API = "kube-apiserver"
ISSUER = "--flag=service-account-issuer=https://issuer.example.com"
WEBHOOK = {
    "apiVersion": "admissionregistration.k8s.io/v1",
    "kind": "ValidatingWebhookConfiguration",
    "metadata": {"name": "absent"},
    "webhooks": [
        {
            "name": "absent.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": "https://127.0.0.1:1/"},
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["pods", "leases"]}],
            "matchConditions": [{"name": "ours", "expression": "request.userInfo.username.contains('admin')"}],
        }
    ],
}


@pytest.fixture(scope="module")
def shared():
    with control_plane.started() as node:
        wait_until(lambda: kubectl(node, "get", "-n=kube-public", "sa/default").returncode == 0, 300)
        kubectl(node, "create", "secret", "generic", "stored", "--from-literal=key=copied-in-memory").check_returncode()
        yield node


@pytest.fixture
def cluster(shared):
    wait_until(lambda: on_node(shared, "status")["exit"] == 0, 300)
    return shared


def results(result):
    return {check["rule"]: check["result"] for check in result["checks"]}


def can_write(node):
    return kubectl(node, "annotate", "--overwrite", "secret/stored", f"n={node.log.stat().st_size}").returncode == 0


def revision(node):
    return ask_etcd(node, "kv/range", key="L3JlZ2lzdHJ5L2xlYXNlcy9rdWJlLXN5c3RlbS9tYW5pZmVzdGN0bC1jaGVjaw==").get("kvs")


def test_a_harmful_change_is_refused_or_else_rolled_back(cluster):
    cases = map(json.loads, (CASES / "changes.jsonl").read_text().splitlines())
    for case in (case for case in cases if case["source"] == "issue"):
        change = "set", case["pod"], *(f"--flag={flag}" for flag in case["flags"])
        before = revision(cluster)
        result = on_node(cluster, *change, "--dry-run", "--rehearse")
        assert (result["outcome"], revision(cluster)) == ("refused" if case["harm"] else "dry-run", before), result
        if case["harm"]:
            result = on_node(cluster, *change, "-y", "--no-rehearse")
            assert result["outcome"] in ("refused", "rolled-back"), result
            assert (on_node(cluster, "status")["exit"], can_write(cluster)) == (0, True), case


def test_a_waiver_lets_tokens_be_revoked_and_nothing_is_kept_of_them(cluster):
    done = cluster.manifestctl("set", API, ISSUER, "-y", "--ignore=old-tokens", "--show-secrets", "-o", "json")
    result = json.loads(done.stdout)
    assert (result["outcome"], results(result)["old-tokens"], results(result)["new-tokens"]) == (
        "healthy",
        "skipped",
        "passed",
    )
    stored = (path.read_bytes() for path in (cluster.folder / "kubernetes/.manifestctl").rglob("*") if path.is_file())
    everything = b"".join([done.stdout.encode(), done.stderr.encode(), *stored])
    assert (b"eyJhbGci" in everything, b"copied-in-memory" in everything) == (False, False)
    assert on_node(cluster, "rollback", API, "-y", "--ignore=old-tokens")["outcome"] == "healthy"


def test_a_webhook_that_fails_is_no_fault_of_the_change(cluster):
    apply = "kubectl", "--kubeconfig=/etc/kubernetes/super-admin.conf", "apply", "-f", "-"
    cluster.run(*apply, input=json.dumps(WEBHOOK), check=True)
    result = on_node(cluster, "set", API, "--flag=event-ttl=3h", "-y")
    kubectl(cluster, "delete", "validatingwebhookconfiguration", "absent").check_returncode()
    assert (result["outcome"], result["rehearsal"]["result"]) == ("healthy", "passed"), result
    assert (results(result)["cluster-write"], results(result)["new-pods"]) == ("skipped", "skipped")


def test_an_alarm_outlasts_neither_a_rollback_nor_a_larger_quota(cluster):
    tiny = "set", "etcd", "--flag=quota-backend-bytes=100000", "-y", "--no-rehearse", "--force"
    result = on_node(cluster, *tiny)
    assert (result["outcome"], "NOSPACE" in result["message"], can_write(cluster)) == ("rolled-back", True, True), (
        result
    )

    assert on_node(cluster, *tiny, "--no-rollback")["outcome"] == "failed"
    status, doctor = on_node(cluster, "status"), on_node(cluster, "doctor")
    (reason,) = (check["reason"] for check in status["checks"] if check["rule"] == "etcd-alarm")
    assert (status["exit"], "NOSPACE" in reason, "may have 97.7 KiB" in reason) == (1, True, True), status
    assert "etcd-alarm" in [finding["rule"] for finding in doctor["findings"]]

    result = on_node(cluster, "set", "etcd", "--flag=quota-backend-bytes=4000000000", "-y")
    assert (result["outcome"], can_write(cluster), on_node(cluster, "status")["exit"]) == ("healthy", True, 0), result


def test_the_controllers_are_back_when_a_long_outage_is_over(cluster):
    """The second exit in a row is one after which the kubelet waits."""
    for hours in (4, 5, 6):
        result = on_node(cluster, "set", API, f"--flag=event-ttl={hours}h", "-y", "--no-rehearse", "--drain=20")
        assert (result["outcome"], result["outageSeconds"] > 15) == ("healthy", True), result
        assert on_node(cluster, "status")["exit"] == 0


def test_the_way_back_from_an_empty_cluster_is_open(cluster):
    def uid():
        return kubectl(cluster, "get", "namespace", "kube-system", "-o=jsonpath={.metadata.uid}").stdout

    before, text = uid(), (cluster.manifests / f"{API}.yaml").read_text()
    cluster.put(f"{API}.yaml", with_flag(cluster, API, "--etcd-prefix=/other"))
    wait_until(lambda: uid() not in ("", before) and control_plane.is_ready(cluster), 300)
    result = on_node(cluster, "apply", "-f", "-", "-y", "--rehearse", input=text)
    assert (result["outcome"], uid()) == ("healthy", before), result


def test_an_external_etcd_gets_a_scratch_one_from_an_image_or_the_host(node):
    node.call("control-plane")
    wait_until(lambda: kubectl(node, "get", "-n=kube-public", "sa/default").returncode == 0, 300)
    words = node.run("pgrep", "-aox", "etcd", check=True).stdout.split()[1:]
    assert on_node(node, "remove", "etcd", "-y")["outcome"] == "stopped"
    node.run("sh", "-c", f"setsid {shlex.join(words)} >/dev/null 2>&1 &")
    wait_until(lambda: control_plane.is_ready(node), 300)

    result = on_node(node, "set", API, "--flag=event-ttl=2h", "-y")
    assert (result["outcome"], result["rehearsal"]["result"]) == ("healthy", "passed"), result
    node.run("sh", "-c", "ctr -n k8s.io images rm $(ctr -n k8s.io images ls -q | grep /etcd:)", check=True)
    result = on_node(node, "set", API, ISSUER, "--dry-run", "--rehearse")
    assert (result["outcome"], results(result)["old-tokens"]) == ("refused", "failed"), result
    result = on_node(node, "set", API, "--flag=etcd-servers=https://127.0.0.1:2479", "--dry-run")
    assert (result["outcome"], "cluster-identity" in result["message"]) == ("refused", True), result
