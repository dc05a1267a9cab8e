"""The one place where a failure becomes a message and an exit code."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from manifestctl.errors import Exit, ManifestctlError, describe
from manifestctl.output.console import Console
from manifestctl.secrets.gate import Gate

if TYPE_CHECKING:
    from manifestctl.store.state import Store


class RunState:
    """What a command tells the boundary as it goes, so that a failure can be reported truthfully.

    `written` returns a line for each file that the command has written, and `untouched` is said where there is none.
    """

    def __init__(self) -> None:
        self.gate = Gate()
        self.store: Store | None = None
        self.written: Callable[[], Sequence[str]] = tuple
        self.untouched = ""


class OutputLost(Exception):
    """Standard output cannot be written. As a BrokenPipeError, click would turn that into exit 1."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"cannot write to standard output: {describe(cause)}")
        self.cause = cause


def run(command: Callable[[RunState], int]) -> int:
    """Runs a command, which returns its exit code or raises. Exit 1 and 2 always mean that nothing was written."""
    _prepare_streams()
    state = RunState()
    try:
        code = command(state)
        sys.stdout.flush()
        return int(code)
    except KeyboardInterrupt:
        return _fail(state, "interrupted", "", Exit.INTERRUPTED)
    except ManifestctlError as error:
        return _fail(state, str(error), error.hint, error.exit_code)
    except OutputLost as error:
        return _output_lost(state, error)
    except OSError as error:
        if isinstance(error, BrokenPipeError) or not _flush_or_drop_output():
            return _output_lost(state, OutputLost(error))
        where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        return _fail(state, where + describe(error), "", Exit.TROUBLE)
    except Exception as error:
        from manifestctl.store.error_log import log_unexpected

        message = log_unexpected(error, state.store)
        return _fail(state, message, "" if state.written() else state.untouched, Exit.TROUBLE)


def _output_lost(state: RunState, error: OutputLost) -> int:
    """`validate | head` needs no message, but a write whose result was lost does."""
    is_quiet = isinstance(error.cause, BrokenPipeError) and not state.written()
    return _fail(state, "" if is_quiet else str(error), "", Exit.TROUBLE)


def _fail(state: RunState, message: str, hint: str, code: Exit) -> int:
    _flush_or_drop_output()
    written = state.written()
    if message:
        with suppress(OSError):
            Console(state.gate).complain(message, hint, written)
    return Exit.TROUBLE if written and code in (Exit.FAULTS, Exit.USAGE) else code


def _prepare_streams() -> None:
    """Puts /dev/null on each closed standard descriptor, which the next file that we open would get otherwise."""
    if sys.stdin is None:
        sys.stdin = open(os.devnull)  # noqa: SIM115
    if sys.stdout is None:
        # It is opened for reading, so that writing to it still fails.
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _flush_or_drop_output() -> bool:
    """Returns whether standard output took what was left. If not, Python must not try again on its way out."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True
