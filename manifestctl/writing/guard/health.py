"""Judges the new pod's containers over time."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.logs import last_lines
from manifestctl.node.matching import differences
from manifestctl.node.probes import ProbeResult
from manifestctl.node.runtime import Container, Generation
from manifestctl.pod.containers import lasting_containers
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.observer import STEADY_SECONDS, PodObserver, has_completed

SAVED_LINES = 200


class Verdict(NamedTuple):
    """One that is not `final` stands only if time runs out. `stalled`: the kubelet is at fault, not the pod."""

    outcome: Outcome
    detail: str
    final: bool = False
    log: tuple[str, ...] = ()
    hint: str = ""
    stalled: bool = False


class Health:
    """`has_run` and `has_served` say how far the pod got, which decides whether a rollback is safe."""

    def __init__(self, pod: Json, observer: PodObserver, tell: Callable[[str], None]) -> None:
        self.pod, self.observer, self.tell = pod, observer, tell
        self.has_run = self.has_served = False
        self._excused: set[str] = set()
        self._crashes: dict[str, Container] = {}
        self._log: tuple[str, ...] = ()
        self._started_up: set[tuple[tuple[str, ...], str]] = set()
        self._phase: tuple[object, ...] = ()
        self._phase_began = 0.0

    def excuse(self, containers: Iterable[Container]) -> None:
        """These may end without it counting against the pod."""
        self._excused.update(container.id for container in containers)

    def start_over(self) -> None:
        self._phase = ()

    @property
    def is_settling(self) -> bool:
        return self._phase[:1] == ("fine",)

    def judge(self, generation: Generation) -> Verdict | None:
        """None while a container is neither running nor has failed."""
        for container in generation.containers:
            self._note(container)
        if crashed := self._crashed():
            return crashed
        latest = [generation.latest(spec["name"]) for spec in lasting_containers(self.pod)]
        up = [one for one in latest if one and (one.state == "running" or has_completed(self.pod, one))]
        if len(up) == len(latest):
            return self._judge_running(generation, up)
        self.start_over()
        last = next(reversed(self._crashes.values()), None)
        return Verdict(Outcome.FAILED, _ending(last, ""), log=self._log) if last else None

    def _note(self, container: Container) -> None:
        self.has_run |= bool(container.started)
        if container.started and (container.finished or time.time()) - container.started >= STEADY_SECONDS:
            self.has_served = True
        is_crash = container.state == "exited" and not has_completed(self.pod, container)
        if is_crash and container.id not in self._excused and container.id not in self._crashes:
            self._crashes[container.id] = container
            # The log goes with the container, so it is read at once.
            self._log = tuple(last_lines(container.log_path, SAVED_LINES)) or self._log
            self.tell(_ending(container, ""))

    def _crashed(self) -> Verdict | None:
        """One exit is forgiven, unless the kubelet will not try again."""
        names = [container.name for container in self._crashes.values()]
        is_only_try = self.pod["spec"].get("restartPolicy") == "Never"
        for container in reversed(self._crashes.values()):
            if is_only_try or names.count(container.name) > 1:
                return Verdict(Outcome.FAILED, _ending(container, "" if is_only_try else " again"), True, self._log)
        return None

    def _judge_running(self, generation: Generation, containers: list[Container]) -> Verdict:
        if all(container.state == "exited" for container in containers):
            return Verdict(Outcome.RUNNING, "the new pod ran to completion", True)
        ids = tuple(container.id for container in containers)
        results = self._probe(generation, ids)
        if failed := next((result for result in results if result.passed is False), None):
            return self._failing(failed, ids, generation)
        self.tell(f"{'its probes pass' if results else 'it runs, and has no probe'}; watching for {STEADY_SECONDS:g} s")
        if not self._has_lasted("fine", ids, tuple(result.passed for result in results)):
            return Verdict(Outcome.UNKNOWN, "the new pod had only just come up")
        return self._conclusion(generation, results)

    def _probe(self, generation: Generation, ids: tuple[str, ...]) -> list[ProbeResult]:
        """A startup probe that has passed once is done with, as it is for the kubelet."""
        results = []
        for name, result in self.observer.probe(self.pod, generation):
            self.has_served |= bool(result.passed)
            if result.kind == "startupProbe" and (result.passed or (ids, name) in self._started_up):
                self._started_up.add((ids, name))
                result = result._replace(passed=True)
            results.append(result)
        return results

    def _failing(self, result: ProbeResult, ids: tuple[str, ...], generation: Generation) -> Verdict:
        self.tell(f"waiting for its {result.kind}: {result.detail}")
        is_hopeless = self._has_lasted("failing", ids, result.impostor) and bool(result.impostor)
        running = [one for one in generation.containers if one.state == "running"]
        log = tuple(line for one in running for line in last_lines(one.log_path, SAVED_LINES))
        return Verdict(Outcome.FAILED, f"its {result.kind} does not pass: {result.detail}", is_hopeless, log)

    def _conclusion(self, generation: Generation, results: list[ProbeResult]) -> Verdict:
        if other := {"image", "command"} & differing(self.pod, generation, self.observer):
            return Verdict(Outcome.UNKNOWN, f"a new pod runs, but with another {min(other)} than this manifest's", True)
        if unsure := next((result for result in results if result.passed is None), None):
            return Verdict(
                Outcome.UNKNOWN, f"the new pod runs, but its {unsure.kind} cannot be tried: {unsure.detail}", True
            )
        if results:
            return Verdict(Outcome.HEALTHY, f"the new pod has passed its probes for {STEADY_SECONDS:g} s", True)
        return Verdict(
            Outcome.RUNNING, f"the new pod has run for {STEADY_SECONDS:g} s; no probe tells if it works", True
        )

    def _has_lasted(self, *phase: object) -> bool:
        if phase != self._phase:
            self._phase, self._phase_began = phase, time.monotonic()
        return time.monotonic() - self._phase_began >= STEADY_SECONDS


def differing(pod: Json, generation: Generation, observer: PodObserver) -> set[str]:
    """The aspects in which what runs is not what `pod` describes."""
    found = set()
    for spec in lasting_containers(pod):
        container = generation.latest(spec["name"])
        found.update(differences(pod, spec, container, observer.runtime) if container else ["set of containers"])
    return found


def _ending(container: Container, again: str) -> str:
    cause = container.message or ("" if container.reason in ("Error", "Completed") else container.reason)
    return f"the container {container.name} exited{again} with code {container.exit_code}{cause and f': {cause}'}"
