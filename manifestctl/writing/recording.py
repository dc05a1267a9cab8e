"""Keeps the history of a transaction: nothing is overwritten or taken out before it is on record. Needs the lock."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from manifestctl.checking.file import CheckSettings
from manifestctl.checking.pod_files import files_of
from manifestctl.errors import ManifestctlError
from manifestctl.node.health.judge import HealthState
from manifestctl.secrets.keys import holds_private_key
from manifestctl.status.pod_status import PodStatus
from manifestctl.store.managed_file import ManagedFile, metadata_of
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.process import process_of, timestamp, user_name
from manifestctl.store.readers import add_readers
from manifestctl.store.revisions import GOOD, History, Revision, digest
from manifestctl.store.state import DisabledManifests, Store, is_host_file
from manifestctl.writing.model import FileChange, Transaction, Workspace
from manifestctl.writing.recovery import PLACEHOLDER, Recorded, has_landed, undo

Digests = Mapping[str, str | None]


def record_state(store: Store, policy: CheckSettings, name: str, content: bytes | None) -> Revision | None:
    """Returns the revision of a file as it is now, and adds it first where another program has written it.

    A manifest is recorded with the host files that its pod reads, so a change to one of those makes a revision too.
    """
    files = {} if is_host_file(name) else record_host_files(store, files_of(content, policy))
    return _record_found(store, name, content, files)


def record_host_files(store: Store, files: Mapping[str, bytes | None]) -> Digests:
    for path, content in files.items():
        _record_found(store, path, content, {})
    return {path: digest(content) for path, content in files.items()}


def _record_found(store: Store, name: str, content: bytes | None, files: Digests) -> Revision | None:
    history = History(store, name)
    latest = history.latest()
    if latest is None and content is None:
        return None
    if latest and latest.sha256 == digest(content) and (not files or files == latest.files):
        if content is not None and not (latest.is_private or history.has_content(latest)):
            history.keep_content(latest, content)
        return latest
    is_private = is_host_file(name) and holds_private_key(content)
    found = Revision(0, _last_written(store, [name, *files]), Action.FOUND, files=files, is_private=is_private)
    return history.add(found, content)


def mark_failing(history: History, revision: Revision, reason: str) -> None:
    """Records that a revision's pod was down, unless it was seen to work earlier: the cause may then lie elsewhere."""
    if revision.outcome not in (*GOOD, Outcome.PENDING, Outcome.FAILED):
        history.close(revision, Outcome.FAILED, reason)


@contextmanager
def recorded(workspace: Workspace, transaction: Transaction) -> Iterator[list[Recorded]]:
    """Records the transaction before the block writes it. If the block fails halfway, the files are put back."""
    store = workspace.store
    for change in transaction.changes:
        if change.put_for:
            add_readers(store, change.name, change.put_for)
    for change in transaction.changes:
        _record_before(workspace, change)
    revisions = [_revision_after(workspace, transaction, change) for change in transaction.changes]
    shared = secrets.token_hex(8) if len(revisions) > 1 else ""
    records: list[Recorded] = []
    try:
        for position, (change, revision) in enumerate(zip(transaction.changes, revisions, strict=True)):
            added = History(store, change.name).add(
                revision._replace(transaction=shared, position=position), change.after
            )
            records.append(Recorded(change.name, added))
            if change.disables and change.before is not None:
                DisabledManifests(store).put(change.name, change.before)
        yield records
    except BaseException:
        # What cannot be undone now stays on record, and the next command tries again.
        with suppress(OSError, ManifestctlError):
            if not _is_written(store, transaction.changes, records):
                undo(store, records)
        raise
    with suppress(OSError):
        for change in transaction.changes:
            if change.enables:
                DisabledManifests(store).drop(change.name)
            History(store, change.name).prune()


def _record_before(workspace: Workspace, change: FileChange) -> None:
    """This is the one moment at which a private key is copied, since it is about to be lost."""
    history = History(workspace.store, change.name)
    revision = record_state(workspace.store, workspace.policy, change.name, change.before)
    if revision and change.before is not None and not history.has_content(revision):
        history.keep_content(revision, change.before)


def _revision_after(workspace: Workspace, transaction: Transaction, change: FileChange) -> Revision:
    written = {other.name: other for other in transaction.changes if not other.is_manifest}
    files = files_of(change.after, workspace.planned(transaction).policy) if change.is_manifest else {}
    record_host_files(workspace.store, {path: files[path] for path in files if path not in written})
    return Revision(
        0,
        timestamp(),
        transaction.action,
        user_name(),
        transaction.message,
        Outcome.WRITING,
        process=process_of(os.getpid()),
        metadata=metadata_of(workspace.store.directory / change.name) if change.after is None else None,
        files={path: digest(content) for path, content in files.items()},
        replaced={path: digest(other.before) for path, other in written.items() if other != change},
        is_private=not change.is_manifest and holds_private_key(change.after),
    )


def _last_written(store: Store, names: Sequence[str]) -> str:
    """A file that is gone has no time of its own, so it gets the present one."""
    try:
        return timestamp(max((store.directory / name).stat().st_mtime for name in names))
    except FileNotFoundError:
        return timestamp()


def _is_written(store: Store, changes: Sequence[FileChange], records: Sequence[Recorded]) -> bool:
    is_whole = len(records) == len(changes) and any(change.writes for change in changes)
    return is_whole and all(has_landed(store, record) for record in records)


def record_manifest(store: Store, policy: CheckSettings, name: str) -> Revision | None:
    """Returns the revision of a manifest and the files that it reads, and adds it if need be. Needs the lock.

    It returns None while a change of ours is under way, since the guard expects its revision to be the last.
    """
    history, content = History(store, name), ManagedFile(store, name).read()
    if content == PLACEHOLDER or any(one.is_pending or one.is_unfinished for one in history.revisions(last=1)):
        return None
    revision = record_state(store, policy, name, content)
    for pruned in (name, *(revision.files if revision else ())):
        History(store, pruned).prune()
    return revision


def mark_files_working(store: Store, revision: Revision) -> None:
    """Gives a working manifest's outcome to its host files, so that a rollback of one alone finds this content."""
    for path in revision.files:
        history = History(store, path)
        if revision.outcome and revision.outcome in GOOD and (latest := history.latest()) and latest.outcome is None:
            history.close(latest, revision.outcome, revision.detail)


def outcome_seen(pod: PodStatus) -> tuple[Outcome | None, str]:
    """Returns what a pod's state says about its files. One that works proves them only if it runs with them."""
    if pod.state in (HealthState.UNKNOWN, HealthState.STARTING) or pod.has_lost_lease:
        return None, pod.reason or "its pod could not be seen"
    if pod.state not in (HealthState.HEALTHY, HealthState.RUNNING, HealthState.COMPLETED):
        return Outcome.FAILED, pod.reason
    if pod.differences:
        return None, f"what runs differs from the file in: {', '.join(pod.differences)}"
    if pod.stale:
        return None, f"the pod runs with an older {', '.join(pod.stale)}"
    if pod.state is HealthState.HEALTHY:
        return Outcome.HEALTHY, "the pod passed its probes"
    return Outcome.RUNNING, "the pod was up, and no probe tells if it works"
