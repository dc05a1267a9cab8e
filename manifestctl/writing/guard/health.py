"""Follows the new pod's health over time, until it has failed or has been steady for long enough."""

from collections.abc import Callable, Iterable

from manifestctl.findings import Json
from manifestctl.node.cri import Container, ContainerState, PodInstance, Runtime
from manifestctl.node.health.judge import (
    STEADY_SECONDS,
    ContainerHealth,
    HealthState,
    PodHealth,
    PodObservation,
    describe_crash,
    pod_health,
    restart_policy,
    unseen_hook,
)
from manifestctl.node.health.matching import differences
from manifestctl.node.health.observe import observe_pod
from manifestctl.node.logs.container import last_lines
from manifestctl.node.logs.fatal_line import SEARCHED_LINES, fatal_entry
from manifestctl.node.probes.run import ProbeResult
from manifestctl.pod.containers import lasting_containers
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.model import Method, Verdict
from manifestctl.writing.observer import SAVED_LINES, PodObserver, running_log
from manifestctl.writing.safeguards.base import Clearance, Obstacle

# How long a server that passes its probes may turn a kubeconfig away before that is final.
REFUSAL_SECONDS = 15.0
# However lenient a manifest is, a probe that has failed for this long has failed.
LONGEST_LAPSE_SECONDS = 120


class HealthTracker:
    """Judges the new pod at each look. `has_run` and `has_served` say how far it got, for the safety of a rollback."""

    def __init__(
        self,
        pod: Json,
        observer: PodObserver,
        tell: Callable[[str], None],
        check_activity: Callable[[PodInstance], Obstacle | Clearance],
    ) -> None:
        self.pod, self.observer, self.tell, self.check_activity = pod, observer, tell, check_activity
        self.has_run = self.has_served = False
        self.crashes, self._probes = CrashHistory(pod, tell), ProbeHistory(pod)
        self._phase: tuple[object, ...] = ()
        self._phase_began = self._last_look = 0.0

    def start_over(self) -> None:
        self._phase = ()

    @property
    def is_settling(self) -> bool:
        return self._phase[:1] == ("up",)

    def judge(self, instance: PodInstance) -> Verdict | None:
        """Returns None while a container has neither started nor failed."""
        seen = observe_pod(self.pod, instance, self.observer.node, self._probes.started_up)
        self._note_progress(seen)
        self.crashes.add(pod_health(self.pod, seen).crashes, seen)
        if (verdict := self.crashes.verdict()) and verdict.final:
            return verdict
        # Earlier attempts were counted above, and the latest ones have to prove themselves in any case.
        latest = list({container.name: container for container in instance.containers}.values())
        health = pod_health(self.pod, seen._replace(instance=instance._replace(containers=latest)))
        probe = health.worst.probe
        match health.state:
            case HealthState.COMPLETED:
                return Verdict(Outcome.RUNNING, "the new pod ran to completion", True)
            case HealthState.HEALTHY | HealthState.RUNNING:
                return self._judge_up(health, instance)
            case HealthState.UNKNOWN:
                return self._judge_up(health, instance) if probe else self._judge_down(seen)
            case HealthState.STARTING | HealthState.UNHEALTHY:
                return self._judge_failing(health.worst, probe, seen) if probe else self._judge_down(seen)
            case HealthState.CRASHING | HealthState.PENDING:
                return self._judge_down(seen)

    def _note_progress(self, seen: PodObservation) -> None:
        self._probes.add(seen)
        self.has_served |= self._probes.has_any_passed
        for container in seen.instance.containers:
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
        running = [one.id for one in seen.instance.containers if one.state is ContainerState.RUNNING]
        is_hopeless = self._has_lasted(STEADY_SECONDS, "failing", running, probe.impostor) and bool(probe.impostor)
        if worst.is_premature:
            detail = f"its {probe.kind} does not pass yet, and its initialDelaySeconds are not over"
            return Verdict(Outcome.UNKNOWN, detail, hint="manifestctl status shows how it goes on")
        detail = f"its {probe.kind} does not pass: {probe.detail}"
        return Verdict(Outcome.FAILED, detail, is_hopeless, running_log(seen.instance))

    def _judge_up(self, health: PodHealth, instance: PodInstance) -> Verdict:
        ids = [one.latest.id for one in health.containers if one.latest]
        untried = health.worst.probe
        has_passed = any(one.state is HealthState.HEALTHY for one in health.containers)
        has_passed |= not self._probes.started_up.isdisjoint(ids)
        clearance = self.check_activity(instance)
        if isinstance(clearance, Obstacle):
            return self._judge_obstacle(clearance, has_passed, instance)
        if self._has_run_long(health) and has_passed and not untried:
            seen = f"the new pod has run for {STEADY_SECONDS:g} s, and passes its probes"
            return self._conclude(instance, None, seen, clearance)
        if untried:
            self.tell(f"it runs, but its {untried.kind} cannot be tried; watching for {STEADY_SECONDS:g} s")
        elif has_passed:
            self.tell(f"its probes pass; watching for {STEADY_SECONDS:g} s")
        else:
            self.tell(f"it runs, and has no probe; watching for {STEADY_SECONDS:g} s")
        if not self._has_lasted(STEADY_SECONDS, "up", ids, bool(untried), clearance.has_lease):
            return Verdict(Outcome.UNKNOWN, "the new pod had only just come up")
        passed = f"the new pod has passed its probes for {STEADY_SECONDS:g} s" if has_passed else None
        return self._conclude(instance, untried, passed, clearance)

    def _has_run_long(self, health: PodHealth) -> bool:
        """Pods that were recreated together, from the same files, need not each be watched for as long."""
        started = max((one.latest.started for one in health.containers if one.latest), default=float("inf"))
        return self.observer.change.method is Method.RECREATE and self.observer.clock.time() - started >= STEADY_SECONDS

    def _judge_obstacle(self, obstacle: Obstacle, has_passed: bool, instance: PodInstance) -> Verdict:
        detail = f"{'its probes pass' if has_passed else 'it runs'}, but {obstacle.detail}"
        self.tell(f"{detail}; waiting")
        # Without a probe, nothing says that the program has finished starting.
        is_refusal = obstacle.is_refusal and has_passed
        is_final = self._has_lasted(REFUSAL_SECONDS, "obstacle", is_refusal) and is_refusal
        return Verdict(obstacle.outcome, detail, is_final, running_log(instance))

    def _conclude(
        self, instance: PodInstance, untried: ProbeResult | None, passed: str | None, clearance: Clearance
    ) -> Verdict:
        if other := {"image", "command"} & differing(self.pod, instance, self.observer.node.runtime):
            return Verdict(Outcome.UNKNOWN, f"a new pod runs, but with another {min(other)} than this manifest's", True)
        if untried:
            detail = f"the new pod runs, but its {untried.kind} cannot be tried: {untried.detail}"
            return Verdict(Outcome.UNKNOWN, detail, True)
        remark = "".join(
            f"; {text}" for text in (clearance.remark, *map(unseen_hook, lasting_containers(self.pod))) if text
        )
        if passed:
            outcome = Outcome.HEALTHY if clearance.is_proven else Outcome.RUNNING
            return Verdict(outcome, passed + remark, True)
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


def differing(pod: Json, instance: PodInstance, runtime: Runtime) -> set[str]:
    """Returns the aspects in which what runs is not what `pod` describes."""
    found = set()
    for spec in lasting_containers(pod):
        container = instance.latest(spec["name"])
        found.update(differences(pod, spec, container, runtime) if container else ["set of containers"])
    return found


class CrashHistory:
    """Counts the crashes of a new pod, and keeps the log of the last one."""

    def __init__(self, pod: Json, tell: Callable[[str], None]) -> None:
        self.pod, self.tell = pod, tell
        self._counted: set[str] = set()
        self._names: set[str] = set()
        self._verdict: Verdict | None = None

    def excuse(self, containers: Iterable[Container]) -> None:
        """Lets these containers end without it counting against the pod."""
        self._counted.update(container.id for container in containers)

    def add(self, crashes: Iterable[Container], seen: PodObservation) -> None:
        """Forgives one crash of a container, unless the kubelet will not try again."""
        for container in crashes:
            if container.id in self._counted or (self._verdict and self._verdict.final):
                continue
            is_repeat = container.name in self._names
            self._counted.add(container.id)
            self._names.add(container.name)
            # The log goes with the container, so it is read at once.
            lines = last_lines(container.log_path, SEARCHED_LINES) or (self._verdict.log if self._verdict else ())
            is_final = is_repeat or restart_policy(self.pod, container.name) == "Never"
            detail, cause = describe_crash(container, seen, " again" * is_repeat), tuple(fatal_entry(lines))
            # A stack trace can be longer than all that is saved.
            last = tuple(lines[-SAVED_LINES:])
            saved = last if {*cause} <= {*last} else (*cause, *last)
            self._verdict = Verdict(Outcome.FAILED, detail, is_final, saved, cause=cause)
            self.tell(describe_crash(container, seen))

    def verdict(self) -> Verdict | None:
        return self._verdict


class ProbeHistory:
    """Remembers each probe's results, so that a failure counts only when it would for the kubelet.

    `started_up` has the ids of the containers whose startup probe has passed.
    """

    def __init__(self, pod: Json) -> None:
        self.pod = pod
        self.started_up: set[str] = set()
        self.has_any_passed = False
        self.is_lapse = False
        self._passed_at: dict[tuple[str, str], float] = {}

    def add(self, seen: PodObservation) -> None:
        """Sets `is_lapse` if probes fail, but each has passed too recently to have reached its failureThreshold."""
        lapses = []
        for spec in lasting_containers(self.pod):
            if (container := seen.instance.latest(spec["name"])) is None:
                continue
            for result in seen.probes.get(container.id, ()):
                key = container.id, result.kind
                if result.passed:
                    self._passed_at[key], self.has_any_passed = seen.time, True
                    if result.kind == "startupProbe":
                        self.started_up.add(container.id)
                elif result.passed is False:
                    failing_for = seen.time - self._passed_at.get(key, float("-inf"))
                    lapses.append(failing_for <= _tolerated_seconds(spec[result.kind]))
        self.is_lapse = bool(lapses) and all(lapses)


def _tolerated_seconds(probe: Json) -> float:
    """The kubelet tries once in each period, so a shorter lapse cannot fail it often enough."""
    return float(min((probe["failureThreshold"] - 1) * probe["periodSeconds"], LONGEST_LAPSE_SECONDS))
