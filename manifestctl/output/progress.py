"""A counter on the terminal's last line, for runs long enough to wonder about."""

import time
from typing import TextIO

QUIET_SECONDS = 0.3


class Counter:
    def __init__(self, stream: TextIO, text: str = "checked {:,} of {:,} files") -> None:
        self.stream, self.text, self.started, self.shown = stream, text, time.monotonic(), ""

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self.started > QUIET_SECONDS and (text := self.text.format(done, total)) != self.shown:
            self.shown = text
            print(f"\r{self.shown}", end="", file=self.stream, flush=True)

    def clear(self) -> None:
        if self.shown:
            print(f"\r{' ' * len(self.shown)}\r", end="", file=self.stream, flush=True)
