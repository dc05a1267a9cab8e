"""Decides when to announce the next rescan, and when to take it as done."""

import math
import time
from collections.abc import Collection

from manifestctl.commands.watch.rescan_clock import TOLERANCE, RescanClock

# Seconds. The next rescan is announced once the directory has been still for SETTLE, or after LONGEST_DELAY.
SETTLE, LONGEST_DELAY = 0.35, 3.0
NEVER = math.inf


class RescanSchedule:
    """Holds those times. Without a kubelet, each rescan counts as done as soon as it is announced."""

    def __init__(self, period: float, has_kubelet: bool) -> None:
        self._clock, self._has_kubelet = RescanClock(period), has_kubelet
        self.rescan_due = self._first_change = self._last_change = self._announced = NEVER
        self._own_reads_until = time.monotonic() + SETTLE

    @property
    def has_unannounced_change(self) -> bool:
        return self._first_change < NEVER

    def announcement_due(self, is_changing: bool) -> float:
        return min(self._first_change + LONGEST_DELAY, NEVER if is_changing else self._last_change + SETTLE)

    def changed(self, first: float, last: float) -> bool:
        """Notes a change. False where it is unknown whether a rescan that matters came before it."""
        clock = self._clock
        self._first_change, self._last_change = min(self._first_change, first), last
        self._own_reads_until = time.monotonic() + TOLERANCE
        if not self._has_kubelet:
            return True
        if self.rescan_due == NEVER or not clock.is_known:
            self.rescan_due = clock.next_after(last) + TOLERANCE
        return not (clock.is_racing(first) if clock.is_known else 0 < first - self._announced < clock.period)

    def announced(self, now: float, has_effect: bool) -> None:
        self._first_change = self._last_change = NEVER
        self._announced = now if has_effect else NEVER
        if not self._has_kubelet:
            self.rescan_due = -NEVER

    def rescanned(self, now: float) -> float:
        """Notes a rescan, and returns the earliest time at which it can have happened."""
        self.rescan_due = NEVER
        return now - TOLERANCE if self._clock.is_known else min(self._announced, now)

    def shows_rescan(self, name: str, now: float, manifests: Collection[str]) -> bool:
        """Tells whether this open of a file completes a rescan that a change was waiting for."""
        return now > self._own_reads_until and self._clock.opened(name, now, manifests) and self.rescan_due < NEVER

    def within(self, now: float) -> str:
        if self._clock.is_known and self.rescan_due < NEVER:
            return f"within {max(math.ceil(self.rescan_due - TOLERANCE - now), 1)} s"
        return f"within {self._clock.period:g} s"
