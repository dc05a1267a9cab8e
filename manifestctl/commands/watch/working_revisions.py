"""Marks a recorded revision once its pod is seen to work, so that `rollback` can go back to it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from manifestctl.checking.directory import check_site
from manifestctl.errors import ManifestctlError
from manifestctl.findings import fails
from manifestctl.node.discovery.site import Site
from manifestctl.status.overview import overview_of
from manifestctl.store.lock import locked_for_history
from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import GOOD, History, Revision
from manifestctl.store.state import Store
from manifestctl.writing.recording import mark_files_working, outcome_seen

# Seconds between two looks at the pods, and after which a revision is left without an outcome.
INTERVAL, GIVE_UP = 10.0, 600.0


@dataclass
class UnprovenRevision:
    """`containers` are those that worked at the last look."""

    revision: Revision
    deadline: float
    containers: tuple[str, ...] = ()


class WorkingRevisions:
    """It never marks a failure: as a service it may have no network, and then no probe passes."""

    def __init__(self, store: Store) -> None:
        self._store, self._next_look = store, 0.0
        self._unproven: dict[str, UnprovenRevision] = {}

    def expect(self, name: str, revision: Revision) -> None:
        self._unproven[name] = UnprovenRevision(revision, time.monotonic() + GIVE_UP)

    @property
    def is_due(self) -> bool:
        return bool(self._unproven) and time.monotonic() >= self._next_look

    def look(self, site: Site, is_recorded: Callable[[str], bool]) -> None:
        """`is_recorded` tells whether a manifest and its files are still as they were last recorded."""
        with suppress(ManifestctlError, OSError):
            self._mark(site, is_recorded)
        now = time.monotonic()
        self._next_look = now + INTERVAL
        self._unproven = {name: one for name, one in self._unproven.items() if one.deadline > now}

    def _mark(self, site: Site, is_recorded: Callable[[str], bool]) -> None:
        reports = check_site(site)
        # A pod goes on working after a reload that fails, so its health alone does not prove its files.
        faulty = {report.name for report in reports if fails(report.findings)}
        for pod in overview_of(site, reports).pods:
            if not pod.file or not (unproven := self._unproven.get(pod.file)):
                continue
            outcome, detail = outcome_seen(pod)
            earlier, unproven.containers = unproven.containers, ()
            if outcome and outcome in GOOD and pod.file not in faulty and is_recorded(pod.file):
                unproven.containers = tuple(one.latest.id for one in pod.containers if one.latest)
                if earlier == unproven.containers:
                    self._close(pod.file, outcome, detail)

    def _close(self, name: str, outcome: Outcome, detail: str) -> None:
        with locked_for_history(self._store, "watch"):
            history, revision = History(self._store, name), self._unproven.pop(name).revision
            if history.latest() == revision:
                mark_files_working(self._store, history.close(revision, outcome, detail))
