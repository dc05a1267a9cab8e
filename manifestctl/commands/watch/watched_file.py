"""Reads the state of one name in the directory."""

import os
import stat
from typing import NamedTuple

from manifestctl.errors import describe
from manifestctl.store.reading import Entry, is_visible, read_entry

Stamp = tuple[int, ...]


class WatchedFile(NamedTuple):
    """A name's state at one moment. Without an `entry` it was absent, or `error` says why it was unreadable."""

    entry: Entry | None = None
    stamp: Stamp = ()
    is_link: bool = False
    error: str = ""

    @property
    def exists(self) -> bool:
        return bool(self.entry or self.error)

    @property
    def content_key(self) -> object:
        """Returns a value that is equal for two states that the kubelet would read alike."""
        return self.entry and self.entry[:2]

    @property
    def is_shared(self) -> bool:
        """Tells whether the content can change by way of another name, which raises no event here."""
        return self.is_link or bool(self.entry and self.entry.status and self.entry.status.st_nlink > 1)


def stamp_of(path: str) -> Stamp:
    """Returns metadata that changes when the file does, or nothing where the name is absent."""
    for status_of in (os.stat, os.lstat):
        try:
            status = status_of(path)
        except OSError:
            continue
        if not stat.S_ISREG(status.st_mode) or not is_visible(os.path.basename(path)):
            return (stat.S_IFMT(status.st_mode),)
        return (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return ()


def read_watched(path: str) -> WatchedFile:
    # The stamp comes first: a change during the read then shows at the next poll.
    stamp = stamp_of(path)
    try:
        return WatchedFile(read_entry(path), stamp, os.path.islink(path))
    except (FileNotFoundError, NotADirectoryError):
        return WatchedFile()
    except OSError as error:
        return WatchedFile(None, stamp, os.path.islink(path), describe(error))
