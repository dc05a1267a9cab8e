"""`diff`: chooses the two states to compare."""

from collections.abc import Mapping
from typing import NamedTuple

from manifestctl.checking.file import CheckSettings, read_manifest
from manifestctl.checking.pod_files import files_of
from manifestctl.pod import difference
from manifestctl.status.outside_changes import OutsideChange, node_changes
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.revisions import History, NoHistory, Revision, Timeline, digest
from manifestctl.store.state import Store, is_host_file


class FileComparison(NamedTuple):
    """None stands for no file. Where `is_digest_only`, the two differ, but one of them was never copied."""

    name: str
    old: bytes | None = None
    new: bytes | None = None
    is_digest_only: bool = False


class RevisionDiff(NamedTuple):
    """`files` has the named file first, and then each host file that differs."""

    old_number: int
    files: list[FileComparison]


class PodDiff(NamedTuple):
    """`files` has one comparison for each file of the change."""

    change: OutsideChange
    files: list[FileComparison]
    differences: list[difference.Difference]


class NodeDiff(NamedTuple):
    """`unknown` pairs each manifest that could not be compared with the reason."""

    pods: list[PodDiff]
    unknown: list[tuple[str, str]]


def compare_node(store: Store, policy: CheckSettings) -> NodeDiff:
    """Holds every pod against the last revision that we wrote or snapshotted."""
    changes, unknown = node_changes(store)
    pods = []
    for change in changes:
        files = [
            _file(store, one.name, one.recorded, digest(one.content), {one.name: one.content}) for one in change.files
        ]
        pods.append(PodDiff(change, files, pod_differences(files[0], policy)))
    return NodeDiff(pods, unknown)


def pod_differences(file: FileComparison, policy: CheckSettings) -> list[difference.Difference]:
    """Returns the flags and fields that differ. There are none unless the kubelet accepts both sides."""
    if is_host_file(file.name) or file.old is None or file.new is None:
        return []
    old, new = read_manifest(file.old, policy), read_manifest(file.new, policy)
    return difference.compare(old.pod, new.pod) if old.verdict == new.verdict == "accepted" else []


def compare(timeline: Timeline, policy: CheckSettings, old: int | None, new: int | None) -> RevisionDiff:
    """By default it takes the last change: from the newest revision that differs to the files as they are now."""
    name, newer = timeline.history.name, None if new is None else timeline.numbered(new)
    present = {} if newer else {name: timeline.content}
    if not (newer or is_host_file(name)):
        present |= files_of(timeline.content, policy)
        written = {path for one in timeline.revisions for path in one.replaced} - present.keys()
        present |= {path: ManagedFile(timeline.history.store, path).read() for path in sorted(written)}
    after = _digests(name, newer) if newer else {path: digest(content) for path, content in present.items()}
    if old is None:
        if not timeline.revisions:
            raise NoHistory(name)
        newest = new or timeline.revisions[-1].number
        differing = (one for one in timeline.revisions if one.number <= newest and _differs(_digests(name, one), after))
        old = max((one.number for one in differing), default=newest)
    older = timeline.numbered(old)
    before: dict[str, str | None] = {}
    for between in reversed([one for one in timeline.revisions if old < one.number <= (new or one.number)]):
        before |= between.replaced
    before |= _digests(name, older)
    if not older.is_private:
        timeline.history.content(older)
    changed = [path for path in after if path == name or before.get(path, after[path]) != after[path]]
    return RevisionDiff(
        old, [_file(timeline.history.store, path, before[path], after[path], present) for path in changed]
    )


def _digests(name: str, revision: Revision) -> dict[str, str | None]:
    return {name: revision.sha256, **revision.files}


def _differs(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> bool:
    return any(before[path] != after[path] for path in before.keys() & after.keys())


def _file(
    store: Store, path: str, before: str | None, after: str | None, present: Mapping[str, bytes | None]
) -> FileComparison:
    history = History(store, path)
    old = history.content_with(before) if before else None
    new = present[path] if path in present else history.content_with(after) if after else None
    if before == after:
        return FileComparison(path, new, new)
    if (digest(old), digest(new)) != (before, after):
        return FileComparison(path, is_digest_only=True)
    return FileComparison(path, old, new)
