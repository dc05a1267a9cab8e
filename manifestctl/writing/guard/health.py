"""Follows the new pod's health over time, until it has failed or has been steady for long enough."""

from collections.abc import Callable

from manifestctl.findings import Json
from manifestctl.node.cri import ContainerState, Generation, Runtime
from manifestctl.node.health.judge import (
    STEADY_SECONDS,
    ContainerHealth,
    HealthState,
    PodHealth,
    PodObservation,
    pod_health,
)
from manifestctl.node.health.matching import differences
from manifestctl.node.logs.container import last_lines
from manifestctl.node.probes.run import ProbeResult
from manifestctl.pod.containers import lasting_containers
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.guard.crash_history import CrashHistory
from manifestctl.writing.guard.probe_history import ProbeHistory
from manifestctl.writing.guard.service_check import Clearance, Obstacle
from manifestctl.writing.guard.verdict import SAVED_LINES, Verdict
from manifestctl.writing.observer import PodObserver

# How long a server that passes its probes may turn a kubeconfig away before that is final.
REFUSAL_SECONDS = 15.0


class HealthTracker:
    """`has_run` and `has_served` say how far the pod got, which decides whether a rollback is safe."""

    def __init__(
        self,
        pod: Json,
        observer: PodObserver,
        tell: Callable[[str], None],
        check_service: Callable[[Generation], Obstacle | Clearance],
    ) -> None:
        self.pod, self.observer, self.tell, self.check_service = pod, observer, tell, check_service
        self.has_run = self.has_served = False
        self.crashes, self._probes = CrashHistory(pod, tell), ProbeHistory(pod)
        self._phase: tuple[object, ...] = ()
        self._phase_began = self._last_look = 0.0

    def start_over(self) -> None:
        self._phase = ()

    @property
    def is_settling(self) -> bool:
        return self._phase[:1] == ("up",)

    def judge(self, generation: Generation) -> Verdict | None:
        """Returns None while a container has neither started nor failed."""
        seen = self.observer.observe(self.pod, generation, self._probes.started_up)
        self._note_progress(seen)
        self.crashes.add(pod_health(self.pod, seen).crashes, seen)
        if (verdict := self.crashes.verdict()) and verdict.final:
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
                return self._judge_up(health, generation) if probe else self._judge_down(seen)
            case HealthState.STARTING | HealthState.UNHEALTHY:
                return self._judge_failing(health.worst, probe, seen) if probe else self._judge_down(seen)
            case HealthState.CRASHING | HealthState.PENDING:
                return self._judge_down(seen)

    def _note_progress(self, seen: PodObservation) -> None:
        self._probes.add(seen)
        self.has_served |= self._probes.has_any_passed
        for container in seen.generation.containers:
            if container.started:
                self.has_run = True
                self.has_served |= (container.finished or seen.time) - container.started >= STEADY_SECONDS

    def _judge_down(self, seen: PodObservation) -> Verdict | None:
        self.start_over()
        if not seen.running_hooks:
            return self.crashes.verdict()
        self.tell("waiting for its postStart hook")
        return self.crashes.verdict() or Verdict(Outcome.FAILED, "its postStart hook has not finished")

    def _judge_failing(self, worst: ContainerHealth, probe: ProbeResult, seen: PodObservation) -> Verdict:
        self.tell(f"waiting for its {probe.kind}: {probe.detail}")
        if self.is_settling and self._probes.is_lapse and not probe.impostor:
            self._pause()
            return Verdict(Outcome.UNKNOWN, "the new pod had only just come up")
        running = [one.id for one in seen.generation.containers if one.state is ContainerState.RUNNING]
        is_hopeless = self._has_lasted(STEADY_SECONDS, "failing", running, probe.impostor) and bool(probe.impostor)
        if worst.is_premature:
            detail = f"its {probe.kind} does not pass yet, and its initialDelaySeconds are not over"
            return Verdict(Outcome.UNKNOWN, detail, hint="manifestctl status shows how it goes on")
        detail = f"its {probe.kind} does not pass: {probe.detail}"
        return Verdict(Outcome.FAILED, detail, is_hopeless, _running_log(seen.generation))

    def _judge_up(self, health: PodHealth, generation: Generation) -> Verdict:
        ids = [one.latest.id for one in health.containers if one.latest]
        untried = health.worst.probe
        has_passed = any(one.state is HealthState.HEALTHY for one in health.containers)
        has_passed |= not self._probes.started_up.isdisjoint(ids)
        service = self.check_service(generation)
        if isinstance(service, Obstacle):
            return self._judge_obstacle(service, has_passed, generation)
        if untried:
            self.tell(f"it runs, but its {untried.kind} cannot be tried; watching for {STEADY_SECONDS:g} s")
        elif has_passed:
            self.tell(f"its probes pass; watching for {STEADY_SECONDS:g} s")
        else:
            self.tell(f"it runs, and has no probe; watching for {STEADY_SECONDS:g} s")
        if not self._has_lasted(STEADY_SECONDS, "up", ids, bool(untried), service.has_lease):
            return Verdict(Outcome.UNKNOWN, "the new pod had only just come up")
        return self._conclude(generation, untried, has_passed, service)

    def _judge_obstacle(self, obstacle: Obstacle, has_passed: bool, generation: Generation) -> Verdict:
        detail = f"{'its probes pass' if has_passed else 'it runs'}, but {obstacle.detail}"
        self.tell(f"{detail}; waiting")
        # Without a probe, nothing says that the program has finished starting.
        is_refusal = obstacle.is_refusal and has_passed
        is_final = self._has_lasted(REFUSAL_SECONDS, "obstacle", is_refusal) and is_refusal
        return Verdict(obstacle.outcome, detail, is_final, _running_log(generation))

    def _conclude(
        self, generation: Generation, untried: ProbeResult | None, has_passed: bool, service: Clearance
    ) -> Verdict:
        if other := {"image", "command"} & differing(self.pod, generation, self.observer.runtime):
            return Verdict(Outcome.UNKNOWN, f"a new pod runs, but with another {min(other)} than this manifest's", True)
        if untried:
            detail = f"the new pod runs, but its {untried.kind} cannot be tried: {untried.detail}"
            return Verdict(Outcome.UNKNOWN, detail, True)
        remark = service.remark and f"; {service.remark}"
        if has_passed:
            outcome = Outcome.HEALTHY if service.is_proven else Outcome.RUNNING
            return Verdict(outcome, f"the new pod has passed its probes for {STEADY_SECONDS:g} s{remark}", True)
        detail = f"the new pod has run for {STEADY_SECONDS:g} s{remark or '; no probe tells if it works'}"
        return Verdict(Outcome.RUNNING, detail, True)

    def _has_lasted(self, seconds: float, *phase: object) -> bool:
        self._last_look = self.observer.clock.monotonic()
        if phase != self._phase:
            self._phase, self._phase_began = phase, self._last_look
        return self._last_look - self._phase_began >= seconds

    def _pause(self) -> None:
        """Leaves the time since the last look out of the present phase."""
        now = self.observer.clock.monotonic()
        self._phase_began += now - self._last_look
        self._last_look = now


def differing(pod: Json, generation: Generation, runtime: Runtime) -> set[str]:
    """Returns the aspects in which what runs is not what `pod` describes."""
    found = set()
    for spec in lasting_containers(pod):
        container = generation.latest(spec["name"])
        found.update(differences(pod, spec, container, runtime) if container else ["set of containers"])
    return found


def _running_log(generation: Generation) -> tuple[str, ...]:
    running = (one for one in generation.containers if one.state is ContainerState.RUNNING)
    return tuple(line for one in running for line in last_lines(one.log_path, SAVED_LINES))
