"""On a node, follows each predicted start and stop with what the container runtime really did."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence

from manifestctl.commands.watch.report import WatchReport
from manifestctl.enums import StrEnum
from manifestctl.findings import Severity
from manifestctl.kubelet.directory import Operation
from manifestctl.node.cri import PodInstance, RuntimeUnavailable
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.health.judge import STEADY_SECONDS, PodObservation, pod_health
from manifestctl.node.node import Node

# Seconds. A serving API server takes 30 to end, and its successor is tried up to 15 later.
INTERVAL, OVERDUE, GIVE_UP = 0.5, 90.0, 600.0
# We learn of a change a little after the kubelet does.
SLACK = 0.2


class PodEvent(StrEnum):
    STARTED = "started"
    STOPPED = "stopped"
    EXITED = "exited"
    OVERDUE = "overdue"
    UNKNOWN = "unknown"

    @property
    def severity(self) -> Severity:
        match self:
            case PodEvent.STARTED | PodEvent.STOPPED:
                return "note"
            case PodEvent.UNKNOWN:
                return "warning"
            case PodEvent.EXITED | PodEvent.OVERDUE:
                return "error"


class Expectation:
    """Waits for one start or stop. Sandboxes that were created before `since` belong to the old pod."""

    def __init__(self, operation: Operation, since: float) -> None:
        self.operation, self.since = operation, since
        self.is_over = self._has_run = False
        self._told: set[PodEvent] = set()

    def judge(self, instances: Sequence[PodInstance], now: float) -> Iterator[tuple[PodEvent, str]]:
        name = self.operation.pod.name
        if self.operation.verb == "REMOVE":
            yield from self._stop([one for one in instances if one.sandbox.created < self.since])
        elif new := [one for one in instances if one.sandbox.created >= self.since]:
            yield from self._start(new[-1], now)
        if not self.is_over and not self._told and now - self.since > OVERDUE:
            state = "is still running" if self.operation.verb == "REMOVE" else "has not started"
            message = f"{name} {state} after {OVERDUE:g} s; manifestctl doctor may tell why"
            yield from self._once(PodEvent.OVERDUE, message)
        self.is_over |= now - self.since > GIVE_UP

    def _stop(self, old: Sequence[PodInstance]) -> Iterator[tuple[PodEvent, str]]:
        name = self.operation.pod.name
        self.is_over = not any(one.is_running for one in old)
        has_just_ended = any(container.finished >= self.since for one in old for container in one.containers)
        self._has_run |= not self.is_over or has_just_ended
        if self.is_over:
            yield PodEvent.STOPPED, f"{name} has stopped" if self._has_run else f"no earlier container of {name} runs"

    def _start(self, new: PodInstance, now: float) -> Iterator[tuple[PodEvent, str]]:
        name = self.operation.pod.name
        if crashes := pod_health(dict(self.operation.pod.decoded), PodObservation(new, now)).crashes:
            self.is_over = True
            exited = f"container {crashes[0].name} of {name} exited with code {crashes[0].exit_code}"
            yield PodEvent.EXITED, f"{exited}; manifestctl logs {name.partition('/')[2]} shows why"
        elif started := [container.started for container in new.containers if container.started]:
            yield from self._once(PodEvent.STARTED, f"{name} has started")
            self.is_over = now - started[-1] > STEADY_SECONDS

    def _once(self, event: PodEvent, message: str) -> Iterator[tuple[PodEvent, str]]:
        if event not in self._told:
            self._told.add(event)
            yield event, message


class RuntimeCheck:
    """Asks the runtime from a thread of its own, because one in trouble can take long to answer."""

    def __init__(self, kubelet: Kubelet, node_name: str, report: Callable[[WatchReport], None]) -> None:
        self._node, self._report = Node(kubelet._replace(node_name=node_name)), report
        self._expected: dict[tuple[str, str], Expectation] = {}
        self._lock, self._wanted, self._closed = threading.Lock(), threading.Event(), threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def expect(self, operations: Sequence[Operation], since: float) -> None:
        """Starts to follow these operations. `since` is the time of day of their cause."""
        with self._lock:
            for operation in operations:
                name = operation.pod.name
                if operation.verb == "REMOVE":
                    self._expected.pop((name, "ADD"), None)
                if operation.verb != "UPDATE" and operation.pod.runs:
                    self._expected[name, operation.verb] = Expectation(operation, since - SLACK)
                    self._wanted.set()

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()

    def _run(self) -> None:
        while self._wanted.wait() and not self._closed.wait(INTERVAL):
            with self._lock:
                self._expected = {key: each for key, each in self._expected.items() if not each.is_over}
                expectations = list(self._expected.values())
                if not expectations and not self._closed.is_set():
                    self._wanted.clear()
            for expectation in expectations:
                self._check(expectation)

    def _check(self, expectation: Expectation) -> None:
        pod = expectation.operation.pod
        try:
            seen = list(expectation.judge(self._node.instances(pod.name), time.time()))
        except RuntimeUnavailable as error:
            seen, expectation.is_over = [(PodEvent.UNKNOWN, f"cannot follow {pod.name}: {error}")], True
        with self._lock:
            # A pod that was stopped while we asked has not failed, whatever its exit code.
            is_current = self._expected.get((pod.name, expectation.operation.verb)) is expectation
        for event, message in seen if is_current else ():
            details = {"pod": pod.name, "state": event}
            self._report(WatchReport("observed", message, pod.file, least_severity=event.severity, details=details))
