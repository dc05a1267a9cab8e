"""The pipes between a command and its guard. The two exchange pickles, and nobody else holds the pipes."""

import os
import pickle
import select
import sys
from contextlib import suppress
from typing import IO, Any, NamedTuple


class Question(NamedTuple):
    text: str


def receive(pipe: IO[bytes]) -> Any:
    """Returns None once the other end has gone."""
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None


class CommandPipe:
    """The guard's end. Nothing here waits for a terminal that has gone."""

    def __init__(self) -> None:
        self._input, self._output = sys.stdin.buffer, os.fdopen(os.dup(1), "wb", buffering=0)
        # Whatever a library prints must not get between the pickles.
        os.dup2(2, 1)
        self._told: set[str] = set()

    def receive(self) -> Any:
        return receive(self._input)

    def send(self, message: object) -> None:
        with suppress(OSError):
            self._output.write(pickle.dumps(message))

    def tell(self, progress: str) -> None:
        """Sends each line once, and none while a suspended command leaves the pipe full."""
        if progress not in self._told and select.select([], [self._output], [], 0)[1]:
            self._told.add(progress)
            self.send(progress[:1000])

    def forget_told(self) -> None:
        self._told.clear()

    def ask(self, question: str) -> None:
        self.send(Question(question))

    def answer(self) -> bool | None:
        """Returns None until the answer has come. A command that has gone says no."""
        return bool(self.receive()) if select.select([self._input], [], [], 0)[0] else None
