"""Gets file events from watchdog 6 or 7, and reads each file as soon as its event arrives."""

import logging
import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from typing import Any, Literal, NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.version import VERSION_MAJOR

from manifestctl.commands.watch.manifest_files import ManifestFiles
from manifestctl.commands.watch.watched_file import WatchedFile, read_watched, stamp_of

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
