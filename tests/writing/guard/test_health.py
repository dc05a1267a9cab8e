"""From the new pod's first container until the verdict."""

import pytest

from tests.writing.simulation import PROBED, container, decoded

WEB, PROBED_WEB = decoded(), decoded(container(**PROBED))


def test_probes_have_to_pass_for_ten_seconds(sim):
    sim.pod(1)
    sim.passes = lambda probe: sim.now >= 25
    assert (sim.run(WEB, PROBED_WEB).outcome, sim.now) == ("healthy", 35)


def test_a_pod_that_comes_up_at_the_timeout_may_finish_its_ten_seconds(sim):
    sim.pod(1)
    sim.passes = lambda probe: sim.now >= 28
    assert sim.run(WEB, PROBED_WEB, timeout=30).outcome == "healthy"


def test_a_probe_that_never_passes_fails_at_the_timeout(sim):
    sim.pod(1, log=["stuck"])
    sim.passes = lambda probe: False
    verdict = sim.run(WEB, PROBED_WEB, timeout=60)
    assert (verdict.outcome, verdict.log) == ("failed", ("stuck",))
    assert verdict.detail == "after 62 s, its livenessProbe does not pass: the command exited with 1: not yet"


def test_a_startup_probe_is_dropped_once_it_has_passed(sim):
    sim.pod(1)
    sim.passes = lambda probe: sim.now == 5
    assert sim.run(WEB, decoded(container(startupProbe={"exec": {"command": ["start"]}}))).outcome == "healthy"


def test_a_probe_that_cannot_be_tried_gives_no_verdict(sim):
    sim.pod(1)
    verdict = sim.run(WEB, decoded(container(livenessProbe={"tcpSocket": {"port": 80}})))
    assert verdict[:2] == (
        "unknown",
        "the new pod runs, but its livenessProbe cannot be tried: the pod has no address yet",
    )


def test_another_command_than_the_manifests_gives_no_verdict(sim):
    sim.pod(1, argv=("other",))
    verdict = sim.run(WEB, decoded(container(command=["ours"])))
    assert verdict[:2] == ("unknown", "a new pod runs, but with another command than this manifest's")


def test_one_exit_is_forgiven(sim):
    box = sim.sandbox(1)
    sim.attempt(box, 1, 8)
    sim.attempt(box, 9)
    assert (sim.run(WEB, WEB).outcome, sim.now) == ("running", 19)


def test_the_second_exit_is_a_failure(sim):
    box = sim.sandbox(1)
    sim.attempt(box, 1, 2, log=["first"])
    sim.attempt(box, 3, 4, code=2, log=["no such flag"])
    verdict = sim.run(WEB, WEB)
    assert (verdict.outcome, verdict.log, sim.now) == ("failed", ("no such flag",), 4)
    assert verdict.detail.startswith("the container main exited again with code 2")
    assert (sim.rollout.health.has_run, sim.rollout.health.has_served) == (True, False)


def test_one_exit_is_a_failure_if_the_container_never_returns(sim):
    sim.attempt(sim.sandbox(1), 1, 2)
    assert sim.run(WEB, WEB, timeout=30)[:2] == ("failed", "after 32 s, the container main exited with code 1")


@pytest.mark.parametrize(("code", "outcome"), [(0, "running"), (1, "failed")])
def test_a_pod_that_is_never_restarted_is_judged_by_its_only_exit(sim, code, outcome):
    sim.pod(1, 3, code=code)
    assert (sim.run(WEB, decoded(restartPolicy="Never")).outcome, sim.now) == (outcome, 3)


def test_the_main_container_is_awaited_after_an_init_container(sim):
    box = sim.sandbox(1)
    sim.attempt(box, 1, 30, code=0, name="init")
    sim.attempt(box, 31)
    assert (sim.run(WEB, decoded(initContainers=[container("init")])).outcome, sim.now) == ("running", 41)


@pytest.mark.parametrize(
    ("attempts", "passes_from", "trouble"),
    [
        ([(-100,)], 0, None),
        ([(-100,)], 1, None),
        ([(-100,)], 99, "the livenessProbe of main fails: the command exited with 1: not yet"),
        ([], 0, "main has not been created"),
        ([(-100, -5)], 0, "the container main exited with code 1"),
        ([(-100, -5), (-1,)], 0, "just restarted after the container main exited with code 1"),
        ([(-100, -50), (-40,)], 0, None),
    ],
)
def test_the_old_pod_is_judged_before_the_swap(sim, attempts, passes_from, trouble):
    box = sim.sandbox(-100)
    for times in attempts:
        sim.attempt(box, *times)
    sim.passes = lambda probe: sim.now >= passes_from
    assert sim.observer(PROBED_WEB, WEB).old_trouble() == trouble


@pytest.mark.parametrize(("until", "ended"), [(9, 15), (40, 50)])
def test_a_lapse_below_the_failure_threshold_only_pauses_the_ten_seconds(sim, until, ended):
    sim.pod(1)
    sim.passes = lambda probe: not 5 <= sim.now < until
    assert (sim.run(WEB, PROBED_WEB).outcome, sim.now) == ("healthy", ended)


def test_a_lapse_at_the_timeout_is_no_failure(sim):
    sim.pod(1)
    sim.passes = lambda probe: sim.now % 3 != 0
    assert sim.run(WEB, PROBED_WEB, timeout=4).outcome == "healthy"


@pytest.mark.parametrize(("delay", "outcome"), [(60, "unknown"), (20, "failed")])
def test_a_probe_is_not_held_against_the_pod_before_its_initial_delay(sim, delay, outcome):
    sim.pod(1)
    sim.passes = lambda probe: False
    pod = decoded(container(livenessProbe={**PROBED["livenessProbe"], "initialDelaySeconds": delay}))
    assert (sim.run(WEB, pod, timeout=30).outcome, bool(sim.observer(pod, WEB).old_trouble())) == (outcome, delay < 30)


def test_a_sidecar_may_end_as_it_likes_once_the_job_is_done(sim):
    box = sim.sandbox(1)
    sim.attempt(box, 1, 5, code=137, name="side")
    sim.attempt(box, 2, 3, code=0)
    job = decoded(initContainers=[container("side", restartPolicy="Always")], restartPolicy="Never")
    assert sim.run(WEB, job)[:2] == ("running", "the new pod ran to completion")


def test_the_ten_seconds_begin_after_the_post_start_hook(sim):
    sim.pod(1)
    pod = decoded(container(lifecycle={"postStart": {"sleep": {"seconds": 20}}}))
    assert (sim.run(WEB, pod).outcome, sim.now) == ("running", 31)


def test_a_failed_hook_counts_although_the_container_still_runs(sim):
    sim.pod(1)
    about = 'pod="default/web-node1" containerID="containerd://main0"'
    sim.at(5, lambda: sim.kubelet_logs(f'"Failed to execute PostStartHook" err=<\n\texited with 1: no\n > {about}'))
    pod = decoded(container(lifecycle={"postStart": {"exec": {"command": ["x"]}}}), restartPolicy="Never")
    assert sim.run(WEB, pod)[:2] == ("failed", "the postStart hook of main failed: exited with 1: no")


@pytest.mark.parametrize(("code", "ending"), [(1, "code 1: no storage"), (137, "code 137")])
def test_the_fatal_line_is_named_unless_the_container_was_killed(sim, code, ending):
    fatal = "F0601 12:00:02.000000 1 a.go:1] no storage"
    sim.pod(1, 3, code=code, log=[fatal, *["\tmain.go:1"] * 300])
    verdict = sim.run(WEB, decoded(restartPolicy="Never"))
    assert (verdict.detail.endswith(ending), verdict.cause) == (True, (fatal,))
