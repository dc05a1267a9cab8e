import pytest

from manifestctl.writing.guard.rollout import Evidence
from tests.writing.simulation import decoded

WEB = decoded()


@pytest.fixture
def cut_off(sim):
    """A kubelet that has a kubeconfig, and an old pod whose container has ended but whose sandbox remains."""
    sim.kubelet = sim.kubelet._replace(kubeconfig=str(sim.folder / "absent.conf"))
    sim.box = sim.sandbox(-100)
    sim.attempt(sim.box, -100, -50)
    return sim


@pytest.fixture
def stuck(cut_off):
    cut_off.kubelet_logs('"Waiting for node sync before watching apiserver pods"', -900)
    return cut_off


def test_without_consent_the_kubelet_is_blamed_and_left_alone(stuck):
    verdict = stuck.run(WEB, WEB)
    assert (verdict.outcome, verdict.detail, verdict.stalled, len(stuck.asked)) == ("failed", Evidence.CERTAIN, True, 1)
    assert ("manifestctl restart web.yaml --restart-kubelet" in verdict.hint, stuck.now) == (True, 8)


@pytest.mark.parametrize("by_flag", [True, False])
def test_with_consent_it_is_restarted_once(stuck, by_flag):
    stuck.consent = True
    stuck.pod(12)
    command = ("sh", "-c", f"echo once >>{stuck.folder}/restarts")
    assert stuck.run(WEB, WEB, restart_kubelet=by_flag, kubelet_restart_command=command).outcome == "running"
    assert ((stuck.folder / "restarts").read_text(), bool(stuck.asked)) == ("once\n", not by_flag)


@pytest.mark.parametrize(
    ("command", "fault"), [("false", "`false` exited with code 1"), ("/absent", "`/absent` failed")]
)
def test_a_restart_that_fails_ends_the_wait(stuck, command, fault):
    verdict = stuck.run(WEB, WEB, restart_kubelet=True, kubelet_restart_command=(command,))
    assert (verdict.outcome, fault in verdict.detail, stuck.now) == ("failed", True, 6)


def test_it_is_never_restarted_while_an_old_container_runs(stuck):
    stuck.attempt(stuck.box, -40)
    verdict = stuck.run(WEB, WEB, restart_kubelet=True, kubelet_restart_command=("touch", f"{stuck.folder}/restarts"))
    assert (verdict[:2], (stuck.folder / "restarts").exists()) == (("unknown", Evidence.CERTAIN), False)


def test_without_its_log_it_is_suspected_late_and_watched_until_the_timeout(cut_off):
    cut_off.at(25, lambda: cut_off.asked.append("25 s"))
    verdict = cut_off.run(WEB, WEB, timeout=100)
    assert (verdict.detail, verdict.stalled, cut_off.asked[0]) == (f"after 101 s, {Evidence.LIKELY}", True, "25 s")


def test_a_kubelet_that_has_heard_from_the_server_is_not_suspected(stuck):
    stuck.kubelet_logs('"Watching apiserver"', -800)
    assert (stuck.run(WEB, WEB).stalled, stuck.asked) == (False, [])
