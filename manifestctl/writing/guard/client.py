"""The command's end of a guard: starts it, hands the change over and relays its news.

The guard is started before the swap, so there is no moment at which a change is in place and nobody watches it.
It has a session of its own, and is a new interpreter, because gRPC does not survive a fork. The two talk in
pickles, over pipes that only they hold.
"""

import pickle
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any, NamedTuple, cast

from manifestctl.errors import ManifestctlError
from manifestctl.node.kubelet import Kubelet
from manifestctl.store.process import process_of
from manifestctl.store.revisions import Revision
from manifestctl.writing.model import FileChange, Operator, Outcome, Workspace
from manifestctl.writing.swap import Swapped

# The search path is handed on, since a self-contained build finds its packages only through it.
BOOT = "import sys; sys.path[:] = sys.argv[2:]; from manifestctl.writing.guard.process import main; main()"
ANSWER_SECONDS = 120


class Order(NamedTuple):
    """`known` are the sandboxes from before `time`, and `failing` says why the old pod did not work."""

    workspace: Workspace
    step: FileChange
    revision: Revision
    kubelet: Kubelet
    known: frozenset[str]
    failing: str
    time: float


class Question(NamedTuple):
    text: str


class Guard:
    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-I", "-c", BOOT, "manifestctl-guard", *filter(None, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._input, self._output = cast(IO[bytes], self._child.stdin), cast(IO[bytes], self._child.stdout)
        self.process = process_of(self._child.pid)

    def __enter__(self) -> "Guard":
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in (self._input, self._output):
            with suppress(OSError):
                pipe.close()

    def brief(self, order: Order) -> None:
        """Returns once the guard is ready. From then on it acts by itself if we die."""
        # Findings no longer matter to it, and a site's schemas cannot be pickled.
        workspace = order.workspace._replace(policy=order.workspace.policy._replace(schemas=()))
        self._send(order._replace(workspace=workspace))
        if self._receive() is not True:
            message = "the process that verifies a change did not start; nothing was changed"
            raise ManifestctlError(message, "--no-wait writes without it")

    def release(self, swapped: Swapped) -> None:
        self._send(swapped)

    def follow(self, operator: Operator) -> Outcome | None:
        """None where the guard dies without an outcome."""
        while not isinstance(news := self._receive(), Outcome):
            if news is None:
                return None
            if isinstance(news, Question):
                self._send(bool(operator.ask(news.text, seconds=ANSWER_SECONDS)))
            else:
                operator.tell(news)
        self._child.wait()
        return news

    def _send(self, message: object) -> None:
        with suppress(BrokenPipeError):
            self._input.write(pickle.dumps(message))
            self._input.flush()

    def _receive(self) -> Any:
        return receive(self._output)


def receive(pipe: IO[bytes]) -> Any:
    """None once the other end has gone."""
    try:
        return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None
