"""Reads a container's log.

A CRI record is `TIME STREAM TAG TEXT`, where the tag P marks part of a longer line. Docker's is a JSON object.
"""

import gzip
import json
import os
import re
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import IO, NamedTuple

from manifestctl.secrets.keys import without_keys

RECORD = re.compile(rb"(\d{4}-\S+) (stdout|stderr) ([PF])\S* ?(.*)", re.DOTALL)
ROTATED = re.compile(r"\.(\d{8}-\d{6})(\.gz)?")
DOCKER_ROTATED = re.compile(r"\.(\d{1,4})(\.gz)?")
LONGEST_LINE = 1 << 20
POLL_SECONDS = 0.1


class LogLine(NamedTuple):
    time: str
    stream: str
    text: str


def epoch_of(stamp: str) -> float | None:
    """Parses a time as Go writes it. Before 3.11, `fromisoformat` takes neither nanoseconds nor a Z."""
    if parts := re.fullmatch(r"(.{19})(\.[0-9]+)?(Z|[-+].{5})", stamp):
        with suppress(ValueError):
            return datetime.fromisoformat(parts[1] + parts[3].replace("Z", "+00:00")).timestamp() + float(parts[2] or 0)
    return None


def begun(path: str) -> float:
    """Returns the time of a log's first line, or of the file while it is empty."""
    with open(path, "rb") as file:
        stamp, *_ = _fields(file.readline(LONGEST_LINE))
        return epoch_of(stamp.decode(errors="replace")) or os.fstat(file.fileno()).st_mtime


def last_lines(path: str, count: int = 20) -> list[str]:
    """Returns the end of a log, or nothing if it is gone or unreadable."""
    try:
        return [line.text for line in read_log(path, count)]
    except OSError:
        return []


def read_log(path: str, tail: int | None = None, while_true: Callable[[], bool] | None = None) -> Iterator[LogLine]:
    """Yields the log with its rotated parts, or its last `tail` lines, then follows it while `while_true` holds."""
    joiner = _Joiner()
    with open(path, "rb") as file:
        if tail is None:
            for rotated in _rotated(path):
                yield from _read_rotated(rotated, joiner)
            yield from joiner.lines(file)
        else:
            yield from _tail(path, file, tail, joiner)
        if while_true:
            yield from _follow(path, file, joiner, while_true)
    yield from joiner.rest()


class _Joiner:
    """Puts lines together from their records, and records from the pieces in which a growing file is read."""

    def __init__(self) -> None:
        self._unended = b""
        self._parts: dict[bytes, tuple[bytes, bytes]] = {}

    def lines(self, pieces: Iterable[bytes]) -> Iterator[LogLine]:
        for piece in pieces:
            self._unended += piece
            if piece.endswith(b"\n"):
                record, self._unended = self._unended[:-1], b""
                yield from self._take(record)

    def rest(self) -> Iterator[LogLine]:
        if self._unended:
            yield from self.lines([b"\n"])
        while self._parts:
            stream, (stamp, text) = self._parts.popitem()
            yield _line(stamp, stream, text)

    def _take(self, record: bytes) -> Iterator[LogLine]:
        stamp, stream, tag, text = _fields(record)
        stamp, before = self._parts.pop(stream, (stamp, b""))
        if tag == b"P" and len(before) < LONGEST_LINE:
            self._parts[stream] = (stamp, before + text)
        else:
            yield _line(stamp, stream, before + text)


def _fields(record: bytes) -> tuple[bytes, ...]:
    """Splits a record into its time, stream, tag and text."""
    if match := RECORD.fullmatch(record):
        return match.groups()
    if record.startswith(b'{"log":'):
        with suppress(ValueError, KeyError, AttributeError, RecursionError):
            entry = json.loads(record)
            stamp, stream, text = (entry[key].encode(errors="replace") for key in ("time", "stream", "log"))
            return stamp, stream, b"F" if text.endswith(b"\n") else b"P", text.removesuffix(b"\n")
    return b"", b"stdout", b"F", record


def _line(stamp: bytes, stream: bytes, text: bytes) -> LogLine:
    line = LogLine(*(part.decode(errors="replace") for part in (stamp, stream, text.removesuffix(b"\r"))))
    return line._replace(text=without_keys(line.text)) if b"Secret" in text else line


def _tail(path: str, file: IO[bytes], count: int, joiner: _Joiner) -> Iterable[LogLine]:
    lines = deque(joiner.lines(file), count)
    for rotated in reversed(_rotated(path)):
        if len(lines) < count:
            lines.extendleft(reversed(deque(_read_rotated(rotated, _Joiner()), count - len(lines))))
    return lines


def _rotated(path: str) -> list[str]:
    """Lists the rotated parts, oldest first and once each: a part exists twice while the kubelet compresses it."""
    # cri-dockerd's log is a link to Docker's, whose parts are numbered from the newest.
    folder, name = os.path.split(os.path.realpath(path))
    parts = {}
    for other in sorted(other for other in os.listdir(folder) if other.startswith(name)):
        if match := ROTATED.fullmatch(other, len(name)):
            parts[0, match[1]] = other
        elif match := DOCKER_ROTATED.fullmatch(other, len(name)):
            parts[-int(match[1]), ""] = other
    return [os.path.join(folder, parts[order]) for order in sorted(parts)]


def _read_rotated(path: str, joiner: _Joiner) -> Iterator[LogLine]:
    opener = gzip.open if path.endswith(".gz") else open
    with suppress(FileNotFoundError, EOFError, gzip.BadGzipFile, zlib.error), opener(path, "rb") as file:
        yield from joiner.lines(file)


def _follow(path: str, file: IO[bytes], joiner: _Joiner, while_true: Callable[[], bool]) -> Iterator[LogLine]:
    try:
        while True:
            # Ask first and read afterwards, so that the last words before an exit or a rotation are not lost.
            goes_on, successor = while_true(), _successor(path, file)
            yield from joiner.lines(file)
            if successor:
                file.close()
                file = successor
            elif goes_on:
                time.sleep(POLL_SECONDS)
            else:
                return
    finally:
        file.close()


def _successor(path: str, file: IO[bytes]) -> IO[bytes] | None:
    """Opens the file that replaced `file`, once it has content. Until then the runtime writes to the old one."""
    with suppress(FileNotFoundError):
        status = os.stat(path)
        if not os.path.samestat(status, os.fstat(file.fileno())):
            return open(path, "rb") if status.st_size else None
        if status.st_size < file.tell():
            file.seek(0)
    return None
