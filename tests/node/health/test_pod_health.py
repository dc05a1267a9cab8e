import pytest

from manifestctl.node.cri import Container, ContainerState, PodInstance
from manifestctl.node.health.judge import PodObservation, pod_health
from manifestctl.node.probes.run import ProbeResult
from tests.writing.simulation import PROBED, container, decoded

NOW = 1000
WEB, PROBED_WEB = decoded(), decoded(container(**PROBED))
WITH_INIT = decoded(initContainers=[container("init")])
JOB = decoded(initContainers=[container("side", restartPolicy="Always")], restartPolicy="Never")
PASSES, FAILS, UNTRIED = (ProbeResult("livenessProbe", passed, "") for passed in (True, False, None))


def running(name="main", uptime=100):
    return Container(name, "box", name, 0, ContainerState.RUNNING, started=NOW - uptime)


def exited(code, name="main"):
    return Container(f"ended {name}", "box", name, 0, ContainerState.EXITED, exit_code=code)


@pytest.mark.parametrize(
    ("pod", "containers", "probes", "state"),
    [
        (WEB, [], [], "pending"),
        (WEB, [running()._replace(state=ContainerState.CREATED)], [], "starting"),
        (WEB, [running()._replace(state=ContainerState.UNKNOWN)], [], "unknown"),
        (WEB, [running()], [], "running"),
        (WEB, [exited(0)], [], "crashing"),
        (WEB, [exited(1), running(uptime=2)], [], "starting"),
        (WEB, [exited(1), running()], [], "running"),
        (PROBED_WEB, [running()], [PASSES], "healthy"),
        (PROBED_WEB, [running()], [UNTRIED], "unknown"),
        (PROBED_WEB, [running()], [FAILS], "unhealthy"),
        (PROBED_WEB, [running(uptime=2)], [FAILS], "starting"),
        (PROBED_WEB, [running(uptime=2)], [FAILS._replace(impostor="nginx")], "unhealthy"),
        (WITH_INIT, [running("init")], [], "starting"),
        (WITH_INIT, [exited(1, "init")], [], "crashing"),
        (WITH_INIT, [exited(0, "init")], [], "pending"),
        (WITH_INIT, [running()], [], "running"),
        (JOB, [exited(137, "side"), exited(0)], [], "completed"),
        (JOB, [exited(0, "side"), running()], [], "crashing"),
        (JOB, [exited(0, "side"), exited(1)], [], "crashing"),
    ],
)
def test_the_state_of_a_pod(pod, containers, probes, state):
    assert pod_health(pod, PodObservation(PodInstance(None, containers), NOW, {"main": probes})).state == state
