"""Watches the directory for the lifetime of one kubelet: events, polls and rescans, each at its time."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from manifestctl.errors import describe
from manifestctl.kubelet.directory import Operation
from manifestctl.node.watches import is_watching
from manifestctl.workflows.check import Policy
from manifestctl.workflows.site import Site
from manifestctl.workflows.watch import wording
from manifestctl.workflows.watch.account import Account
from manifestctl.workflows.watch.burst import PROMPT, Burst
from manifestctl.workflows.watch.files import Files
from manifestctl.workflows.watch.habits import subject_of
from manifestctl.workflows.watch.notifier import Event, Notifier
from manifestctl.workflows.watch.poller import OVERDUE, Poller, place_of
from manifestctl.workflows.watch.rescans import TOLERANCE, RescanClock
from manifestctl.workflows.watch.tracker import Tracker

if TYPE_CHECKING:
    from manifestctl.workflows.watch.follower import Follower

# Seconds. The next rescan is announced once the directory has been still for SETTLE, and after RESTLESS at the latest.
SETTLE, RESTLESS = 0.35, 3.0
# The kubelet looks for a missing directory this often.
ATTACH = 1.0
NEVER = math.inf
DEAD_WATCH = "was moved or deleted: until the kubelet restarts, it notices changes only at its rescans"

Timer = tuple[float, Callable[[float], Iterator[Account]]]


class Session:
    """Times are those of `time.monotonic`."""

    def __init__(self, site: Site, policy: Policy, inbox: "SimpleQueue[Any]") -> None:
        self.site, self.files = site, Files(site.directory, policy)
        self._clock = RescanClock(site.rescan_seconds) if site.is_live else None
        self._follower = _follower(site, inbox) if self._clock else None
        self._notifier, self._poller = Notifier(self.files, inbox, report_opens=bool(self._clock)), Poller(self.files)
        self._burst = Burst(self.files)
        self._first_change = self._last_change = self._rescan_due = self._announced_at = NEVER
        self._appeared = -NEVER
        self._trouble = ""
        self._place = self._watched = place_of(self.files.path)
        self.files.stale()
        if self._place:
            self._attach()
        self.files.refresh()
        self.tracker = Tracker(self.files)
        if site.kubelet and site.is_live and is_watching(site.kubelet) is False:
            self.tracker.state.hearing, self._trouble = "dead", f"the directory {DEAD_WATCH}"
        self._own_reads_until = time.monotonic() + SETTLE

    def close(self) -> None:
        self._notifier.detach()
        if self._follower:
            self._follower.close()

    def opening(self, change: str, lead: str = "") -> Account:
        account = self.tracker.survey(change, "")
        standing = wording.standing(self.site, self.files, self.tracker.news.reports)
        message = "; ".join(filter(None, (lead, standing, self._trouble)))
        return account._replace(message=message, least_severity="warning" if self._trouble else "note")

    def catch_up(self) -> Iterator[Account]:
        """Tells at once all that is still waiting for its time."""
        now = time.monotonic()
        yield from self._flush(now)
        yield from self._poll(now)
        yield from self._poll(now + OVERDUE + 1)
        if self._first_change < NEVER:
            yield from self._settle(now)

    def next_timer(self, may_poll: bool = True) -> Timer:
        """A poll sees the present, so it must not run while events from the past are waiting."""
        if events := self._burst.events:
            is_slow = self._burst.is_unfinished and not self._burst.is_announced
            return (events[0].time + PROMPT, self._announce_save) if is_slow else (self._burst.due, self._flush)
        settled = self._first_change + RESTLESS
        if not self._poller.is_busy:
            settled = min(settled, self._last_change + SETTLE)
        polled = self._poller.due if may_poll else NEVER
        timers = [(polled, self._poll), (settled, self._settle), (self._rescan_due, self._rescan)]
        return min(timers, key=lambda timer: timer[0])

    def take(self, event: Event) -> Iterator[Account]:
        if event.kind == "opened":
            yield from self._opened(event)
        elif event.kind == "detached":
            yield from self._flush(event.time)
            yield from self._detached(event.time)
        elif event.kind == "lost":
            yield from self._flush(event.time)
            yield from self._lost()
        elif self.tracker.state.hearing == "on":
            self._burst.add(event)

    def _announce_save(self, _now: float) -> Iterator[Account]:
        self._burst.is_announced = True
        yield self.tracker.say("writing", f"{subject_of(self._burst.events)} is being written")

    def _flush(self, _now: float) -> Iterator[Account]:
        burst, self._burst = self._burst, Burst(self.files)
        for events in burst.saves():
            first, last = events[0].time, events[-1].time
            if any(not event.name.startswith(".") for event in events):
                self._changed(first, last)
            for account in self.tracker.heard(events):
                self._follow(account.operations, first)
                yield account

    def _changed(self, first: float, last: float) -> None:
        """Notes a change, and whether it is unknown in which state that finds the kubelet."""
        clock = self._clock
        if first - self._appeared < ATTACH:
            self.tracker.doubt()
        if clock and clock.is_racing(first):
            self.tracker.doubt()
        if clock and not clock.is_known and 0 < first - self._announced_at < clock.period:
            self.tracker.doubt()
        self._first_change, self._last_change = min(self._first_change, first), last
        self._own_reads_until = time.monotonic() + TOLERANCE
        if clock and (self._rescan_due == NEVER or not clock.is_known):
            self._rescan_due = clock.next_after(last) + TOLERANCE

    def _settle(self, now: float) -> Iterator[Account]:
        self._first_change = self._last_change = NEVER
        for account in self.tracker.forecast(self._within(now)):
            self._announced_at = now if account.operations else NEVER
            yield account
        if not self._clock:
            self.tracker.rescan()

    def _rescan(self, now: float) -> Iterator[Account]:
        """`now` is the time of the rescan, or a little later."""
        if self._first_change < NEVER:
            yield from self._settle(now)
        is_timed = self._clock and self._clock.is_known
        self._follow(self.tracker.rescan(), now - TOLERANCE if is_timed else min(self._announced_at, now))
        self._rescan_due = NEVER

    def _opened(self, event: Event) -> Iterator[Account]:
        if self._clock and not self._burst.events and event.time > self._own_reads_until:
            is_rescan = self._clock.opened(event.name, event.time, self.files.plain_names())
            if is_rescan and self._rescan_due < NEVER:
                yield from self._rescan(event.time)

    def _within(self, now: float) -> str:
        if self._clock and self._clock.is_known and self._rescan_due < NEVER:
            return f"within {max(math.ceil(self._rescan_due - TOLERANCE - now), 1)} s"
        return f"within {self.site.rescan_seconds:g} s"

    def _follow(self, operations: Sequence[Operation], since: float) -> None:
        if self._follower:
            self._follower.expect(operations, time.time() - (time.monotonic() - since))

    def _poll(self, now: float) -> Iterator[Account]:
        place = place_of(self.files.path)
        has_moved, self._place = place != self._place, place
        unheard, missed = self._poller.poll(now, self.tracker.state.hearing == "on" and place == self._watched)
        if has_moved:
            yield self._moved(now)
        if unheard or missed:
            self._changed(now, now)
        for name, sight in unheard.items():
            yield from self.tracker.unheard(name, sight)
        if missed:
            yield from self.tracker.missed(missed)

    def _moved(self, now: float) -> Account:
        self._changed(now, now)
        if self._place is None:
            message = "is gone"
        elif self.tracker.state.hearing != "waiting":
            is_link = self._place.path != self.files.path
            message = f"now leads to {self._place.path}" if is_link else "has been put back or replaced"
        else:
            message = "has appeared; the kubelet watches it within a second, but reads it only at a rescan"
            self.files.refresh()
            self.tracker.state.hearing, self._watched, self._appeared = "on", self._place, now - ATTACH / 4
            self._attach()
        account = self.tracker.say("directory", f"{self.files.path} {message}")
        return self.tracker.blame(account._replace(findings=self.tracker.news.findings([])))

    def _detached(self, now: float) -> Iterator[Account]:
        if self.tracker.state.hearing == "on":
            self.tracker.state.hearing, self._poller.due = "dead", now
            self._notifier.detach()
            yield self.tracker.say("directory", f"{self.files.path} {DEAD_WATCH}")._replace(least_severity="warning")

    def _lost(self) -> Iterator[Account]:
        self._notifier.is_dropping = False
        now = time.monotonic()
        self._changed(now, now)
        yield from self.tracker.missed(self.files.changed())

    def _attach(self) -> None:
        try:
            self._notifier.attach()
        except OSError as error:
            self._trouble = f"cannot get file events ({describe(error)}), so changes are found late and by polling"


def _follower(site: Site, inbox: "SimpleQueue[Any]") -> "Follower | None":
    from manifestctl.workflows.watch.follower import Follower

    return Follower(site.kubelet, site.node_name, inbox.put) if site.kubelet else None
