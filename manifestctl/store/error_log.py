"""Keeps the traceback of an unexpected exception, which the terminal does not show."""

import os
import tempfile
import traceback
from contextlib import suppress
from datetime import datetime

from manifestctl import __version__
from manifestctl.errors import ManifestctlError
from manifestctl.store.state import Store

FLAGS = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0)


def log_unexpected(error: BaseException, store: Store | None) -> str:
    """Appends the traceback to the log, and returns a sentence that names the error and the log."""
    summary = f"unexpected {type(error).__name__}: {error}".removesuffix(": ")
    heading = f"{datetime.now().astimezone():%Y-%m-%dT%H:%M:%S%z} manifestctl {__version__}, pid {os.getpid()}\n"
    with suppress(OSError):
        descriptor, path = _open(store)
        with open(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines([heading, *traceback.format_exception(error), "\n"])
        return f"{summary} (the traceback is in {path})"
    return summary


def _open(store: Store | None) -> tuple[int, str]:
    """A command without a state directory, such as `validate` in CI, gets a private temporary file."""
    if store:
        with suppress(OSError, ManifestctlError):
            store.prepare()
            path = str(store.root / "errors.log")
            return os.open(path, FLAGS, 0o600), path
    return tempfile.mkstemp(".log", "manifestctl-")
