"""Learns of changes: from watchdog 6 or 7, and by polling for those that raise no event."""

import logging
import os
import stat
import sys
import time
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from typing import Any, Literal, NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.version import VERSION_MAJOR

from manifestctl.commands.watch.manifest_files import ManifestFiles, Stamp, WatchedFile, read_watched, stamp_of

# Beyond this many waiting events the rest are dropped, and the directory is read afresh.
BACKLOG = 1000
# Larger files are read when their turn comes, so that waiting events stay small.
EAGER_BYTES = 32 << 10
# watchdog holds up all events for half a second while it looks for the second half of a rename. To the kubelet
# the halves are separate events anyway, so a pair that is missed costs nothing but the word "renamed".
PAIRING_SECONDS = 0.002

NAME_EVENTS = ("FileCreated", "FileDeleted", "FileMoved", "DirCreated", "DirDeleted", "DirMoved")
CONTENT_EVENTS = ("FileModified", "FileAttrib", "FileClosed", "EventsLost")

Kind = Literal["created", "arrived", "modified", "closed", "deleted", "left", "opened", "detached", "lost"]
KINDS: dict[str, Kind] = {
    "created": "created",
    "modified": "modified",
    "attrib": "modified",
    "closed": "closed",
    "deleted": "deleted",
    "opened": "opened",
}
# Seconds. A large directory is polled less often, to keep an idle watch cheap.
INTERVAL, INTERVAL_PER_FILE = 0.2, 0.005
# A change counts once it has stood still for STEADY. One that should raise an event gets OVERDUE for that to arrive.
STEADY, OVERDUE = 0.03, 0.6


class FileEvent(NamedTuple):
    """One event. A rename is `left` and then `arrived`, each with the `other` name if that is in the directory.

    `detached` means that the watched inode is gone. `file` is None where the file has not been read yet.
    """

    kind: Kind
    name: str
    time: float
    file: WatchedFile | None = None
    other: str = ""


class Notifier:
    """Watches the inode that the path leads to when it is attached, as the kubelet does."""

    def __init__(self, files: ManifestFiles, inbox: "SimpleQueue[Any]", report_opens: bool) -> None:
        self._files, self._inbox = files, inbox
        self._content_events = (*CONTENT_EVENTS, "FileOpened") if report_opens else CONTENT_EVENTS
        self._observer: Any = None
        self._target = ""
        self.is_dropping = False

    @property
    def is_attached(self) -> bool:
        return self._observer is not None

    def attach(self) -> None:
        """Raises OSError where the system has no watch to spare."""
        self.detach()
        self._target = os.path.realpath(self._files.path)
        self._observer = _observer()
        self._observer.start()
        parent = os.path.dirname(self._target)
        if self._files.is_single:
            self._schedule(parent, self._on_single_file, NAME_EVENTS + self._content_events)
            return
        self._schedule(self._target, self._on_member, NAME_EVENTS + self._content_events)
        # watchdog does not report that the directory itself has moved, but its parent does.
        with suppress(OSError):
            self._schedule(parent, self._on_sibling, ("DirMoved",))

    def detach(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()
        self._observer = None

    def _schedule(self, folder: str, callback: Any, names: tuple[str, ...]) -> None:
        handler = events.FileSystemEventHandler()
        handler.dispatch = callback  # type: ignore[method-assign]
        classes = [getattr(events, f"{name}Event") for name in names if hasattr(events, f"{name}Event")]
        self._observer.schedule(handler, folder, event_filter=classes)

    def _on_member(self, event: Any) -> None:
        source, destination = os.path.basename(event.src_path), os.path.basename(event.dest_path)
        if event.event_type == "events_lost":
            self._lose()
        elif event.src_path == self._target:
            self._inbox.put(FileEvent("detached", "", time.monotonic()))
        elif event.event_type == "moved":
            self._put("left", source, destination)
            self._put("arrived", destination, source)
        elif event.event_type in KINDS:
            self._put(KINDS[event.event_type], source)

    def _on_sibling(self, event: Any) -> None:
        if event.src_path == self._target:
            self._inbox.put(FileEvent("detached", "", time.monotonic()))

    def _on_single_file(self, event: Any) -> None:
        """The kubelet watches the file's inode. Losing its link is first a change of attributes, then a deletion."""
        name = os.path.basename(self._files.path)
        if event.event_type == "events_lost":
            self._lose()
        elif self._target not in (event.src_path, event.dest_path):
            return
        elif event.event_type in ("moved", "deleted"):
            if event.dest_path == self._target:
                self._put("arrived", name)
            self._put("deleted", name)
            self._inbox.put(FileEvent("detached", "", time.monotonic()))
        elif event.event_type in KINDS:
            self._put(KINDS[event.event_type], name)

    def _put(self, kind: Kind, name: str, other: str = "") -> None:
        if not name or not self._files.matters(name) or self.is_dropping:
            return
        if self._inbox.qsize() + self._observer.event_queue.qsize() >= BACKLOG:
            self._lose()
            return
        now, path = time.monotonic(), self._files.path_of(name)
        is_wanted = kind != "opened" and not (len(stamp := stamp_of(path)) > 1 and stamp[0] > EAGER_BYTES)
        self._inbox.put(FileEvent(kind, name, now, read_watched(path) if is_wanted else None, other))

    def _lose(self) -> None:
        if not self.is_dropping:
            self.is_dropping = True
            self._inbox.put(FileEvent("lost", "", time.monotonic()))


def _observer() -> Any:
    logging.getLogger("watchdog").setLevel(logging.CRITICAL)
    if sys.platform != "linux":
        return Observer()
    _patch_watchdog()
    from watchdog.observers.inotify import InotifyObserver

    return InotifyObserver(generate_full_events=True)


def _patch_watchdog() -> None:
    """Sets what watchdog has no option for. pyproject.toml admits only the major versions that this is tested with."""
    if VERSION_MAJOR >= 7:
        import_module("watchdog.observers.inotify_move_event_grouper").InotifyMoveEventGrouper.delay = PAIRING_SECONDS
        return
    import_module("watchdog.observers.inotify_buffer").InotifyBuffer.delay = PAIRING_SECONDS
    # watchdog 6 keeps every rename for ever, although only recursive watches need them.
    import_module("watchdog.observers.inotify_c").Inotify.remember_move_from_event = lambda *_: None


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
