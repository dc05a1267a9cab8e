"""Follows the new pod's health over time, until it has failed or has been steady for long enough."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.logs import last_lines
from manifestctl.node.matching import differences
from manifestctl.node.pod_health import (
    STEADY_SECONDS,
    HealthState,
    PodHealth,
    PodObservation,
    pod_health,
    restart_policy,
)
from manifestctl.node.probes import ProbeResult
from manifestctl.node.runtime import Container, ContainerState, Generation, Runtime
from manifestctl.pod.containers import lasting_containers
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.observer import PodObserver

SAVED_LINES = 200


class Verdict(NamedTuple):
    """A verdict that is not `final` stands only if time runs out. `stalled` blames the kubelet, not the pod."""

    outcome: Outcome
    detail: str
    final: bool = False
    log: tuple[str, ...] = ()
    hint: str = ""
    stalled: bool = False


class HealthTracker:
    """`has_run` and `has_served` say how far the pod got, which decides whether a rollback is safe."""

    def __init__(self, pod: Json, observer: PodObserver, tell: Callable[[str], None]) -> None:
        self.pod, self.observer, self.tell = pod, observer, tell
        self.has_run = self.has_served = False
        self._excused: set[str] = set()
        self._crashes: dict[str, Container] = {}
        self._log: tuple[str, ...] = ()
        self._started_up: set[str] = set()
        self._phase: tuple[object, ...] = ()
        self._phase_began = 0.0

    def excuse(self, containers: Iterable[Container]) -> None:
        """Lets these containers end without it counting against the pod."""
        self._excused.update(container.id for container in containers)

    def start_over(self) -> None:
        self._phase = ()

    @property
    def is_settling(self) -> bool:
        return self._phase[:1] == ("up",)

    def judge(self, generation: Generation) -> Verdict | None:
        """Returns None while a container has neither started nor failed."""
        seen = self.observer.observe(self.pod, generation, self._started_up)
        self._note_progress(seen)
        self._note_crashes(pod_health(self.pod, seen).crashes)
        if verdict := self._crash_loop():
            return verdict
        # Earlier attempts were counted above, and the latest ones have to prove themselves in any case.
        latest = list({container.name: container for container in generation.containers}.values())
        health = pod_health(self.pod, seen._replace(generation=generation._replace(containers=latest)))
        probe = health.worst.probe
        match health.state:
            case HealthState.COMPLETED:
                return Verdict(Outcome.RUNNING, "the new pod ran to completion", True)
            case HealthState.HEALTHY | HealthState.RUNNING:
                return self._judge_up(health, generation)
            case HealthState.UNKNOWN:
                return self._judge_up(health, generation) if probe else self._judge_down()
            case HealthState.STARTING | HealthState.UNHEALTHY:
                return self._judge_failing(probe, latest) if probe else self._judge_down()
            case HealthState.CRASHING | HealthState.PENDING:
                return self._judge_down()

    def _note_progress(self, seen: PodObservation) -> None:
        for container in seen.generation.containers:
            passed = {result.kind for result in seen.probes.get(container.id, ()) if result.passed}
            if "startupProbe" in passed:
                self._started_up.add(container.id)
            if container.started:
                self.has_run = True
                uptime = (container.finished or seen.time) - container.started
                self.has_served |= bool(passed) or uptime >= STEADY_SECONDS

    def _note_crashes(self, crashes: Iterable[Container]) -> None:
        for container in crashes:
            if container.id not in self._excused and container.id not in self._crashes:
                self._crashes[container.id] = container
                # The log goes with the container, so it is read at once.
                self._log = tuple(last_lines(container.log_path, SAVED_LINES)) or self._log
                self.tell(_describe_crash(container))

    def _crash_loop(self) -> Verdict | None:
        """Forgives one exit of a container, unless the kubelet will not try again."""
        names = [container.name for container in self._crashes.values()]
        for container in reversed(self._crashes.values()):
            if restart_policy(self.pod, container.name) == "Never":
                return Verdict(Outcome.FAILED, _describe_crash(container), True, self._log)
            if names.count(container.name) > 1:
                return Verdict(Outcome.FAILED, _describe_crash(container, "exited again"), True, self._log)
        return None

    def _judge_down(self) -> Verdict | None:
        self.start_over()
        last = next(reversed(self._crashes.values()), None)
        return Verdict(Outcome.FAILED, _describe_crash(last), log=self._log) if last else None

    def _judge_failing(self, probe: ProbeResult, containers: Sequence[Container]) -> Verdict:
        self.tell(f"waiting for its {probe.kind}: {probe.detail}")
        running = [one for one in containers if one.state is ContainerState.RUNNING]
        is_hopeless = self._has_lasted("failing", [one.id for one in running], probe.impostor) and bool(probe.impostor)
        log = tuple(line for one in running for line in last_lines(one.log_path, SAVED_LINES))
        return Verdict(Outcome.FAILED, f"its {probe.kind} does not pass: {probe.detail}", is_hopeless, log)

    def _judge_up(self, health: PodHealth, generation: Generation) -> Verdict:
        ids = [one.latest.id for one in health.containers if one.latest]
        untried = health.worst.probe
        has_passed = any(one.state is HealthState.HEALTHY for one in health.containers)
        has_passed |= not self._started_up.isdisjoint(ids)
        if untried:
            self.tell(f"it runs, but its {untried.kind} cannot be tried; watching for {STEADY_SECONDS:g} s")
        elif has_passed:
            self.tell(f"its probes pass; watching for {STEADY_SECONDS:g} s")
        else:
            self.tell(f"it runs, and has no probe; watching for {STEADY_SECONDS:g} s")
        if not self._has_lasted("up", ids, bool(untried)):
            return Verdict(Outcome.UNKNOWN, "the new pod had only just come up")
        if other := {"image", "command"} & differing(self.pod, generation, self.observer.runtime):
            return Verdict(Outcome.UNKNOWN, f"a new pod runs, but with another {min(other)} than this manifest's", True)
        if untried:
            detail = f"the new pod runs, but its {untried.kind} cannot be tried: {untried.detail}"
            return Verdict(Outcome.UNKNOWN, detail, True)
        if has_passed:
            return Verdict(Outcome.HEALTHY, f"the new pod has passed its probes for {STEADY_SECONDS:g} s", True)
        detail = f"the new pod has run for {STEADY_SECONDS:g} s; no probe tells if it works"
        return Verdict(Outcome.RUNNING, detail, True)

    def _has_lasted(self, *phase: object) -> bool:
        now = self.observer.clock.monotonic()
        if phase != self._phase:
            self._phase, self._phase_began = phase, now
        return now - self._phase_began >= STEADY_SECONDS


def differing(pod: Json, generation: Generation, runtime: Runtime) -> set[str]:
    """Returns the aspects in which what runs is not what `pod` describes."""
    found = set()
    for spec in lasting_containers(pod):
        container = generation.latest(spec["name"])
        found.update(differences(pod, spec, container, runtime) if container else ["set of containers"])
    return found


def _describe_crash(container: Container, verb: str = "exited") -> str:
    text = f"the container {container.name} {verb} with code {container.exit_code}"
    if container.message:
        return f"{text}: {container.message}"
    if container.reason not in ("", "Error", "Completed"):
        return f"{text}: {container.reason}"
    return text
