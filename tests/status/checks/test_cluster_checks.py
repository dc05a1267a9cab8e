"""What the checks make of answers that a lab cluster does not readily give. A real one is in tests/writing."""

import threading

import pytest

from manifestctl.node.node import Node
from manifestctl.rules.catalog import pages
from manifestctl.status.checks.catalog import CHECKS
from manifestctl.status.checks.cluster import SYSTEM, Cluster
from manifestctl.status.checks.model import Access, Baseline, Controllers, Identity, Served
from manifestctl.status.checks.run import Comparison, run_checks, take_baseline
from manifestctl.status.checks.workloads import may_stop
from tests.node.kube_api.api_server import api_server
from tests.writing.simulation import SWAP, SimulatedNode

SERVER = frozenset({"kube-apiserver"})
NAMESPACE = {"metadata": {"uid": "one", "creationTimestamp": "2020-01-01T00:00:00Z"}}
TOO_LARGE = 500, {"message": "etcdserver: request is too large"}


class Stage:
    """An API server that gives `answers`, by a part of the path, and else an empty object."""

    def __init__(self, server):
        self.server, self.sim, self.answers = server, SimulatedNode(server.folder), {}
        server.kubeconfig("admin")
        server.answer = self._answer

    def _answer(self, _user, path):
        answer = next((answer for part, answer in self.answers.items() if part in path), None)
        return (answer() if callable(answer) else answer) or (200, NAMESPACE if path == SYSTEM else {})

    def cluster(self, access=Access.WRITE, before=None):
        return Cluster(Node(self.sim.kubelet, self.sim, self.sim), [], access, SERVER, before)

    def compared(self, rule, before=None, held=True):
        comparison = Comparison(self.cluster(before=before), [rule], [rule] * held, ())
        comparison.finish()
        return comparison.checks[0]


@pytest.fixture
def stage(tmp_path):
    with api_server(tmp_path) as server:
        yield Stage(server)


def test_each_check_has_a_page_with_its_severity():
    assert [rule for rule, one in CHECKS.items() if one.is_warning != ("warning" in pages()[rule].severity)] == []


def test_a_failure_counts_once_it_has_lasted(stage):
    stage.answers["leases"] = TOO_LARGE
    check = stage.compared("cluster-write")
    assert (check.blocks, check.reason) == (True, "a write gets 500 etcdserver: request is too large")
    assert 3 <= stage.sim.now < 4


def test_a_failure_that_passes_does_not_count(stage):
    stage.answers["leases"] = lambda: TOO_LARGE if stage.sim.now < 2 else None
    assert stage.compared("cluster-write").result == "passed"


def test_what_failed_before_is_reported_and_not_waited_for(stage):
    stage.answers["leases"] = TOO_LARGE
    check = stage.compared("cluster-write", held=False)
    assert (check.result, check.blocks, stage.sim.now) == ("failed", False, 0)


@pytest.mark.parametrize(
    "answer",
    [
        (500, {"message": 'Internal error occurred: failed calling webhook "a.example.com": connection refused'}),
        (400, {"message": 'admission webhook "a.example.com" denied the request'}),
        (504, {"message": "Timeout: request did not complete within the allotted timeout"}),
        (429, {"message": "Too many requests"}),
        (403, {"message": 'leases "manifestctl-check" is forbidden: User "admin" cannot patch resource "leases"'}),
    ],
)
def test_a_webhook_a_busy_server_or_a_lacking_right_is_no_fault(stage, answer):
    stage.answers["leases"] = answer
    check = stage.compared("cluster-write")
    assert (check.result, answer[1]["message"] in check.reason) == ("skipped", True)


def test_a_slow_webhook_is_no_fault(stage, monkeypatch):
    monkeypatch.setattr(Cluster.send, "__defaults__", (0.5,))
    is_over = threading.Event()
    stage.answers["leases"] = lambda: is_over.wait(30) and None
    assert stage.compared("cluster-write").result == "skipped"
    is_over.set()


def test_a_write_that_times_out_behind_admission_fails(stage):
    stage.answers |= {"dryRun": (200, {}), "leases": (504, {"message": "Timeout"})}
    assert stage.compared("cluster-write").blocks


def test_a_server_that_is_not_ready_is_not_judged(stage):
    stage.answers[""] = 500, {}
    checks = run_checks(stage.cluster())
    assert {check.result for check in checks} == {"skipped"}
    assert next(one.reason for one in checks if one.rule == "cluster-write") == "the API server is not ready"


@pytest.mark.parametrize(("access", "methods"), [(Access.READ, set()), (Access.TRY, {"POST"})])
def test_only_a_change_writes(stage, access, methods):
    take_baseline(stage.cluster(access))
    assert stage.server.methods == {"GET"} | methods


def test_status_reports_only_a_failure_that_repeats_itself(stage):
    def secrets():
        return next(one for one in run_checks(stage.cluster(Access.READ)) if one.rule == "secrets-readable").result

    stage.answers["secrets"] = lambda: (500, {}) if stage.sim.now == 0 or stage.sim.now > 10 else (200, {"items": [1]})
    assert secrets() == "passed"
    stage.sim.sleep(10)
    assert secrets() == "failed"


def test_a_waived_check_is_skipped(stage):
    stage.answers["leases"] = TOO_LARGE
    (check,) = (one for one in run_checks(stage.cluster(), ["cluster-write"]) if one.rule == "cluster-write")
    assert (check.result, check.reason, "PATCH" in stage.server.methods) == (
        "skipped",
        "it is waived by --ignore",
        False,
    )


@pytest.mark.parametrize(("founded", "result"), [(0, "failed"), (SWAP - 90000, "failed"), (SWAP - 600, "skipped")])
def test_only_the_way_back_from_a_cluster_that_was_just_founded_may_change_it(stage, founded, result):
    check = stage.compared("cluster-identity", Baseline(Identity("other", founded)))
    assert (check.result, stage.sim.now) == (result, 0)


@pytest.mark.parametrize(
    ("before", "result"),
    [
        (Served(34, frozenset({"batch/v1/jobs"})), "passed"),
        (Served(33, frozenset({"batch/v1beta1/jobs"})), "passed"),
        (Served(34, frozenset({"batch/v2/jobs"})), "failed"),
        (Served(34, frozenset({"batch/v1/cronjobs"})), "failed"),
        (Served(34, frozenset({"batch/v1beta1/cronjobs"})), "failed"),
        (Served(35, frozenset({"batch/v1/cronjobs"})), "skipped"),
    ],
)
def test_a_resource_may_only_leave_a_version_that_is_not_stable(stage, before, result):
    batch = {"metadata": {"name": "batch"}, "versions": [{"version": "v1", "resources": [{"resource": "jobs"}]}]}
    stage.answers |= {"/apis": (200, {"items": [batch]}), "/version": (200, {"minor": "34+"})}
    assert stage.compared("served-apis", Baseline(served=before)).result == result


@pytest.mark.parametrize(
    ("before", "now", "count"),
    [
        ({"tokencleaner": True}, {"tokencleaner": True}, 0),
        ({"tokencleaner": True}, {"ttl": False}, 2),
        ({"ttl": False}, {"ttl": False, "job": True}, 0),
        ({"allocate-node-cidrs": True}, {"allocate-node-cidrs": False}, 1),
    ],
)
def test_as_many_controllers_may_stop_as_the_change_turns_off(before, now, count):
    assert may_stop(Controllers(frozenset(), before, ""), Controllers(frozenset(), now, "")) == count
