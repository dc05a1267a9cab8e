"""Starts the processes that work for a command, such as the guard and the rehearsal, and talks to them.

The two ends exchange pickles, and nobody else holds the pipes.
"""

import os
import pickle
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from manifestctl.writing.model import about

# The search path is handed on, since a self-contained build finds its packages only through it.
BOOT = "import sys; sys.path[:] = sys.argv[2:]; from manifestctl.{package}.process import main; main()"


def start_helper(package: str) -> "subprocess.Popen[bytes]":
    """Runs `main` of the package's `process.py` in a session of its own, with pipes for its input and output.

    It is a new interpreter, because gRPC does not survive a fork.
    """
    title = f"manifestctl-{package.rpartition('.')[2]}"
    return subprocess.Popen(
        [sys.executable, "-I", "-c", BOOT.format(package=package), title, *filter(None, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


class Question(NamedTuple):
    text: str


def receive(pipe: IO[bytes]) -> Any:
    """Returns None once the other end has gone."""
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None


class CommandPipe:
    """The helper's end. Nothing here waits for a terminal that has gone."""

    def __init__(self) -> None:
        self._input, self._output = sys.stdin.buffer, os.fdopen(os.dup(1), "wb", buffering=0)
        # Whatever a library prints must not get between the pickles.
        os.dup2(2, 1)
        self._told: set[str] = set()
        self._tell: Callable[[str], None] = self._send_line

    def receive(self) -> Any:
        return receive(self._input)

    def send(self, message: object) -> None:
        with suppress(OSError):
            self._output.write(pickle.dumps(message))

    def tell(self, progress: str) -> None:
        self._tell(progress)

    def turn_to(self, pod: str) -> None:
        """Makes the lines from now on name this pod."""
        self._told.clear()
        self._tell = about(pod, self._send_line)

    def _send_line(self, progress: str) -> None:
        """Sends each line once, and none while a suspended command leaves the pipe full."""
        if progress not in self._told and select.select([], [self._output], [], 0)[1]:
            self._told.add(progress)
            self.send(progress[:1000])

    @property
    def is_attended(self) -> bool:
        """Whether the command is still there. It sends nothing unasked, so input means its end."""
        return not select.select([self._input], [], [], 0)[0]

    def ask(self, question: str) -> None:
        self.send(Question(question))

    def answer(self) -> bool | None:
        """Returns None until the answer has come. A command that has gone says no."""
        return bool(self.receive()) if select.select([self._input], [], [], 0)[0] else None
