"""Decides whether a pod is up. The guard, `status`, `watch` and `doctor` all ask here, and nothing here does I/O."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.findings import Json
from manifestctl.node.cri import Container, ContainerState, PodInstance
from manifestctl.node.health.activity import Activity, ActivityState
from manifestctl.node.probes.run import KINDS, ProbeResult
from manifestctl.pod.containers import containers_of, post_start_hook

# How long a container has to stay up, with its probes passing, to count as working.
STEADY_SECONDS = 10.0
# A lease that its holder has left runs out after 15 s, unless flags say otherwise.
ELECTION_SECONDS = 60.0
LOST_LEASE = re.compile(r"(?i)leader ?election lost")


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
    """What was seen of one sandbox at `time`. Containers are named by their ids."""

    instance: PodInstance
    time: float
    probes: Mapping[str, Sequence[ProbeResult]] = {}
    fatal_lines: Mapping[str, str] = {}
    running_hooks: Collection[str] = ()
    failed_hooks: Mapping[str, str] = {}
    activity: Activity | None = None


class ContainerHealth(NamedTuple):
    """`probe` is the result that decided the state, if one failed or could not be run.

    `is_premature` is set if that probe's initialDelaySeconds have not passed, so that the kubelet has yet to try it.
    `has_lost_lease` is set for a leader that ended because it could not renew its lease, which is not its fault.
    """

    name: str
    state: HealthState
    reason: str = ""
    latest: Container | None = None
    probe: ProbeResult | None = None
    is_premature: bool = False
    has_lost_lease: bool = False


class PodHealth(NamedTuple):
    """`crashes` are the attempts, oldest first, that ended although they were not meant to, or whose hook failed."""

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
        for container in seen.instance.containers
        if container.id in seen.failed_hooks
        or (container.state is ContainerState.EXITED and not _has_completed(pod, container, seen.instance))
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


def describe_crash(container: Container, seen: PodObservation, again: str = "") -> str:
    if container.id in seen.failed_hooks:
        return f"the postStart hook of {container.name} failed{again}: {seen.failed_hooks[container.id][:500]}"
    text = f"the container {container.name} exited{again} with code {container.exit_code}"
    if container.reason not in ("", "Error", "Completed"):
        text += f" ({container.reason})"
    cause = _last_words(container, seen)
    return f"{text}: {cause[:500]}" if cause else text


def unseen_hook(spec: Json) -> str | None:
    """Says so if the container has a postStart hook whose end the node does not show."""
    is_request = "httpGet" in post_start_hook(spec)
    return f"the end of the postStart hook of {spec['name']} was not seen" if is_request else None


def _last_words(container: Container, seen: PodObservation) -> str:
    return container.message.strip() or seen.fatal_lines.get(container.id, "")


def _after_crash(health: ContainerHealth, crash: Container, seen: PodObservation, lead: str = "") -> ContainerHealth:
    has_lost_lease = LOST_LEASE.search(_last_words(crash, seen)) is not None
    return health._replace(reason=lead + describe_crash(crash, seen), has_lost_lease=has_lost_lease)


def _has_completed(pod: Json, container: Container, instance: PodInstance) -> bool:
    if container.state is not ContainerState.EXITED:
        return False
    if restart_policy(pod, container.name) != "Always":
        return container.exit_code == 0
    if any(spec["name"] == container.name for spec in pod["spec"]["containers"]):
        return False
    # The kubelet stops a sidecar once the main containers are done, and then its exit code means nothing.
    mains = (instance.latest(spec["name"]) for spec in pod["spec"]["containers"])
    return all(main and _has_completed(pod, main, instance) for main in mains)


def _containers(pod: Json, seen: PodObservation, crashes: Sequence[Container]) -> Iterator[ContainerHealth]:
    is_initialised = any(seen.instance.latest(spec["name"]) for spec in pod["spec"]["containers"])
    for field, spec in containers_of(pod):
        is_init_step = field[1] == "initContainers" and spec.get("restartPolicy") != "Always"
        if is_init_step and is_initialised:
            continue
        health = _container(spec, seen, next((one for one in reversed(crashes) if one.name == spec["name"]), None))
        if not is_init_step or health.state is HealthState.COMPLETED:
            yield health
            continue
        if health.state in UP:
            health = health._replace(state=HealthState.STARTING, reason=f"{health.name} initialises the pod")
        yield health
        return


def _container(spec: Json, seen: PodObservation, last_crash: Container | None) -> ContainerHealth:
    name = spec["name"]
    latest = seen.instance.latest(name)
    if latest is None:
        return ContainerHealth(name, HealthState.PENDING, f"{name} has not been created")
    if latest == last_crash:
        return _after_crash(ContainerHealth(name, HealthState.CRASHING, latest=latest), latest, seen)
    match latest.state:
        case ContainerState.RUNNING:
            return _running(spec, latest, seen, last_crash)
        case ContainerState.EXITED:
            return ContainerHealth(name, HealthState.COMPLETED, "", latest)
        case ContainerState.CREATED:
            return ContainerHealth(name, HealthState.STARTING, f"{name} is created, and has not started", latest)
        case ContainerState.UNKNOWN:
            return ContainerHealth(name, HealthState.UNKNOWN, f"the runtime does not know the state of {name}", latest)


def _running(spec: Json, latest: Container, seen: PodObservation, last_crash: Container | None) -> ContainerHealth:
    name, uptime = latest.name, seen.time - latest.started
    # A container in a crash loop is running for a moment now and then.
    if last_crash and uptime < STEADY_SECONDS:
        return _after_crash(
            ContainerHealth(name, HealthState.STARTING, latest=latest), last_crash, seen, "just restarted after "
        )
    if latest.id in seen.running_hooks:
        return ContainerHealth(name, HealthState.STARTING, f"the postStart hook of {name} is still running", latest)
    results = seen.probes.get(latest.id, ())
    if failures := [result for result in results if result.passed is False]:
        return _failing(spec, latest, uptime, failures)
    if unseen := next((result for result in results if result.passed is None), None):
        reason = f"the {unseen.kind} of {name} could not be run: {unseen.detail}"
        return ContainerHealth(name, HealthState.UNKNOWN, reason, latest, unseen)
    up = HealthState.HEALTHY if results else HealthState.RUNNING
    if seen.activity is None:
        return ContainerHealth(name, up, unseen_hook(spec) or "", latest)
    state = _state_with(seen.activity, up, uptime)
    return ContainerHealth(name, state, seen.activity.detail, latest)


def _failing(spec: Json, latest: Container, uptime: float, failures: Sequence[ProbeResult]) -> ContainerHealth:
    # The other probes count only once the startup probe has passed.
    failures = [result for result in failures if result.kind == "startupProbe"] or failures
    due = [one for one in failures if one.impostor or uptime >= spec[one.kind].get("initialDelaySeconds", 0)]
    failed = (due or failures)[0]
    is_early = uptime < start_up_seconds(spec) and not failed.impostor
    state = HealthState.STARTING if is_early else HealthState.UNHEALTHY
    reason = f"the {failed.kind} of {latest.name} fails: {failed.detail}"
    return ContainerHealth(latest.name, state, reason, latest, failed, is_premature=not due)


def _state_with(activity: Activity, up: HealthState, uptime: float) -> HealthState:
    match activity.state:
        case ActivityState.WORKING | ActivityState.STANDBY | ActivityState.UNSEEN:
            return up
        case ActivityState.AWAITING_LEASE:
            return HealthState.STARTING if uptime < ELECTION_SECONDS else HealthState.UNHEALTHY
        case ActivityState.REFUSED | ActivityState.UNANSWERED | ActivityState.NO_API_SERVER:
            return HealthState.UNHEALTHY
