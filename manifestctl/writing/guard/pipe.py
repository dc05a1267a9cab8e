"""The guard's end of the pipes to the command that started it. Nothing here waits for a terminal that has gone."""

import os
import pickle
import select
import sys
from contextlib import suppress
from typing import Any

from manifestctl.writing.guard.client import Question, receive


class CommandPipe:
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

    def tell(self, news: str) -> None:
        """Each piece of news once, and none while a suspended command leaves the pipe full."""
        if news not in self._told and select.select([], [self._output], [], 0)[1]:
            self._told.add(news)
            self.send(news[:1000])

    def forget_told(self) -> None:
        self._told.clear()

    def ask(self, question: str) -> None:
        self.send(Question(question))

    def answer(self) -> bool | None:
        """None until it has come. A command that has gone says no."""
        return bool(self.receive()) if select.select([self._input], [], [], 0)[0] else None
