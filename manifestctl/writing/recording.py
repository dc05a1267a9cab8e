"""Keeps the history of a transaction: nothing is overwritten or taken out before it is on record. Needs the lock."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from manifestctl.errors import ManifestctlError
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.metadata import metadata_of
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.process import process_of, timestamp, user_name
from manifestctl.store.revisions import GOOD, History, Revision, digest
from manifestctl.store.state import Store
from manifestctl.writing.model import FileChange, Transaction
from manifestctl.writing.recovery import Recorded, has_landed, undo


def record_found(store: Store, name: str, content: bytes | None) -> Revision | None:
    """Returns the revision of what is there now, and adds it first where another program has written it."""
    history = History(store, name)
    latest = history.latest()
    if (latest.sha256 if latest else None) == digest(content):
        return latest
    written = timestamp(None if content is None else ManagedFile(store, name).path.stat().st_mtime)
    return history.add(Revision(0, written, Action.FOUND), content)


def mark_failing(history: History, revision: Revision, reason: str) -> None:
    """Makes `rollback` pass it over. One that was seen to work keeps its outcome: the cause may lie elsewhere."""
    if revision.outcome not in (*GOOD, Outcome.PENDING, Outcome.FAILED):
        history.close(revision, Outcome.FAILED, reason)


@contextmanager
def recorded(store: Store, transaction: Transaction) -> Iterator[list[Recorded]]:
    """Records the transaction before the block writes it. If the block fails halfway, the files are put back."""
    shared = secrets.token_hex(8) if len(transaction.changes) > 1 else ""
    blank = Revision(0, timestamp(), transaction.action, user_name(), transaction.message, Outcome.WRITING)
    blank = blank._replace(process=process_of(os.getpid()), transaction=shared)
    records: list[Recorded] = []
    try:
        for position, change in enumerate(transaction.changes):
            record_found(store, change.name, change.before)
            metadata = metadata_of(store.directory / change.name) if change.after is None else None
            revision = History(store, change.name).add(
                blank._replace(metadata=metadata, position=position), change.after
            )
            records.append(Recorded(change.name, revision))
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


def _is_written(store: Store, changes: Sequence[FileChange], records: Sequence[Recorded]) -> bool:
    is_whole = len(records) == len(changes) and any(change.writes for change in changes)
    return is_whole and all(has_landed(store, record) for record in records)
