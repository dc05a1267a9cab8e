"""Hands lines to a command of the user's, in order, without ever holding up the watch."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from manifestctl.errors import describe
from manifestctl.output.style import complaint

MOST_WAITING = 200
# Seconds for one run, and for all those that are still waiting when the watch ends.
TIMEOUT, CLOSING_TIMEOUT = 30.0, 3.0


class Alerts:
    """Runs `command` for each line. The line goes to standard input, so the shell never sees it."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._waiting: SimpleQueue[str | None] = SimpleQueue()
        self._running: subprocess.Popen[bytes] | None = None
        self._is_dropping = self._is_closed = False
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def send(self, line: str) -> None:
        was_dropping, self._is_dropping = self._is_dropping, self._waiting.qsize() >= MOST_WAITING
        if not self._is_dropping:
            self._waiting.put(line)
        elif not was_dropping:
            _warn("cannot keep up, so it misses some events")

    def close(self) -> None:
        self._waiting.put(None)
        self._worker.join(CLOSING_TIMEOUT)
        self._is_closed = True
        self._kill()

    def _work(self) -> None:
        while (line := self._waiting.get()) is not None and not self._is_closed:
            try:
                self._run(line)
            except OSError as error:
                _warn(f"cannot start: {describe(error)}")

    def _run(self, line: str) -> None:
        # Its output joins standard error, to keep ours clean. Its own session keeps Ctrl-C from it.
        with subprocess.Popen(
            self._command, shell=True, stdin=subprocess.PIPE, stdout=sys.stderr, start_new_session=True
        ) as self._running:
            try:
                self._running.communicate(f"{line}\n".encode(), TIMEOUT)
            except subprocess.TimeoutExpired:
                self._kill()
                _warn(f"was killed after {TIMEOUT:g} s")
            else:
                if self._running.returncode and not self._is_closed:
                    _warn(f"ended with code {self._running.returncode}")

    def _kill(self) -> None:
        if (running := self._running) and running.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(running.pid, signal.SIGKILL)


def _warn(message: str) -> None:
    with suppress(OSError):
        print(complaint(f"the --exec command {message}", "", sys.stderr), file=sys.stderr, flush=True)
