"""Lists the folders that the kubelet reads."""

import os
import time
from typing import NamedTuple

from manifestctl.kubelet.globbing import has_wildcard, name_pattern
from manifestctl.store.reading import names_in

# Seconds. Two changes this far apart leave different times on any file system.
COARSEST_CLOCK = 2.0


class Listing(NamedTuple):
    """A folder's names. `stamp` was first seen at `since`; once `is_settled`, new names must change it."""

    names: list[str]
    stamp: tuple[int, int, int]
    since: float
    is_settled: bool


class Listings:
    """Lists a folder again only if it may have changed: each listing is an event that wakes our own watcher."""

    def __init__(self) -> None:
        self._known: dict[str, Listing] = {}

    def names(self, folder: str) -> list[str]:
        """Returns a folder's names, or none where it cannot be read."""
        try:
            status, now = os.stat(folder), time.monotonic()
            stamp, known = (status.st_dev, status.st_ino, status.st_ctime_ns), self._known.get(folder)
            if not (known and known.stamp == stamp and known.is_settled):
                since = known.since if known and known.stamp == stamp else now
                self._known[folder] = Listing(names_in(folder), stamp, since, now - since > COARSEST_CLOCK)
        except OSError:
            self._known.pop(folder, None)
            return []
        return self._known[folder].names

    def glob(self, path: str) -> list[str] | None:
        """Returns the folders that a rescan takes `path` for, or None where it is a malformed glob."""
        found = [os.sep]
        for step in filter(None, path.split(os.sep)):
            if not has_wildcard(step):
                found = [os.path.join(folder, step) for folder in found]
            elif pattern := name_pattern(step):
                found = [
                    os.path.join(folder, name)
                    for folder in found
                    for name in self.names(folder)
                    if pattern.fullmatch(name)
                ]
            else:
                return None
        return found
