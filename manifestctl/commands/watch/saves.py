"""Gathers the events of one save, recognises the program behind it, and works out what the kubelet may have read."""

import re
from collections.abc import Iterator, Sequence

from manifestctl.commands.watch.manifest_files import ManifestFiles, WatchedFile, read_watched, stamp_of
from manifestctl.commands.watch.notifier import BACKLOG, FileEvent
from manifestctl.store.reading import Entry

# vim tests with this name, and then with every 123rd after it, whether it can create a file.
VIM_PROBES = ("4913", "5036", "5159")
SED_TEMPORARY = re.compile(r"sed[A-Za-z0-9]{6}")
PERL_TEMPORARY = re.compile(r"XX[A-Za-z0-9]{6}|[A-Za-z0-9]{8}")
# Seconds. A batch ends after a QUIET spell or at the age of USUAL_WAIT; an unfinished save gets UNFINISHED_WAIT.
QUIET, USUAL_WAIT, UNFINISHED_WAIT = 0.010, 0.025, 0.6
# vim makes its backup just before it writes and deletes it just after, so a batch with one waits for a longer spell.
BACKUP_QUIET = 0.03
# Content that lasts for less than this may be gone before the kubelet reads it.
SHORT_LIVED = 0.03
# More separate changes than this in one batch are told as one.
MOST_REPORTS = 20
REMOVALS = ("deleted", "left")


def is_scratch(name: str) -> bool:
    """Tells whether a known program removes this name again before its save is over."""
    return name in VIM_PROBES or SED_TEMPORARY.fullmatch(name) is not None


def is_stream_editors(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (SED_TEMPORARY, PERL_TEMPORARY))


def original_of(name: str) -> str:
    return name.removesuffix("~")


def subject_of(events: Sequence[FileEvent]) -> str:
    """Returns the file that the writer meant to change."""
    names = [event.name for event in events if not event.name.startswith(".")] or [events[-1].name]
    return next((name for name in reversed(names) if name not in VIM_PROBES and name[:-1] not in names), names[-1])


def save_method_of(events: Sequence[FileEvent], subject: str, identical: str) -> str:
    """Names the way in which `subject` was saved, if it is known. `identical` is a file with its content."""
    own = [event for event in events if event.name == subject and event.kind != "closed"]
    kinds = [event.kind for event in own]
    source = next((event.other for event in own if event.kind == "arrived"), "")
    moved_to = next((event.other for event in own if event.kind == "left"), "")
    if backup := [event for event in events if event.name == f"{subject}~"]:
        is_kept = backup[-1].kind not in ("deleted", "left")
        return f"vim's save, which {'leaves' if is_kept else 'makes and deletes'} the backup {subject}~"
    if kinds[-2:] == ["arrived", "left"] and own[-1].file and own[-1].file.exists:
        return "an atomic exchange, as manifestctl makes it"
    if SED_TEMPORARY.fullmatch(source):
        return f"sed -i, which leaves the backup {moved_to}" if moved_to else "sed -i"
    if any(event.name == source and event.kind == "created" for event in events) and not source.startswith("."):
        program = "perl -i" if PERL_TEMPORARY.fullmatch(source) else "a save"
        return f"{program} by way of the visible name {source}"
    if identical and kinds[:1] == ["created"] and not (own[-1].file and own[-1].file.is_link):
        return f"a copy of {identical}"
    if kinds[:2] == ["deleted", "created"]:
        return "install or git, which delete the file and create it anew"
    return ""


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
