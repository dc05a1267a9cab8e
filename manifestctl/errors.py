"""Exit codes, and the failures that end a command with a message instead of a traceback."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAULTS = 1
    USAGE = 2
    TROUBLE = 3
    ROLLED_BACK = 4
    FAILED = 5
    INTERRUPTED = 130


class ManifestctlError(Exception):
    """The job could not be done. `hint` is the next thing to try."""

    exit_code = Exit.TROUBLE

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class UsageError(ManifestctlError):
    """An argument or a setting makes no sense."""

    exit_code = Exit.USAGE


def describe(error: OSError) -> str:
    """The system's reason in lower case, without Python's errno prefix."""
    reason = error.strerror or str(error)
    return reason[:1].lower() + reason[1:]
