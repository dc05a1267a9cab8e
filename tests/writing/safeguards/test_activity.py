"""A control-plane pod that passes its probes, against a server that follows a script."""

import socket
from datetime import datetime, timezone

import pytest

from tests.node.kube_api.api_server import api_server
from tests.writing.simulation import PROBED, SWAP, container, decoded

FORBIDDEN = 403, {"message": "no rule allows it"}


@pytest.fixture
def server(sim):
    with api_server(sim.folder) as started:
        sim.kubelet = sim.kubelet._replace(kubeconfig=started.kubeconfig("kubelet"))
        started.kubeconfig("admin")
        yield started


def change_api_server(sim, server, *worked):
    sim.pod(1)
    command = ["kube-apiserver", f"--secure-port={server.port}"]
    pod = decoded(container(command=command, **PROBED), hostNetwork=True)
    return sim.run(pod, pod, worked=[str(sim.folder / f"{name}.conf") for name in worked])


def change_scheduler(sim, server, *flags, worked=("kube-scheduler",), timeout=40):
    server.kubeconfig("scheduler")
    spec = container(
        command=["kube-scheduler", "--kubeconfig=/in/scheduler.conf", *flags],
        volumeMounts=[{"name": "v", "mountPath": "/in"}],
        **PROBED,
    )
    pod = decoded(spec, volumes=[{"name": "v", "hostPath": {"path": str(sim.folder)}}])
    return sim.run(pod, pod, worked=worked, timeout=timeout)


def lease(host, acquired, renewed):
    times = (datetime.fromtimestamp(SWAP + moment, timezone.utc).isoformat() for moment in (acquired, renewed))
    spec = dict(zip(("acquireTime", "renewTime"), times, strict=True))
    return 200, {"spec": {"holderIdentity": f"{host or socket.gethostname()}_1", "leaseDurationSeconds": 15, **spec}}


def test_a_server_that_locks_the_kubelet_out_has_failed(sim, server):
    server.answer = lambda user, _: FORBIDDEN if user == "kubelet" else (200, {})
    verdict = change_api_server(sim, server, "kubelet", "admin")
    assert verdict.detail.endswith("kubelet.conf does not work: it answers 403 no rule allows it")
    assert (verdict.outcome, sim.now) == ("failed", 16)


def test_a_refusal_while_the_server_settles_is_forgiven(sim, server):
    server.answer = lambda *_: FORBIDDEN if sim.now < 5 else (200, {})
    assert (change_api_server(sim, server, "kubelet").outcome, sim.now) == ("healthy", 15)


def test_a_kubeconfig_that_did_not_work_before_is_only_mentioned(sim, server):
    server.answer = lambda user, _: FORBIDDEN if user == "kubelet" else (200, {})
    verdict = change_api_server(sim, server, "admin")
    assert (verdict.outcome, "kubelet.conf does not work" in verdict.detail) == ("healthy", True)


@pytest.mark.parametrize(("worked", "outcome"), [(["kubelet"], "failed"), ([], "unknown")])
def test_a_server_that_nobody_can_use_is_never_healthy(sim, server, worked, outcome):
    server.present(days=-1)
    verdict = change_api_server(sim, server, *worked)
    assert (verdict.outcome, verdict.detail.endswith("certificate has expired")) == (outcome, True)


def test_the_ten_seconds_begin_when_it_leads(sim, server):
    sim.pod(1)
    server.answer = lambda *_: lease("", -100, -1) if sim.now < 15 else lease("", 15, sim.now)
    verdict = change_scheduler(sim, server)
    assert (verdict.outcome, verdict.detail.endswith("; it leads"), sim.now) == ("healthy", True, 25)


def test_a_crash_after_each_election_is_a_failure(sim, server):
    box = sim.sandbox(1)
    sim.attempt(box, 1, 17)
    sim.attempt(box, 18, 34, log=["E0601 12:00:34.000000 1 a.go:1] bad range", "I0601 12:00:34.000000 1 a.go:1] bye"])
    server.answer = lambda *_: lease("", max(won for won in (-100, 15, 32) if won <= sim.now), sim.now)
    assert change_scheduler(sim, server)[:2] == ("failed", "the container main exited again with code 1: bad range")


@pytest.mark.parametrize("skew", [0, -600])
def test_with_another_leader_it_was_seen_only_on_standby(sim, server, skew):
    sim.pod(1)
    server.answer = lambda *_: lease("node2", -100, sim.now + skew)
    verdict = change_scheduler(sim, server)
    assert (verdict.outcome, verdict.detail.endswith("seen only on standby, as node2 leads")) == ("healthy", True)


@pytest.mark.parametrize(
    ("holder", "worked", "outcome"), [("", ["kube-scheduler"], "failed"), ("node2", [], "unknown")]
)
def test_a_lease_that_nobody_renews_has_to_be_taken(sim, server, holder, worked, outcome):
    sim.pod(1)
    server.answer = lambda *_: lease(holder, -100, -1)
    verdict = change_scheduler(sim, server, worked=worked, timeout=3)
    assert (verdict.outcome, "has not taken the lease" in verdict.detail) == (outcome, True)


def test_without_an_election_no_lease_is_awaited(sim, server):
    sim.pod(1)
    assert (change_scheduler(sim, server, "--leader-elect=false").outcome, sim.now) == ("healthy", 11)


def test_its_own_kubeconfig_has_to_work(sim, server):
    sim.pod(1)
    server.answer = lambda user, _: FORBIDDEN if user == "scheduler" else lease("node2", -100, sim.now)
    assert (change_scheduler(sim, server).outcome, sim.now) == ("failed", 16)


@pytest.mark.parametrize(("worked", "outcome"), [(["kube-scheduler"], "unknown"), ([], "running")])
def test_it_is_not_blamed_for_an_api_server_that_is_down(sim, server, worked, outcome):
    sim.pod(1)
    server.answer = lambda *_: (500, {})
    assert change_scheduler(sim, server, worked=worked, timeout=3).outcome == outcome
