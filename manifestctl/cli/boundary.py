"""The one place where a failure becomes a message and an exit code."""

import io
import os
import sys
from collections.abc import Callable

from manifestctl.errors import Exit, ManifestctlError, describe
from manifestctl.output.style import complaint


def run(command: Callable[[], int]) -> int:
    """A command returns its exit code, or raises ManifestctlError."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = command()
        sys.stdout.flush()
        return int(code)
    except ManifestctlError as error:
        return _complain(str(error), error.hint, error.exit_code)
    except KeyboardInterrupt:
        return _complain("interrupted", "", Exit.INTERRUPTED)
    except OSError as error:
        # What stdout still holds may be the cause, and Python would try it again on the way out.
        _drop_unwritable_output()
        where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        return (
            Exit.TROUBLE if isinstance(error, BrokenPipeError) else _complain(where + describe(error), "", Exit.TROUBLE)
        )


def _complain(message: str, hint: str, code: int) -> int:
    print(complaint(message, hint, sys.stderr), file=sys.stderr)
    return code


def _drop_unwritable_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
