"""Counts the crashes of a new pod, and keeps the log of the last one."""

from collections.abc import Callable, Iterable

from manifestctl.findings import Json
from manifestctl.node.cri import Container
from manifestctl.node.health.judge import PodObservation, restart_policy
from manifestctl.node.logs.container import last_lines
from manifestctl.node.logs.fatal_line import SEARCHED_LINES, fatal_entry
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.guard.verdict import SAVED_LINES, Verdict


class CrashHistory:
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
            detail, cause = _describe(container, seen, " again" * is_repeat), tuple(fatal_entry(lines))
            self._verdict = Verdict(Outcome.FAILED, detail, is_final, tuple(lines[-SAVED_LINES:]), cause=cause)
            self.tell(_describe(container, seen, ""))

    def verdict(self) -> Verdict | None:
        return self._verdict


def _describe(container: Container, seen: PodObservation, again: str) -> str:
    if container.id in seen.failed_hooks:
        return f"the postStart hook of {container.name} failed{again}: {seen.failed_hooks[container.id][:500]}"
    text = f"the container {container.name} exited{again} with code {container.exit_code}"
    reason = "" if container.reason in ("Error", "Completed") else container.reason
    cause = container.message or reason or seen.fatal_lines.get(container.id)
    return f"{text}: {cause}" if cause else text
