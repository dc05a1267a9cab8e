"""Finds what other programs have done to a pod's files since the last revision that we wrote or snapshotted."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.names import contents
from manifestctl.errors import ManifestctlError
from manifestctl.status.host_files import last_written
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.node_snapshot import last_snapshot
from manifestctl.store.outcomes import Action
from manifestctl.store.process import timestamp
from manifestctl.store.revisions import History, Revision, digest, recorded_names, timeline_of
from manifestctl.store.state import Store


class ChangedFile(NamedTuple):
    """`recorded` is the digest on record. None stands for no file, and for the time of a deletion that nobody saw."""

    name: str
    recorded: str | None
    content: bytes | None
    time: str | None

    @property
    def kind(self) -> str:
        if self.content is None:
            return "deleted"
        return "changed" if self.recorded else "added"


class OutsideChange(NamedTuple):
    """The `files` of the manifest `name` that differ from `revision`. That is None for a pod that is new."""

    name: str
    revision: Revision | None
    files: tuple[ChangedFile, ...]

    @property
    def time(self) -> str | None:
        return max((file.time for file in self.files if file.time), default=None)


class NodeChanges(NamedTuple):
    """`unknown` pairs each manifest that could not be compared with the reason."""

    changes: list[OutsideChange]
    unknown: list[tuple[str, str]]


def last_accepted(revisions: list[Revision]) -> Revision | None:
    """Returns the last revision that we wrote or snapshotted. What `watch --record` has only found does not count."""
    return next((one for one in reversed(revisions) if one.action is not Action.FOUND), None)


def outside_change(store: Store, name: str) -> OutsideChange | None:
    """Returns None where nothing differs, and where there is no record to differ from."""
    timeline = timeline_of(store, name)
    revision = last_accepted(timeline.revisions)
    latest = timeline.history.latest()
    # During a change of ours the files may be old or new, and a removal that was cut off may leave a placeholder.
    if not (revision and latest) or latest.is_pending or (latest.is_unfinished and latest.sha256 is None):
        return None
    files = list(_host_files(store, revision))
    if digest(timeline.content) != revision.sha256:
        files.insert(0, _changed(store, name, revision.sha256, timeline.content, revision.time))
    return OutsideChange(name, revision, tuple(files)) if files else None


def node_changes(store: Store) -> NodeChanges:
    """Covers every manifest that is in the directory or on record. Only a snapshot shows that one is new."""
    snapshot, present = last_snapshot(store), dict(contents(str(store.directory)))
    found = NodeChanges([], [])
    for name in sorted({*present, *recorded_names(store)}):
        try:
            if last_accepted(History(store, name).revisions()):
                found.changes.extend(filter(None, [outside_change(store, name)]))
            elif name in present and snapshot and name not in snapshot.revisions:
                added = _changed(store, name, None, present[name], snapshot.time)
                found.changes.append(OutsideChange(name, None, (added,)))
            elif name in present:
                found.unknown.append((name, "manifestctl has neither written nor snapshotted it"))
        except ManifestctlError as error:
            found.unknown.append((name, str(error)))
    return found


def _host_files(store: Store, revision: Revision) -> Iterator[ChangedFile]:
    for path, sha256 in revision.files.items():
        # We may have written it since, without a new revision of this pod.
        revisions = reversed(History(store, path).revisions())
        recorded = next((one.sha256 for one in revisions if one.sha256 == sha256 or not one.is_observed), sha256)
        # Nothing is claimed about a file that cannot be read.
        with suppress(ManifestctlError):
            if digest(content := ManagedFile(store, path).read()) != recorded:
                yield _changed(store, path, recorded, content, revision.time)


def _changed(store: Store, name: str, recorded: str | None, content: bytes | None, since: str) -> ChangedFile:
    path = str(store.directory / name)
    try:
        time: str | None = timestamp(last_written(path))
        # A copy that keeps its old date was still made after the record.
        if time and time < since:
            time = timestamp(os.stat(path).st_ctime)
    except OSError:
        latest = History(store, name).latest()
        time = latest.time if latest and latest.sha256 is None else None
    return ChangedFile(name, recorded, content, time)
