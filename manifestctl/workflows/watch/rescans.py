"""When the kubelet rescans. Its timer shows only in that it opens every manifest, once a period."""

from collections.abc import Collection

# Seconds. Two sweeps this close to a whole number of periods apart are the kubelet's.
TOLERANCE = 0.15
SWEEP = 0.5


class RescanClock:
    """Until the phase is known, any sweep over the files counts as a rescan, though it may be another reader's."""

    def __init__(self, period: float) -> None:
        self.period = period
        self._tick: float | None = None
        self._last_sweep: float | None = None
        self._opened: set[str] = set()
        self._first_open = 0.0

    @property
    def is_known(self) -> bool:
        return self._tick is not None

    def next_after(self, time: float) -> float:
        """The time of the next rescan, or the latest that it can be."""
        if self._tick is None:
            return time + self.period
        return self._tick + ((time - self._tick) // self.period + 1) * self.period

    def is_racing(self, time: float) -> bool:
        """Whether a rescan that we have not seen is due so close to `time` that either may be first."""
        return self._is_tick(time) and not 0 <= time - (self._last_sweep or 0) < 2 * TOLERANCE

    def opened(self, name: str, time: float, manifests: Collection[str]) -> bool:
        """Notes an open that was not ours and followed no change. True where it completes a rescan."""
        if time - self._first_open > min(SWEEP, self.period / 2):
            self._opened, self._first_open = set(), time
        self._opened.add(name)
        if not manifests or not self._opened.issuperset(manifests):
            return False
        sweep, earlier, was_known = self._first_open, self._last_sweep, self.is_known
        self._last_sweep, self._first_open = sweep, 0.0
        if earlier is not None and sweep - earlier > self.period / 2 and self._is_whole(sweep - earlier):
            self._tick = sweep
        return not was_known or self._is_tick(sweep)

    def _is_tick(self, time: float) -> bool:
        return self._tick is not None and self._is_whole(time - self._tick)

    def _is_whole(self, seconds: float) -> bool:
        return abs(seconds - round(seconds / self.period) * self.period) < TOLERANCE
