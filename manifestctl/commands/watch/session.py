"""Watches the directory for the lifetime of one kubelet: events, polls and rescans, each at its time."""

import time
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from manifestctl.checking.file import CheckSettings
from manifestctl.commands.watch.host_file_watch import HostFileWatch, host_file_report
from manifestctl.commands.watch.manifest_files import ManifestFiles
from manifestctl.commands.watch.notifier import OVERDUE, FileEvent, Notifier, Poller, identity_of
from manifestctl.commands.watch.report import WatchReport
from manifestctl.commands.watch.rescans import NEVER, RescanSchedule
from manifestctl.commands.watch.review import ChangeReview
from manifestctl.commands.watch.saves import USUAL_WAIT, EventBatch, subject_of
from manifestctl.commands.watch.tracker import Tracker, overview
from manifestctl.errors import describe
from manifestctl.kubelet.directory import Operation, WatchState
from manifestctl.node.discovery.inotify import is_watching
from manifestctl.node.discovery.site import Site
from manifestctl.store.state import Store

if TYPE_CHECKING:
    from manifestctl.commands.watch.runtime_check import RuntimeCheck

# Seconds for which the kubelet may still lack its watch on a new directory. It tries each second; we are late too.
ATTACH = 0.75
DEAD_WATCH = "was moved or deleted: until the kubelet restarts, it notices changes only at its rescans"

Timer = tuple[float, Callable[[float], Iterator[WatchReport]]]


class WatchSession:
    """Turns events and timers into reports. Times are those of `time.monotonic`."""

    def __init__(self, site: Site, policy: CheckSettings, store: Store, inbox: "SimpleQueue[Any]") -> None:
        self.site, self.files = site, ManifestFiles(site.directory, policy)
        self._runtime_check = _runtime_check(site, inbox) if site.is_live else None
        self._notifier, self._poller = Notifier(self.files, inbox, report_opens=site.is_live), Poller(self.files)
        self._batch, self._appeared, self._trouble = EventBatch(self.files), -NEVER, ""
        self._identity = self._watched = identity_of(self.files.path)
        if self._identity:
            self._attach()
        self.files.refresh()
        self._host_files = HostFileWatch()
        self._host_files.follow(self.files.versions)
        self.tracker = Tracker(self.files, ChangeReview(site, policy, store))
        self._schedule = RescanSchedule(site.rescan_seconds, site.is_live)
        if site.kubelet and site.is_live and is_watching(site.kubelet) is False:
            self.tracker.state.watch_state, self._trouble = WatchState.DEAD, f"the directory {DEAD_WATCH}"

    def close(self) -> None:
        self._notifier.detach()
        if self._runtime_check:
            self._runtime_check.close()

    def opening(self, change: str, lead: str = "") -> WatchReport:
        report = self.tracker.directory_report(change, "")
        summary = overview(self.site, self.files, self.tracker.details.reports)
        message = "; ".join(filter(None, (lead, summary, self._trouble)))
        return report._replace(message=message, least_severity="warning" if self._trouble else "note")

    def catch_up(self) -> Iterator[WatchReport]:
        """Reports at once all that is still waiting for a timer."""
        now = time.monotonic()
        yield from self._flush(now)
        yield from self._poll(now)
        yield from self._poll(now + OVERDUE + 1)
        for _ in range(2):
            yield from self._poll_host_files(now)
        yield from self._announce_rescan(now)

    def next_timer(self, may_poll: bool = True) -> Timer:
        """Returns the next timer. A poll sees the present, so it must not run while past events are waiting."""
        if events := self._batch.events:
            is_slow = self._batch.is_unfinished and not self._batch.is_announced
            return (events[0].time + USUAL_WAIT, self._announce_save) if is_slow else (self._batch.due, self._flush)
        timers = [
            (self._poller.due if may_poll else NEVER, self._poll),
            (self._host_files.due if may_poll else NEVER, self._poll_host_files),
            (self._schedule.announcement_due(self._poller.is_busy), self._announce_rescan),
            (self._schedule.rescan_due, self._rescan),
        ]
        return min(timers, key=lambda timer: timer[0])

    def take(self, event: FileEvent) -> Iterator[WatchReport]:
        if event.kind == "opened":
            if not self._batch.events and self._schedule.shows_rescan(event.name, event.time, self.files.plain_names()):
                yield from self._rescan(event.time)
        elif event.kind == "detached":
            yield from self._flush(event.time)
            yield from self._detached(event.time)
        elif event.kind == "lost":
            yield from self._flush(event.time)
            yield from self._lost()
        elif self.tracker.state.watch_state == WatchState.ON:
            self._batch.add(event)

    def _announce_save(self, _now: float) -> Iterator[WatchReport]:
        self._batch.is_announced = True
        yield self.tracker.plain_report("writing", f"{subject_of(self._batch.events)} is being written")

    def _flush(self, _now: float) -> Iterator[WatchReport]:
        batch, self._batch = self._batch, EventBatch(self.files)
        for events in batch.saves():
            first, last = events[0].time, events[-1].time
            if any(not event.name.startswith(".") for event in events):
                self._changed(first, last)
            for report in self.tracker.on_save(events):
                self._follow(report.operations, first)
                yield report
        self._host_files.follow(self.files.versions)

    def _changed(self, first: float, last: float) -> None:
        if not self._schedule.changed(first, last) or first - self._appeared < ATTACH:
            self.tracker.mark_uncertain()

    def _announce_rescan(self, now: float) -> Iterator[WatchReport]:
        if self._schedule.has_unannounced_change:
            reports = list(self.tracker.forecast(self._schedule.within(now)))
            self._schedule.announced(now, any(report.operations for report in reports))
            yield from reports

    def _rescan(self, now: float) -> Iterator[WatchReport]:
        yield from self._announce_rescan(now)
        self._follow(self.tracker.rescan(), self._schedule.rescanned(now))

    def _follow(self, operations: Sequence[Operation], since: float) -> None:
        if self._runtime_check:
            self._runtime_check.expect(operations, time.time() - (time.monotonic() - since))

    def _poll(self, now: float) -> Iterator[WatchReport]:
        identity = identity_of(self.files.path)
        has_moved, self._identity = identity != self._identity, identity
        silent, missed = self._poller.poll(
            now, self.tracker.state.watch_state == WatchState.ON and identity == self._watched
        )
        if has_moved:
            yield self._moved(now)
        if silent or missed:
            self._changed(now, now)
        for name, file in silent.items():
            yield from self.tracker.on_silent_change(name, file)
        if missed:
            yield from self.tracker.on_lost_events(missed)

    def _poll_host_files(self, now: float) -> Iterator[WatchReport]:
        self._host_files.follow(self.files.versions)
        for change in list(self._host_files.poll(now)):
            report = host_file_report(change, self.files, self.tracker.details)
            # A changed config may name other files.
            self._host_files.follow(self.files.versions)
            yield report._replace(pods=self.tracker.pods())

    def _moved(self, now: float) -> WatchReport:
        self._changed(now, now)
        if self._identity is None:
            message = "is gone"
        elif self.tracker.state.watch_state != WatchState.WAITING:
            is_link = self._identity.path != self.files.path
            message = f"now leads to {self._identity.path}" if is_link else "has been put back or replaced"
        else:
            message = "has appeared; the kubelet watches it within a second, but reads it only at a rescan"
            self.files.refresh()
            self.tracker.state.watch_state, self._watched, self._appeared = WatchState.ON, self._identity, now
            self._attach()
        report = self.tracker.plain_report("directory", f"{self.files.path} {message}")
        return self.tracker.set_cause(report._replace(findings=self.tracker.details.findings([])))

    def _detached(self, now: float) -> Iterator[WatchReport]:
        if self.tracker.state.watch_state == WatchState.ON:
            self.tracker.state.watch_state, self._poller.due = WatchState.DEAD, now
            self._notifier.detach()
            yield self.tracker.plain_report("directory", f"{self.files.path} {DEAD_WATCH}")._replace(
                least_severity="warning"
            )

    def _lost(self) -> Iterator[WatchReport]:
        if self._notifier.is_attached and identity_of(self.files.path) == self._watched:
            # watchdog's own queues have no bound, and only a new watch empties them.
            self._attach()
        self._notifier.is_dropping = False
        now = time.monotonic()
        self._changed(now, now)
        yield from self.tracker.on_lost_events(self.files.changed())

    def _attach(self) -> None:
        try:
            self._notifier.attach()
        except OSError as error:
            self._trouble = f"cannot get file events ({describe(error)}), so changes are found late and by polling"


def _runtime_check(site: Site, inbox: "SimpleQueue[Any]") -> "RuntimeCheck | None":
    from manifestctl.commands.watch.runtime_check import RuntimeCheck

    return RuntimeCheck(site.kubelet, site.node_name, inbox.put) if site.kubelet else None
