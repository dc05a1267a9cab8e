"""Decides whether a pod is up. The guard, `status`, `watch` and `doctor` all ask here, and nothing here does I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.findings import Json
from manifestctl.node.probes import KINDS, ProbeResult
from manifestctl.node.runtime import Container, ContainerState, Generation
from manifestctl.pod.containers import containers_of

# How long a container has to stay up, with its probes passing, to count as working.
STEADY_SECONDS = 10.0


class HealthState(StrEnum):
    """The worst state comes first, and a pod is in the worst state of its containers."""

    CRASHING = "crashing"
    UNHEALTHY = "unhealthy"
    PENDING = "pending"
    STARTING = "starting"
    UNKNOWN = "unknown"
    # It runs, and has no probe to go by.
    RUNNING = "running"
    HEALTHY = "healthy"
    COMPLETED = "completed"


UP = (HealthState.RUNNING, HealthState.HEALTHY, HealthState.COMPLETED)


class PodObservation(NamedTuple):
    """What was seen of one sandbox at `time`. The keys of the mappings are container ids."""

    generation: Generation
    time: float
    probes: Mapping[str, Sequence[ProbeResult]] = {}
    fatal_lines: Mapping[str, str] = {}


class ContainerHealth(NamedTuple):
    """`probe` is the result that decided the state, if one failed or could not be run."""

    name: str
    state: HealthState
    reason: str = ""
    latest: Container | None = None
    probe: ProbeResult | None = None


class PodHealth(NamedTuple):
    """`crashes` are the attempts, oldest first, that ended although they were not meant to."""

    containers: tuple[ContainerHealth, ...]
    crashes: tuple[Container, ...]

    @property
    def worst(self) -> ContainerHealth:
        return min(self.containers, key=lambda container: list(HealthState).index(container.state))

    @property
    def state(self) -> HealthState:
        return self.worst.state


def pod_health(pod: Json, seen: PodObservation) -> PodHealth:
    """Judges what was seen against `pod`, the decoded manifest."""
    crashes = [
        container
        for container in seen.generation.containers
        if container.state is ContainerState.EXITED and not _has_completed(pod, container, seen.generation)
    ]
    return PodHealth(tuple(_containers(pod, seen, crashes)), tuple(crashes))


def restart_policy(pod: Json, name: str) -> str:
    """Returns the policy for one container. A plain init container is never run again once it has succeeded."""
    policy = pod["spec"].get("restartPolicy", "Always")
    for field, spec in containers_of(pod):
        if spec["name"] != name:
            continue
        if spec.get("restartPolicy"):
            return str(spec["restartPolicy"])
        if field[1] == "initContainers" and policy == "Always":
            return "OnFailure"
    return str(policy)


def start_up_seconds(spec: Json) -> float:
    """Returns how long the manifest allows a container before its probes have to pass."""
    delay = max((spec[kind].get("initialDelaySeconds", 0) for kind in KINDS if kind in spec), default=0)
    startup = spec.get("startupProbe", {})
    return float(delay + max(startup.get("periodSeconds", 0) * startup.get("failureThreshold", 0), STEADY_SECONDS))


def describe_exit(container: Container, fatal_line: str = "") -> str:
    text = f"{container.name} exited with {container.exit_code}"
    if container.reason not in ("", "Error", "Completed"):
        text += f" ({container.reason})"
    if cause := container.message.strip() or fatal_line:
        text += f": {cause[:500]}"
    return text


def _has_completed(pod: Json, container: Container, generation: Generation) -> bool:
    if container.state is not ContainerState.EXITED:
        return False
    if restart_policy(pod, container.name) != "Always":
        return container.exit_code == 0
    if any(spec["name"] == container.name for spec in pod["spec"]["containers"]):
        return False
    # The kubelet stops a sidecar once the main containers are done, and then its exit code means nothing.
    mains = (generation.latest(spec["name"]) for spec in pod["spec"]["containers"])
    return all(main and _has_completed(pod, main, generation) for main in mains)


def _containers(pod: Json, seen: PodObservation, crashes: Sequence[Container]) -> Iterator[ContainerHealth]:
    is_initialised = any(seen.generation.latest(spec["name"]) for spec in pod["spec"]["containers"])
    for field, spec in containers_of(pod):
        is_init_step = field[1] == "initContainers" and spec.get("restartPolicy") != "Always"
        if is_init_step and is_initialised:
            continue
        health = _container(spec, seen, [crash for crash in crashes if crash.name == spec["name"]])
        if not is_init_step or health.state is HealthState.COMPLETED:
            yield health
            continue
        if health.state in UP:
            health = health._replace(state=HealthState.STARTING, reason=f"{health.name} initialises the pod")
        yield health
        return


def _container(spec: Json, seen: PodObservation, crashes: Sequence[Container]) -> ContainerHealth:
    name = spec["name"]
    latest = seen.generation.latest(name)
    if latest is None:
        return ContainerHealth(name, HealthState.PENDING, f"{name} has not been created")
    last_exit = describe_exit(crashes[-1], seen.fatal_lines.get(crashes[-1].id, "")) if crashes else ""
    match latest.state:
        case ContainerState.RUNNING:
            return _running(spec, latest, seen, last_exit)
        case ContainerState.EXITED:
            if latest in crashes:
                return ContainerHealth(name, HealthState.CRASHING, last_exit, latest)
            return ContainerHealth(name, HealthState.COMPLETED, "", latest)
        case ContainerState.CREATED:
            return ContainerHealth(name, HealthState.STARTING, f"{name} is created, and has not started", latest)
        case ContainerState.UNKNOWN:
            return ContainerHealth(name, HealthState.UNKNOWN, f"the runtime does not know the state of {name}", latest)


def _running(spec: Json, latest: Container, seen: PodObservation, last_exit: str) -> ContainerHealth:
    name, uptime = latest.name, seen.time - latest.started
    # A container in a crash loop is running for a moment now and then.
    if last_exit and uptime < STEADY_SECONDS:
        return ContainerHealth(name, HealthState.STARTING, f"just restarted after {last_exit}", latest)
    results = seen.probes.get(latest.id, ())
    if failed := next((result for result in results if result.passed is False), None):
        is_early = uptime < start_up_seconds(spec) and not failed.impostor
        state = HealthState.STARTING if is_early else HealthState.UNHEALTHY
        return ContainerHealth(name, state, f"the {failed.kind} of {name} fails: {failed.detail}", latest, failed)
    if unseen := next((result for result in results if result.passed is None), None):
        reason = f"the {unseen.kind} of {name} could not be run: {unseen.detail}"
        return ContainerHealth(name, HealthState.UNKNOWN, reason, latest, unseen)
    return ContainerHealth(name, HealthState.HEALTHY if results else HealthState.RUNNING, "", latest)
