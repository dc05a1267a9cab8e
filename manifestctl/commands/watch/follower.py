"""On a node, follows each predicted start and stop with what the container runtime really did."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence

from manifestctl.commands.watch.account import Account
from manifestctl.findings import Severity
from manifestctl.kubelet.directory import Operation
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.runtime import Container, Runtime, RuntimeUnavailable

# Seconds. A serving API server takes 30 to end, and its successor is tried up to 15 later.
INTERVAL, OVERDUE, GIVE_UP = 0.5, 90.0, 600.0
# A wrong flag ends a program within a second or two, so a new container is followed for this long.
PROBATION = 10.0
# We learn of a change a little after the kubelet does.
SLACK = 0.2
SEVERITIES: dict[str, Severity] = {"exited": "error", "overdue": "error", "unknown": "warning"}


class Expectation:
    """Sandboxes created before `since` are the old generation."""

    def __init__(self, operation: Operation, since: float) -> None:
        self.operation, self.since = operation, since
        self.is_over = self._has_run = False
        self._told: set[str] = set()

    def judge(self, generations: Sequence[tuple[float, Container]], now: float) -> Iterator[tuple[str, str]]:
        name = self.operation.pod.name
        if self.operation.verb == "REMOVE":
            old = [container for created, container in generations if created < self.since]
            self.is_over = not any(container.state == "running" for container in old)
            self._has_run |= not self.is_over or any(container.finished >= self.since for container in old)
            if self.is_over:
                yield "stopped", f"{name} has stopped" if self._has_run else f"no earlier container of {name} runs"
        else:
            yield from self._start([container for created, container in generations if created >= self.since], now)
        if not self.is_over and not self._told and now - self.since > OVERDUE:
            state = "is still running" if self.operation.verb == "REMOVE" else "has not started"
            yield from self.once("overdue", f"{name} {state} after {OVERDUE:g} s; manifestctl doctor may tell why")
        self.is_over |= now - self.since > GIVE_UP

    def _start(self, new: Sequence[Container], now: float) -> Iterator[tuple[str, str]]:
        name = self.operation.pod.name
        if failed := next((each for each in new if each.state == "exited" and each.exit_code), None):
            self.is_over = True
            advice = f"manifestctl logs {name.partition('/')[2]} shows why"
            yield "exited", f"container {failed.name} of {name} exited with code {failed.exit_code}; {advice}"
        elif started := [each for each in new if each.started]:
            yield from self.once("started", f"{name} has started")
            self.is_over = now - started[-1].started > PROBATION

    def once(self, state: str, message: str) -> Iterator[tuple[str, str]]:
        if state not in self._told:
            self._told.add(state)
            yield state, message


class Follower:
    """Asks from a thread of its own, because a runtime in trouble can take long to answer."""

    def __init__(self, kubelet: Kubelet, node_name: str, report: Callable[[Account], None]) -> None:
        self._runtime, self._node_name, self._report = Runtime.of(kubelet), node_name, report
        self._expected: dict[tuple[str, str], Expectation] = {}
        self._lock, self._wanted, self._closed = threading.Lock(), threading.Event(), threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def expect(self, operations: Sequence[Operation], since: float) -> None:
        """`since` is the time of day of their cause."""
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
        with self._runtime:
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
            sandboxes = self._runtime.sandboxes_of(pod.name, self._node_name)
            generations = [(box.created, each) for box in sandboxes for each in self._runtime.containers(box.id)]
            seen = list(expectation.judge(generations, time.time()))
        except RuntimeUnavailable as error:
            seen, expectation.is_over = [("unknown", f"cannot follow {pod.name}: {error}")], True
        with self._lock:
            # A pod that was stopped while we asked has not failed, whatever its exit code.
            is_current = self._expected.get((pod.name, expectation.operation.verb)) is expectation
        for state, message in seen if is_current else ():
            severity, details = SEVERITIES.get(state, "note"), {"pod": pod.name, "state": state}
            self._report(Account("observed", message, pod.file, least_severity=severity, details=details))
