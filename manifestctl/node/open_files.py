"""Finds out whether another program still has a file open for writing."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress


def is_being_written(paths: Iterable[str]) -> bool:
    """Looks through /proc, so it misses the processes that we may not inspect."""
    real = set(map(os.path.realpath, paths))
    for pid in filter(str.isdecimal, _names("/proc")):
        for descriptor in _names(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{descriptor}"
            # The link's own mode shows how the file was opened.
            with suppress(OSError):
                if os.readlink(link) in real and os.lstat(link).st_mode & stat.S_IWUSR:
                    return True
    return False


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
