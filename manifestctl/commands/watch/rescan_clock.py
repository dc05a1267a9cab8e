"""Learns when the kubelet rescans, from the fact that it opens every manifest once a period."""

import math
from collections import deque
from collections.abc import Collection

# Seconds. Two sweeps this close to one period apart are the kubelet's, and one sweep takes no longer than SWEEP.
TOLERANCE, SWEEP = 0.15, 0.5
REMEMBERED_SWEEPS = 100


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
