"""`history` without a name: the revisions of all files in one timeline."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.status.outside_changes import ChangedFile, node_changes
from manifestctl.store.node_snapshot import NodeSnapshot, last_snapshot
from manifestctl.store.revisions import (
    History,
    Revision,
    Timeline,
    digest,
    recorded_host_files,
    recorded_names,
    timeline_of,
)
from manifestctl.store.state import Store, is_host_file


class Entry(NamedTuple):
    timeline: Timeline
    revision: Revision


class NodeHistory(NamedTuple):
    """`entries` are oldest first. `unrecorded` are the changes by other programs that have no revision yet."""

    entries: list[Entry]
    unrecorded: list[ChangedFile]
    snapshot: NodeSnapshot | None
    damaged: list[str]


def node_history(store: Store) -> NodeHistory:
    store.check()
    timelines = [_timeline(store, name) for name in (*recorded_names(store), *recorded_host_files(store))]
    timed = sorted((pair for timeline in timelines for pair in _timed(timeline)), key=lambda pair: pair[0])
    of_pods = {entry.revision.transaction for _, entry in timed if not is_host_file(entry.timeline.history.name)}
    changed = {file.name: file for change in node_changes(store).changes for file in change.files}
    unrecorded = [file for file in changed.values() if not _is_recorded(store, file)]
    return NodeHistory(
        [entry for _, entry in timed if _has_own_row(entry, of_pods - {""})],
        sorted(unrecorded, key=lambda file: (file.time is None, file.time)),
        last_snapshot(store),
        [f"{one.history.name}: {fault}" for one in timelines for fault in one.history.damaged()],
    )


def _timeline(store: Store, name: str) -> Timeline:
    """One file that cannot be read must not hide the history of the rest."""
    with suppress(ManifestctlError):
        return timeline_of(store, name)
    return Timeline(History(store, name), History(store, name).revisions(), None)


def _timed(timeline: Timeline) -> Iterator[tuple[tuple[str, int], Entry]]:
    """Yields each entry with its place in time. A file's revisions keep their order, whatever date a copy had."""
    moment = ("", 0)
    for revision in timeline.revisions:
        # Times are in whole seconds. Within one, the moment at which it was stored decides.
        stored = 0
        for kind in ("json", "yaml"):
            with suppress(OSError):
                stored = timeline.history.path(revision.number, kind).stat().st_mtime_ns
        moment = max(moment, (revision.time, stored))
        yield moment, Entry(timeline, revision)


def _has_own_row(entry: Entry, transactions_of_pods: set[str]) -> bool:
    """A host file shows with the revision of its pod, unless we wrote it for no pod."""
    if not is_host_file(entry.timeline.history.name):
        return True
    return not entry.revision.is_observed and entry.revision.transaction not in transactions_of_pods


def _is_recorded(store: Store, file: ChangedFile) -> bool:
    latest = History(store, file.name).latest()
    return latest is not None and latest.sha256 == digest(file.content)
