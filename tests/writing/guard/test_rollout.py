"""From the swap until the new pod has a container."""

import pytest

from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.writing.model import Effect
from manifestctl.writing.swap import Swapped
from tests.node.kube_api.api_server import api_server
from tests.writing.simulation import NEVER, SWAP, container, decoded

WEB = decoded()
ABOUT_WEB = 'pod="default/web-node1"'


def test_the_old_pod_stops_and_the_new_one_runs(sim):
    sim.pod(-100, 4)
    sim.pod(6)
    assert (sim.run(WEB, WEB).outcome, sim.now, sim.writes) == ("running", 16, [])
    assert list(dict.fromkeys(sim.told)) == [
        "waiting for the old pod to stop",
        "the old pod has stopped",
        "the new pod is starting",
        "it runs, and has no probe; watching for 10 s",
    ]


def test_a_removed_pod_is_followed_until_it_stops(sim):
    sim.pod(-100, 30)
    assert (sim.run(WEB, {})[:2], sim.now) == (("stopped", "default/web no longer runs"), 30)


def test_an_old_pod_that_never_stops_is_not_blamed_on_the_new_one(sim):
    sim.pod(-100)
    assert sim.run(WEB, WEB, timeout=5)[:2] == ("unknown", "after 71 s, the old pod has not stopped")


def test_crashes_while_the_old_pod_still_runs_do_not_count(sim):
    sim.pod(-100, 20)
    box = sim.sandbox(1)
    for moment in (1, 3, 15):
        sim.attempt(box, moment, moment + 1)
    sim.attempt(box, 40)
    assert sim.run(WEB, WEB).outcome == "running"


def test_a_pod_that_is_owed_a_touch_gets_it_once_the_old_one_has_stopped(sim):
    sim.pod(-100, 30)
    sim.at(29, lambda: sim.writes.append("29 s"))
    sim.at(31.5, (sim.folder / "pods/new").mkdir)
    sim.pod(34)
    assert sim.run(WEB, WEB, Swapped(SWAP, needs_add_event=True)).outcome == "running"
    assert sim.writes == ["29 s", "silence", "announce"]


@pytest.mark.parametrize(("restarts", "writes"), [(False, ["silence", "announce"]), (True, [])])
def test_a_pod_for_which_the_kubelet_makes_no_folder_is_announced_once_more(sim, restarts, writes):
    sim.pod(12)
    assert (sim.run(WEB, WEB, Swapped(SWAP, folders=frozenset()), restarts).outcome, sim.writes) == ("running", writes)


def test_a_short_timeout_still_waits_for_the_kubelets_retry(sim):
    sim.pod(15)
    assert sim.run(WEB, WEB, timeout=1).outcome == "running"


def test_a_pod_that_never_starts_fails_with_the_kubelets_reason(sim):
    sim.kubelet_logs(f'"Error syncing pod, skipping" err="an earlier fault" {ABOUT_WEB}', -5)
    sim.kubelet_logs(f'"Error syncing pod, skipping" err="no network" {ABOUT_WEB}', 1)
    verdict = sim.run(WEB, WEB, timeout=60)
    assert verdict[:2] == ("failed", "after 61 s, the new pod has not started; the kubelet says: no network")


def test_nothing_is_blamed_on_the_pod_once_the_kubelet_has_gone(sim):
    sim.kubelet_runs = False
    assert sim.run(WEB, WEB)[:2] == ("unknown", "the kubelet has stopped running, so the change could not be verified")


def test_a_volume_that_cannot_be_mounted_fails_early(sim):
    volume = {"name": "v", "hostPath": {"path": str(sim.folder / "absent"), "type": "File"}}
    verdict = sim.run(WEB, decoded(container(volumeMounts=[{"name": "v", "mountPath": "/v"}]), volumes=[volume]))
    assert (verdict.outcome, verdict.detail.startswith("a volume cannot be mounted"), sim.now) == ("failed", True, 6)


@pytest.mark.parametrize(("error", "ended"), [("ImagePullBackOff", 8), ("ErrImagePull", 302)])
def test_an_absent_image_is_waited_for_until_the_kubelet_backs_off(sim, error, ended):
    sim.sandbox(1)
    sim.at(8, lambda: sim.kubelet_logs(f'"Error syncing pod, skipping" err="{error}" {ABOUT_WEB}'))
    verdict = sim.run(WEB, decoded(container(image="absent:1")))
    assert (verdict.outcome, "the image absent:1 is not on the node" in verdict.detail) == ("failed", True)
    assert sim.now == ended


def not_created(*faults):
    parts = (f'failed to \\"StartContainer\\" for \\"main\\" with {fault}' for fault in faults)
    return f'"Error syncing pod, skipping" err="{", ".join(parts)}" {ABOUT_WEB}'


@pytest.mark.parametrize(
    ("faults", "ended"),
    [
        (["CreateContainerConfigError: runAsNonRoot, but root"], 8),
        (["CreateContainerConfigError: host IP unknown; known addresses: []"], 302),
        (["CreateContainerConfigError: context deadline exceeded"], 302),
        (["CreateContainerError: apparmor profile not found web"], 8),
        (["CreateContainerError: unable to load local profile web.json"], 8),
        (["CreateContainerError: name is reserved"], 302),
        (["CreateContainerConfigError: context deadline exceeded", "CreateContainerError: no command specified"], 8),
    ],
)
def test_a_container_that_cannot_be_created_is_waited_for_only_if_that_can_pass(sim, faults, ended):
    sim.sandbox(1)
    sim.at(8, lambda: sim.kubelet_logs(not_created(*faults)))
    assert (sim.run(WEB, WEB).outcome, sim.now) == ("failed", ended)


def test_the_old_pods_last_complaint_is_not_held_against_the_new_one(sim):
    sim.kubelet_logs(not_created("CreateContainerConfigError: runAsNonRoot, but root"), 0.5)
    sim.attempt(sim.sandbox(1), 6)
    assert sim.run(WEB, WEB).outcome == "running"


@pytest.mark.parametrize(("back", "outcome", "ended"), [(20, "running", 30), (NEVER, "unknown", 302)])
def test_the_time_without_a_runtime_does_not_count_as_steady(sim, back, outcome, ended):
    sim.pod(1)
    sim.runtime_down = (5, back)
    assert (sim.run(WEB, WEB).outcome, sim.now) == (outcome, ended)


def test_a_sandbox_that_a_restarted_kubelet_reuses_is_adopted(sim):
    box = sim.sandbox(-100)
    sim.attempt(box, -100, -50)
    sim.attempt(box, -40, -30)
    sim.at(3, lambda: setattr(sim, "kubelet", sim.kubelet._replace(started=SWAP + 3)))
    sim.attempt(box, 4)
    assert (sim.run(WEB, WEB).outcome, sim.now) == ("running", 14)


def test_a_pod_whose_file_was_mended_before_the_rescan_is_adopted(sim):
    sim.pod(-100)
    assert (sim.run({}, WEB).outcome, sim.now) == ("running", 46)


def test_the_guard_stops_when_it_loses_the_file(sim):
    def overtaken():
        raise LookupError

    sim.at(3, lambda: setattr(sim, "require_ownership", overtaken))
    with pytest.raises(LookupError):
        sim.run(WEB, WEB)
    assert sim.now == 3


def test_a_refusal_by_admission_is_acted_on_at_once(sim):
    sim.kubelet_logs(f'"Pod admission denied" {ABOUT_WEB} reason="NodePorts" message="no port is free"', 0.1)
    assert (sim.run(WEB, WEB)[:2], sim.now) == (
        ("failed", "the kubelet refuses to admit the new pod: no port is free"),
        3,
    )


def test_an_older_kubelets_refusal_is_found_among_the_events(sim):
    events = [
        {"reason": "NodePorts", "message": "long ago", "lastTimestamp": "2020-01-01T00:00:00Z"},
        {"reason": "BackOff", "message": "no refusal", "lastTimestamp": "2030-01-01T00:00:00Z"},
        {"reason": "NodeAffinity", "message": "no such label", "lastTimestamp": "2030-01-01T00:00:00Z"},
    ]
    with api_server(sim.folder) as server:
        server.kubeconfig("admin")
        server.answer = lambda *_: (200, {"items": events})
        assert sim.run(WEB, WEB).detail == "the kubelet refuses to admit the new pod: no such label"


@pytest.mark.parametrize("outcome", ["running", "failed"])
def test_a_renamed_pod_is_announced_again_once_the_old_one_has_gone(sim, outcome):
    def refuse():
        sim.kubelet_logs(f'"Predicate failed on Pod" {ABOUT_WEB} err="no port is free"')

    sim.pod(-100, 12, name="old")
    sim.at(1, refuse)
    sim.at(18, refuse if outcome == "failed" else lambda: sim.pod(19))
    old = decoded(name="old")
    effects = (
        Effect(PodAction.STOP, "default/old", "web.yaml", old, {}),
        Effect(PodAction.START, "default/web", "web.yaml", {}, WEB),
    )
    assert (sim.run(old, WEB, effects=effects).outcome, sim.writes) == (outcome, ["silence", "announce"])


@pytest.mark.parametrize(("started", "retries"), [(15, 1), (29, 2), (100, 3)])
def test_an_earlier_run_that_holds_up_a_job_is_removed(sim, started, retries):
    sim.pod(-100, -90, code=0)
    sim.pod(started, started + 1, code=0)
    job = decoded(restartPolicy="OnFailure")
    assert (sim.run(job, job, restarts=True).outcome, sim.writes) == (
        "running",
        ["remove", *["silence", "announce"] * retries],
    )


def test_a_refusal_counts_although_the_pod_was_announced_again_after_it(sim):
    sim.kubelet_logs(f'"Pod admission denied" {ABOUT_WEB} reason="AppArmor" message="it is not enabled"', 0.1)
    verdict = sim.run(WEB, WEB, Swapped(SWAP, folders=frozenset()))
    assert (sim.writes, verdict.detail) == (
        ["silence", "announce"],
        "the kubelet refuses to admit the new pod: it is not enabled",
    )
