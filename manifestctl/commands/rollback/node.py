"""`rollback --all`: builds the requests that return every pod and its files to the last snapshot."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from manifestctl.checking.file import read_manifest
from manifestctl.checking.pod_files import files_of
from manifestctl.commands.rollback.host_files import credential_files, differing_files
from manifestctl.components.etcd import Etcd
from manifestctl.components.programs import start_order
from manifestctl.errors import ManifestctlError
from manifestctl.store.node_snapshot import NodeSnapshot, last_snapshot, snapshot_path
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.reading import is_absent
from manifestctl.store.revisions import BAD, GOOD, History, Revision, Timeline, timeline_of
from manifestctl.store.state import is_host_file
from manifestctl.writing.effects import accepted_pod
from manifestctl.writing.model import FileRequest, Request, Workspace


class NodeRollback(NamedTuple):
    """`left` pairs each file that stays as it is with the reason."""

    snapshot: NodeSnapshot
    requests: list[Request]
    left: list[tuple[str, str]]


class Restore(NamedTuple):
    """What some files go back to, with None for no file.

    `pods` are those that they define, before or after, and `reads` the host files that these pods read now.
    """

    contents: Mapping[str, bytes | None]
    pods: frozenset[str]
    reads: frozenset[str]
    notices: tuple[str, ...]

    def overlaps(self, other: "Restore") -> bool:
        shared = self.contents.keys() & {*other.contents, *other.reads} or self.reads & other.contents.keys()
        return bool(shared or self.pods & other.pods)


def node_rollback(workspace: Workspace) -> NodeRollback:
    """Pods that are new go last, since the others may need them until they are back."""
    snapshot, present = _snapshot(workspace), workspace.files()
    left = {name: "the snapshot did not record it" for name, number in snapshot.revisions.items() if number is None}
    targets = list(_targets(workspace, snapshot))
    differing = [differing_files(timeline, target, with_later_writes=True) for timeline, target in targets]
    uncopied = (path for files in differing for path in files.uncopied)
    left |= dict.fromkeys(uncopied, "it has changed, but there is no copy of it, or of a key that may belong to it")
    restores = []
    for (timeline, target), (contents, _) in zip(targets, differing, strict=True):
        # A file that only another pod read at the snapshot goes back with that one.
        own = (path for path in contents if path in target.files or path not in snapshot.revisions)
        files = {path: contents[path] for path in own if path not in left}
        name, content = timeline.history.name, timeline.history.content(target)
        if content == timeline.content and not files and not _is_unfinished(timeline):
            continue
        if folder := _newer_data(workspace, timeline, content):
            command = f"manifestctl rollback {shlex.quote(name)} --to {target.number}"
            left[name] = f"etcd has its data in {folder} now, and only `{command}` takes it off that"
        elif read_manifest(content or b"", workspace.policy).verdict == "accepted":
            notices = tuple(_notices(workspace, timeline, target, files))
            restores.append(_restore(workspace, name, timeline.content, {name: content, **files}, notices))
        else:
            left[name] = "no pod could run from what it held at the snapshot"
    added = [name for name in present if name not in snapshot.revisions]
    for name in sorted(added, key=lambda name: -start_order(accepted_pod(workspace, present[name]))):
        notices = (f"{name} was not there at the snapshot",)
        restores.append(_restore(workspace, name, present[name], {name: None}, notices))
    requests = [_request(workspace, snapshot, restore) for restore in _joined(restores)]
    return NodeRollback(snapshot, requests, list(left.items()))


def _snapshot(workspace: Workspace) -> NodeSnapshot:
    if snapshot := last_snapshot(workspace.store):
        return snapshot
    path = snapshot_path(workspace.store)
    fault = f"{path} is not a valid record" if path.exists() else "no snapshot of the whole node is on record"
    hint = "manifestctl history lists what there is, and manifestctl rollback NAME takes one pod back"
    raise ManifestctlError(f"{fault}; nothing was changed", hint)


def _targets(workspace: Workspace, snapshot: NodeSnapshot) -> Iterator[tuple[Timeline, Revision]]:
    """Yields each manifest's history with the revision that the snapshot has of it."""
    for name, number in snapshot.revisions.items():
        if number is None or is_host_file(name):
            continue
        timeline = timeline_of(workspace.store, name)
        if not (target := timeline.history.get(number)):
            message = f"the snapshot's revision {number} of {name} is purged or damaged; nothing was changed"
            raise ManifestctlError(message, "manifestctl rollback NAME takes one pod back")
        yield timeline, target


def _newer_data(workspace: Workspace, timeline: Timeline, target: bytes | None) -> str:
    """Returns the folder that etcd has moved to since `target`, if that holds data, which going back would drop."""
    if not (old := Etcd.of(accepted_pod(workspace, target))):
        return ""
    # The file may be broken or gone by now.
    recorded = (timeline.history.content(one) for one in reversed(timeline.revisions) if one.outcome not in BAD)
    pods = (accepted_pod(workspace, content) for content in chain([timeline.content], recorded))
    new = next(filter(None, map(Etcd.of, pods)), old)
    before, now = (one.host_folder("data-dir") for one in (old, new))
    has_moved = now and os.path.realpath(now) != os.path.realpath(before)
    return now if has_moved and not is_absent(f"{now}/member") else ""


def _restore(
    workspace: Workspace, name: str, present: bytes | None, contents: dict[str, bytes | None], notices: tuple[str, ...]
) -> Restore:
    pods = (read_manifest(content or b"", workspace.policy).name for content in (present, contents[name]))
    return Restore(contents, frozenset(filter(None, pods)), frozenset(files_of(present, workspace.policy)), notices)


def _is_unfinished(timeline: Timeline) -> bool:
    """Whether an earlier run put the files back, but did not see the pod work with them."""
    last = timeline.current
    return last is not None and last.action is Action.ROLLBACK and last.state not in (*GOOD, Outcome.INSTALLED)


def _notices(
    workspace: Workspace, timeline: Timeline, target: Revision, files: dict[str, bytes | None]
) -> Iterator[str]:
    yield f"{timeline.history.name} goes back to revision {target.number}"
    if target.outcome in BAD:
        yield f"its pod did not work then: {target.detail}"
    for path in sorted(credential_files(workspace, timeline, target, files)):
        yield f"{path} goes back too, which could let a retired credential in again"


def _joined(restores: Sequence[Restore]) -> list[Restore]:
    """Joins those that share a pod or a host file. Apart, one would hide the other's manifest, or mix old and new."""
    groups: list[Restore] = []
    for restore in restores:
        parts = [*(group for group in groups if group.overlaps(restore)), restore]
        joined = Restore(
            {name: content for part in parts for name, content in part.contents.items()},
            frozenset(pod for part in parts for pod in part.pods),
            frozenset(path for part in parts for path in part.reads),
            tuple(dict.fromkeys(notice for part in parts for notice in part.notices)),
        )
        groups = [*(group for group in groups if group not in parts), joined]
    return groups


def _request(workspace: Workspace, snapshot: NodeSnapshot, restore: Restore) -> Request:
    def rank(name: str) -> tuple[bool, bool, int]:
        content = None if is_host_file(name) else restore.contents[name]
        return is_host_file(name), content is None, start_order(accepted_pod(workspace, content))

    files = (
        _file(History(workspace.store, name), restore.contents[name]) for name in sorted(restore.contents, key=rank)
    )
    note = f"back to the snapshot of {snapshot.time}"
    return Request(Action.ROLLBACK, tuple(files), note, goes_back=True, notices=restore.notices)


def _file(history: History, content: bytes | None) -> FileRequest:
    """A manifest that has been enabled since is disabled again."""
    absences = [one.action for one in history.revisions() if one.sha256 is None]
    disables = content is None and absences[-1:] == [Action.DISABLE]
    return FileRequest(history.name, lambda _: content, disable=disables, metadata=history.last_metadata())
