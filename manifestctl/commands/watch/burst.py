"""Gathers the events of one save, and works out what the kubelet may have read during it."""

from collections.abc import Iterator, Sequence

from manifestctl.commands.watch.files import Files
from manifestctl.commands.watch.habits import VIM_PROBES, is_scratch, is_stream_editors, original_of
from manifestctl.commands.watch.notifier import BACKLOG, Event
from manifestctl.commands.watch.sight import Sight, look, stamp_of
from manifestctl.store.reading import Entry

# Seconds. A burst ends after a QUIET spell, and when it is PROMPT old. A save that is visibly unfinished gets PATIENCE.
QUIET, PROMPT, PATIENCE = 0.010, 0.025, 0.6
# vim makes its backup just before it writes and deletes it just after, so a burst with one waits for a longer spell.
BACKUP_QUIET = 0.03
# Content that lasts for less than this may be gone before the kubelet reads it.
FLEETING = 0.03
# More separate changes than this in one burst are told as one.
MOST_ACCOUNTS = 20
REMOVALS = ("deleted", "left")


class Burst:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.events: list[Event] = []
        self.is_announced = False
        self._unfinished: set[str] = set()
        self._expects_more = False

    def add(self, event: Event) -> None:
        self.events.append(event)
        if event.name.endswith("~") or event.name in VIM_PROBES:
            self._expects_more = event.kind not in REMOVALS or event.name in VIM_PROBES
        if event.kind == "left" and event.other == f"{event.name}~":
            self._unfinished.add(event.name)
        elif event.kind in REMOVALS:
            self._unfinished.discard(event.name)
        elif is_scratch(event.name) or (event.sight and not event.sight.exists):
            self._unfinished.add(event.name)
        elif event.kind in ("closed", "arrived"):
            self._unfinished.discard(event.name)
        elif self._is_written(event):
            self._unfinished.add(event.name)

    def _is_written(self, event: Event) -> bool:
        """Tells a write, which a close will end, from a new link or a change of mode, which nothing follows."""
        sight, known = event.sight, self._files.sights.get(event.name, Sight())
        is_closed = any(earlier.kind == "closed" and earlier.name == event.name for earlier in self.events[-4:])
        if event.name.startswith(".") or (is_closed and event.kind == "modified"):
            return False
        if sight is None:
            return event.kind == "modified" and stamp_of(self._files.path_of(event.name))[:2] != known.stamp[:2]
        if not sight.entry or sight.entry.kind != "file" or sight.is_link:
            return False
        return not sight.is_shared if event.kind == "created" else sight.substance != known.substance

    @property
    def is_unfinished(self) -> bool:
        return bool(self._unfinished)

    @property
    def due(self) -> float:
        first, last = self.events[0].time, self.events[-1].time
        if len(self.events) >= BACKLOG:
            return last
        if self._unfinished:
            return first + PATIENCE
        if self._expects_more:
            return min(last + BACKUP_QUIET, first + PATIENCE)
        return min(last + QUIET, first + (PATIENCE if self.is_announced else PROMPT))

    def saves(self) -> list[list[Event]]:
        """The events, each with its sight, cut wherever no file's story goes on."""
        late = {name: look(self._files.path_of(name)) for name in {e.name for e in self.events if e.sight is None}}
        events = [event._replace(sight=event.sight or late[event.name]) for event in self.events]
        ends = {key: at for at, event in enumerate(events) for key in _keys(event)}
        saves: list[list[Event]] = []
        reach = -1
        for at, event in enumerate(events):
            if at > reach:
                saves.append([])
            saves[-1].append(event)
            reach = max(reach, at + (event.name in VIM_PROBES), *(ends[key] for key in _keys(event)))
        return saves if len(saves) <= MOST_ACCOUNTS else [events]


def _keys(event: Event) -> Iterator[str]:
    return (original_of(name) for name in (event.name, event.other) if name)


def prompt_reads(events: Sequence[Event], files: Files) -> list[Entry | None]:
    """What a kubelet that reacts at once finds at each event. A file that was gone before we looked is inferred."""
    return [_entry(event) or _inferred(event.name, events, files) for event in events]


def slow_reads(events: Sequence[Event], files: Files) -> list[Entry | None]:
    """What a kubelet finds that comes a moment late to each event."""
    reads: list[Entry | None] = []
    following: dict[str, tuple[float, Entry | None]] = {}
    for event in reversed(events):
        time, entry = following.get(event.name, (float("inf"), None))
        is_unreadable = bool(event.sight and event.sight.error)
        own = _inferred(event.name, events, files) if is_unreadable else _entry(event)
        reads.append(entry if time - event.time < FLEETING else own)
        following[event.name] = (event.time, reads[-1])
    return reads[::-1]


def saw_everything(events: Sequence[Event]) -> bool:
    """False where a content came and went before we could look at it."""
    arrivals: set[tuple[str, object]] = set()
    for event in events:
        if event.kind in (*REMOVALS, "closed") or event.name.startswith("."):
            continue
        if not (event.sight and event.sight.entry):
            return False
        if event.kind in ("arrived", "created"):
            if (event.name, event.sight.stamp) in arrivals:
                return False
            arrivals.add((event.name, event.sight.stamp))
    return True


def _entry(event: Event) -> Entry | None:
    return event.sight.entry if event.sight else None


def _inferred(name: str, events: Sequence[Event], files: Files) -> Entry | None:
    """The content that a rename carried to or from it, or that of the file whose backup it is, or its last one."""
    renames = [event for event in events if event.name == name and event.other]
    # The kubelet seldom catches the temporary file of sed or perl, which is renamed as soon as it is written.
    if renames and renames[-1].kind == "left" and not is_stream_editors(name):
        arrival = (event for event in events if event.kind == "arrived" and event.other == name)
        if entry := next(map(_entry, arrival), None):
            return entry
    sources = [event.other for event in renames if event.kind == "arrived"]
    known = (files.versions.get(source) for source in (*sources, original_of(name)))
    return next((version.entry for version in known if version), None)
