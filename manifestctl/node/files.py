"""Reads this machine's settings files. One that is absent, special or unreadable is no error."""

import os
import stat

from manifestctl.components.component import mapping_in
from manifestctl.document.limits import MAX_BYTES
from manifestctl.findings import Json


def read_bytes(path: str) -> bytes | None:
    """Reads a regular file. Returns None for anything else, or if it is unreadable."""
    try:
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb") as file:
                return file.read(MAX_BYTES)
    except (OSError, ValueError):
        pass
    return None


def read_text(path: str) -> str:
    return os.fsdecode(read_bytes(path) or b"")


def read_mapping(path: str) -> Json | None:
    return mapping_in(read_bytes(path))
