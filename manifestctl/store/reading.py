"""Reads a manifest directory as the kubelet does, without ever blocking on a special file."""

import errno
import os
import stat
from typing import Literal, NamedTuple

from manifestctl.document.document import Document
from manifestctl.document.limits import MAX_BYTES
from manifestctl.document.source import Refused
from manifestctl.errors import UsageError, describe

Kind = Literal["file", "directory", "fifo", "special", "dangling"]
StrPath = str | os.PathLike[str]
NO_TARGET = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class Entry(NamedTuple):
    """What a name leads to, links followed. `content` stops at the kubelet's limit."""

    kind: Kind
    content: bytes = b""
    status: os.stat_result | None = None


def names_in(directory: StrPath) -> list[str]:
    """Every name, dot files too, in the kubelet's order: by bytes."""
    return sorted(os.listdir(directory), key=os.fsencode)


def is_visible(name: str) -> bool:
    return not name.startswith(".")


def is_absent(path: StrPath) -> bool:
    """A path that we may not look at is not absent."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def read_entry(path: StrPath, limit: int = MAX_BYTES) -> Entry:
    """Raises OSError where the name is absent or cannot be read."""
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in NO_TARGET and os.path.islink(path):
            return Entry("dangling")
        raise
    if stat.S_ISREG(status.st_mode):
        # The name may have become a FIFO since the stat, so open without waiting and look again.
        descriptor = os.open(path, OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode):
                return Entry("file", _read(descriptor, status.st_size, limit), status)
        finally:
            os.close(descriptor)
    kind: Kind = "directory" if stat.S_ISDIR(status.st_mode) else "fifo" if stat.S_ISFIFO(status.st_mode) else "special"
    return Entry(kind, status=status)


def read_stream(descriptor: int) -> bytes:
    """Standard input or a pipe, up to the kubelet's limit."""
    return _read(descriptor, 1 << 16)


def _read(descriptor: int, expected: int, limit: int = MAX_BYTES) -> bytes:
    parts, room = [], limit
    while room and (part := os.read(descriptor, min(room, max(expected + 1, 4096)))):
        parts.append(part)
        room -= len(part)
    return b"".join(parts)


def read_settings_file(path: str) -> Document:
    try:
        entry = read_entry(path)
        if entry.kind != "file":
            raise UsageError(f"cannot read {path}: it is not a regular file")
        return Document(entry.content)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {describe(error)}") from None
    except Refused as refused:
        place = refused.finding.place
        where = f"{path}:{place.line}:{place.column}" if place else path
        raise UsageError(f"{where}: {refused}", refused.finding.fix) from None
