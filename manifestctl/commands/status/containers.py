"""The state of one container of a pod."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from manifestctl.findings import Json
from manifestctl.node.logs import last_lines
from manifestctl.node.probes import KINDS, run_probes
from manifestctl.node.runtime import Container, Runtime

# Worst first: a pod is in the worst state of its containers.
State = Literal["crashing", "unhealthy", "pending", "starting", "unknown", "running", "healthy", "completed"]
STEADY_SECONDS = 10


class ContainerStatus(NamedTuple):
    """`running` has no probe to go by, and `healthy` passed all of them just now."""

    name: str
    state: State
    reason: str = ""
    latest: Container | None = None


def container_status(
    spec: Json, attempts: Sequence[Container], may_end: bool, address: str, runtime: Runtime
) -> ContainerStatus:
    """`attempts` are oldest first. `may_end` says that exit code 0 is the end of its job."""
    if not attempts:
        return ContainerStatus(spec["name"], "pending", f"{spec['name']} has not been created")
    latest = attempts[-1]
    if latest.state == "running":
        return ContainerStatus(latest.name, *_while_running(spec, attempts, address, runtime), latest)
    if latest.state == "exited":
        if may_end and latest.exit_code == 0:
            return ContainerStatus(latest.name, "completed", "", latest)
        return ContainerStatus(latest.name, "crashing", how_it_ended(latest), latest)
    if latest.state == "created":
        return ContainerStatus(latest.name, "starting", f"{latest.name} is created, and has not started", latest)
    return ContainerStatus(latest.name, "unknown", f"the runtime does not know the state of {latest.name}", latest)


def how_it_ended(container: Container) -> str:
    words = [line.strip() for line in last_lines(container.log_path) if line.strip()]
    cause = container.message.strip() or (words[-1] if words else "")
    reason = "" if container.reason in ("", "Error", "Completed") else f" ({container.reason})"
    return f"{container.name} exited with {container.exit_code}{reason}" + (f": {cause[:500]}" if cause else "")


def _while_running(spec: Json, attempts: Sequence[Container], address: str, runtime: Runtime) -> tuple[State, str]:
    *earlier, latest = attempts
    uptime = time.time() - latest.started
    if earlier and uptime < STEADY_SECONDS and earlier[-1].exit_code:
        return "starting", f"just restarted after {how_it_ended(earlier[-1])}"
    is_early = uptime < _start_up_seconds(spec)
    # The kubelet drops a startup probe once it has passed, so a later failure means nothing.
    probed = spec if is_early else {key: value for key, value in spec.items() if key != "startupProbe"}
    results = run_probes(probed, latest, address, runtime)
    if failed := next((result for result in results if result.passed is False), None):
        state: State = "starting" if is_early and not failed.impostor else "unhealthy"
        return state, f"the {failed.kind} of {latest.name} fails: {failed.detail}"
    if unseen := next((result for result in results if result.passed is None), None):
        return "unknown", f"the {unseen.kind} of {latest.name} could not be run: {unseen.detail}"
    return "healthy" if results else "running", ""


def _start_up_seconds(spec: Json) -> float:
    """How long the manifest itself allows before its probes have to pass."""
    delay = max((spec[kind].get("initialDelaySeconds", 0) for kind in KINDS if kind in spec), default=0)
    startup = spec.get("startupProbe", {})
    return float(delay + max(startup.get("periodSeconds", 0) * startup.get("failureThreshold", 0), STEADY_SECONDS))
