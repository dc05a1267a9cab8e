"""Gathers the events of one save, and works out what the kubelet may have read during it."""

from collections.abc import Iterator, Sequence

from manifestctl.commands.watch.manifest_files import ManifestFiles
from manifestctl.commands.watch.notifier import BACKLOG, FileEvent
from manifestctl.commands.watch.save_methods import VIM_PROBES, is_scratch, is_stream_editors, original_of
from manifestctl.commands.watch.watched_file import WatchedFile, read_watched, stamp_of
from manifestctl.store.reading import Entry

# Seconds. A batch ends after a QUIET spell or at the age of USUAL_WAIT; an unfinished save gets UNFINISHED_WAIT.
QUIET, USUAL_WAIT, UNFINISHED_WAIT = 0.010, 0.025, 0.6
# vim makes its backup just before it writes and deletes it just after, so a batch with one waits for a longer spell.
BACKUP_QUIET = 0.03
# Content that lasts for less than this may be gone before the kubelet reads it.
SHORT_LIVED = 0.03
# More separate changes than this in one batch are told as one.
MOST_REPORTS = 20
REMOVALS = ("deleted", "left")


class EventBatch:
    def __init__(self, files: ManifestFiles) -> None:
        self._files = files
        self.events: list[FileEvent] = []
        self.is_announced = False
        self._unfinished: set[str] = set()
        self._expects_more = False

    def add(self, event: FileEvent) -> None:
        self.events.append(event)
        if event.name.endswith("~") or event.name in VIM_PROBES:
            self._expects_more = event.kind not in REMOVALS or event.name in VIM_PROBES
        if event.kind == "left" and event.other == f"{event.name}~":
            self._unfinished.add(event.name)
        elif event.kind in REMOVALS:
            self._unfinished.discard(event.name)
        elif is_scratch(event.name) or (event.file and not event.file.exists):
            self._unfinished.add(event.name)
        elif event.kind in ("closed", "arrived"):
            self._unfinished.discard(event.name)
        elif self._is_written(event):
            self._unfinished.add(event.name)

    def _is_written(self, event: FileEvent) -> bool:
        """Tells a write, which a close will end, from a new link or a change of mode, which nothing follows."""
        file, known = event.file, self._files.states.get(event.name, WatchedFile())
        is_closed = any(earlier.kind == "closed" and earlier.name == event.name for earlier in self.events[-4:])
        if event.name.startswith(".") or (is_closed and event.kind == "modified"):
            return False
        if file is None:
            return event.kind == "modified" and stamp_of(self._files.path_of(event.name))[:2] != known.stamp[:2]
        if not file.entry or file.entry.kind != "file" or file.is_link:
            return False
        return not file.is_shared if event.kind == "created" else file.content_key != known.content_key

    @property
    def is_unfinished(self) -> bool:
        return bool(self._unfinished)

    @property
    def due(self) -> float:
        first, last = self.events[0].time, self.events[-1].time
        if len(self.events) >= BACKLOG:
            return last
        if self._unfinished:
            return first + UNFINISHED_WAIT
        if self._expects_more:
            return min(last + BACKUP_QUIET, first + UNFINISHED_WAIT)
        return min(last + QUIET, first + (UNFINISHED_WAIT if self.is_announced else USUAL_WAIT))

    def saves(self) -> list[list[FileEvent]]:
        """Splits the events into groups that share no file, and reads the files that were not read yet."""
        late = {
            name: read_watched(self._files.path_of(name)) for name in {e.name for e in self.events if e.file is None}
        }
        events = [event._replace(file=event.file or late[event.name]) for event in self.events]
        ends = {key: at for at, event in enumerate(events) for key in _keys(event)}
        saves: list[list[FileEvent]] = []
        reach = -1
        for at, event in enumerate(events):
            if at > reach:
                saves.append([])
            saves[-1].append(event)
            reach = max(reach, at + (event.name in VIM_PROBES), *(ends[key] for key in _keys(event)))
        return saves if len(saves) <= MOST_REPORTS else [events]


def _keys(event: FileEvent) -> Iterator[str]:
    return (original_of(name) for name in (event.name, event.other) if name)


def prompt_reads(events: Sequence[FileEvent], files: ManifestFiles) -> list[Entry | None]:
    """Returns what a kubelet that reacts at once reads at each event. A file that we missed is inferred."""
    return [_entry(event) or _inferred(event.name, events, files) for event in events]


def slow_reads(events: Sequence[FileEvent], files: ManifestFiles) -> list[Entry | None]:
    """Returns what a kubelet reads that comes a moment late to each event."""
    reads: list[Entry | None] = []
    following: dict[str, tuple[float, Entry | None]] = {}
    for event in reversed(events):
        time, entry = following.get(event.name, (float("inf"), None))
        is_unreadable = bool(event.file and event.file.error)
        own = _inferred(event.name, events, files) if is_unreadable else _entry(event)
        reads.append(entry if time - event.time < SHORT_LIVED else own)
        following[event.name] = (event.time, reads[-1])
    return reads[::-1]


def saw_everything(events: Sequence[FileEvent]) -> bool:
    """Returns False where a content came and went before we could read it."""
    arrivals: set[tuple[str, object]] = set()
    for event in events:
        if event.kind in (*REMOVALS, "closed") or event.name.startswith("."):
            continue
        if not (event.file and event.file.entry):
            return False
        if event.kind in ("arrived", "created"):
            if (event.name, event.file.stamp) in arrivals:
                return False
            arrivals.add((event.name, event.file.stamp))
    return True


def _entry(event: FileEvent) -> Entry | None:
    return event.file.entry if event.file else None


def _inferred(name: str, events: Sequence[FileEvent], files: ManifestFiles) -> Entry | None:
    """Guesses a missed file's content: from a rename, from the file that it backs up, or from its past."""
    renames = [event for event in events if event.name == name and event.other]
    # The kubelet seldom catches the temporary file of sed or perl, which is renamed as soon as it is written.
    if renames and renames[-1].kind == "left" and not is_stream_editors(name):
        arrival = (event for event in events if event.kind == "arrived" and event.other == name)
        if entry := next(map(_entry, arrival), None):
            return entry
    sources = [event.other for event in renames if event.kind == "arrived"]
    known = (files.versions.get(source) for source in (*sources, original_of(name)))
    return next((version.entry for version in known if version), None)
