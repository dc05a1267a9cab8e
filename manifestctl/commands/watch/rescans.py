"""Learns when the kubelet rescans, and decides when to announce the next rescan and when to take it as done."""

import math
import time
from collections import deque
from collections.abc import Collection

# Seconds. Two sweeps this close to one period apart are the kubelet's, and one sweep takes no longer than SWEEP.
TOLERANCE, SWEEP = 0.15, 0.5
REMEMBERED_SWEEPS = 100
# Seconds. The next rescan is announced once the directory has been still for SETTLE, or after LONGEST_DELAY.
SETTLE, LONGEST_DELAY = 0.35, 3.0
NEVER = math.inf


class RescanClock:
    """Predicts rescans. Until their phase is known, any reader that opens all the files counts as one."""

    def __init__(self, period: float) -> None:
        self.period = period
        self._tick: float | None = None
        self._sweeps: deque[float] = deque(maxlen=REMEMBERED_SWEEPS)
        self._last_pair = -math.inf
        self._opened: set[str] = set()
        self._first_open = 0.0

    @property
    def is_known(self) -> bool:
        return self._tick is not None

    def next_after(self, time: float) -> float:
        """Returns the time of the next rescan, or the latest that it can be."""
        if self._tick is None:
            return time + self.period
        return self._tick + ((time - self._tick) // self.period + 1) * self.period

    def is_racing(self, time: float) -> bool:
        """Tells whether a rescan that we have not seen is due so close to `time` that either may be first."""
        return self._is_tick(time) and not 0 <= time - self._sweeps[-1] < 2 * TOLERANCE

    def opened(self, name: str, time: float, manifests: Collection[str]) -> bool:
        """Notes an open that was not ours and followed no change. True where it completes a rescan."""
        if time - self._first_open > min(SWEEP, self.period / 2):
            self._opened, self._first_open = set(), time
        self._opened.add(name)
        if not manifests or not self._opened.issuperset(manifests):
            return False
        sweep, self._first_open = self._first_open, 0.0
        if any(abs(sweep - earlier - self.period) < TOLERANCE for earlier in self._sweeps):
            # Two phases within one period mean that another reader keeps time too.
            is_alone = sweep - self._last_pair > self.period - TOLERANCE
            self._tick, self._last_pair = sweep if is_alone else None, sweep
        self._sweeps.append(sweep)
        return not self.is_known or self._is_tick(sweep)

    def _is_tick(self, time: float) -> bool:
        return self._tick is not None and abs(math.remainder(time - self._tick, self.period)) < TOLERANCE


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
