"""Finds the changes that raise no event: behind links, in a replaced directory, after an overflow."""

import os
import stat
from typing import NamedTuple

from manifestctl.commands.watch.manifest_files import ManifestFiles
from manifestctl.commands.watch.watched_file import Stamp, WatchedFile, read_watched, stamp_of

# Seconds. A large directory is polled less often, to keep an idle watch cheap.
INTERVAL, INTERVAL_PER_FILE = 0.2, 0.005
# A change counts once it has stood still for STEADY. One that should raise an event gets OVERDUE for that to arrive.
STEADY, OVERDUE = 0.03, 0.6


class DirectoryIdentity(NamedTuple):
    """The real path and the inode that the watched path leads to."""

    path: str
    inode: int


def identity_of(path: str) -> DirectoryIdentity | None:
    try:
        status = os.stat(path)
        return DirectoryIdentity(
            os.path.realpath(path), status.st_ino if stat.S_ISDIR(status.st_mode) else status.st_dev
        )
    except OSError:
        return None


class Poller:
    def __init__(self, files: ManifestFiles) -> None:
        self._files = files
        self.due = 0.0
        self._unsettled: dict[str, tuple[Stamp, float]] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._unsettled)

    def poll(self, now: float, expects_events: bool) -> tuple[dict[str, WatchedFile], dict[str, WatchedFile]]:
        """Returns the changes that raise no event for the kubelet, and those whose events have not reached us."""
        stamps = {name: stamp_of(self._files.path_of(name)) for name in sorted(self._files.stale())}
        before, self._unsettled = self._unsettled, {}
        silent: dict[str, WatchedFile] = {}
        missed: dict[str, WatchedFile] = {}
        for name, stamp in stamps.items():
            since = before[name][1] if name in before and before[name][0] == stamp else now
            is_silent = not expects_events or self._is_silent(name, stamp)
            if now - since < (STEADY if is_silent else OVERDUE):
                self._unsettled[name] = (stamp, since)
            else:
                (silent if is_silent else missed)[name] = read_watched(self._files.path_of(name))
        self.due = now + (STEADY if self._unsettled else max(INTERVAL, INTERVAL_PER_FILE * len(self._files.states)))
        return silent, missed

    def _is_silent(self, name: str, stamp: Stamp) -> bool:
        if "/" in name:
            return True
        if name not in self._files.states or not stamp:
            return False
        try:
            return self._files.states[name].is_shared or os.stat(self._files.path_of(name)).st_nlink > 1
        except OSError:
            return False
