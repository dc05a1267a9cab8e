"""A counter on the terminal's last line, for runs long enough to wonder about."""

import time
from typing import TextIO

QUIET_SECONDS = 0.3


class Counter:
    def __init__(self, stream: TextIO) -> None:
        self.stream, self.started, self.shown = stream, time.monotonic(), ""

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self.started > QUIET_SECONDS:
            self.shown = f"checked {done:,} of {total:,} files"
            print(f"\r{self.shown}", end="", file=self.stream, flush=True)

    def clear(self) -> None:
        if self.shown:
            print(f"\r{' ' * len(self.shown)}\r", end="", file=self.stream, flush=True)
