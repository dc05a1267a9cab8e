"""Keeps the history of a write: nothing is overwritten or taken out before it is on record. Needs the lock."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from manifestctl.errors import ManifestctlError, describe
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.metadata import FileMetadata, metadata_of
from manifestctl.store.process import process_of, timestamp, user_name
from manifestctl.store.revisions import GOOD, History, Revision, digest
from manifestctl.writing.model import FileChange
from manifestctl.writing.placeholder import PLACEHOLDER
from manifestctl.writing.recovery import withdraw


def record_found(history: History, slot: ManagedFile, content: bytes | None) -> Revision | None:
    """The revision of what is there now. It is added where another program has written it."""
    latest = history.latest()
    if (latest.sha256 if latest else None) == digest(content):
        return latest
    written = timestamp(None if content is None else slot.path.stat().st_mtime)
    return history.add(Revision(0, written, "found"), content)


def mark_failing(history: History, revision: Revision, reason: str) -> None:
    """So that `rollback` passes it over. One that was seen to work keeps its outcome: the cause may lie elsewhere."""
    if revision.outcome not in (*GOOD, "pending", "failed"):
        history.close(revision, "failed", reason)


@contextmanager
def recorded(history: History, slot: ManagedFile, step: FileChange) -> Iterator[Revision]:
    """Records the step before the block performs it, and forgets it if the block fails before it has landed."""
    traits = metadata_of(slot.path) if step.after is None else None
    entry = Revision(0, timestamp(), step.action, user_name(), step.message, "writing", traits=traits)
    revision = history.add(entry._replace(process=process_of(os.getpid())), step.after)
    try:
        if step.action == "disable" and step.before is not None:
            DisabledManifests(history.store).put(step.name, step.before)
        yield revision
    except BaseException:
        if slot.read() not in (PLACEHOLDER, step.after) or step.before == step.after:
            withdraw(history, revision)
        raise
    with suppress(OSError):
        _clear_shelf(history, step)
        history.prune()


def _clear_shelf(history: History, step: FileChange) -> None:
    shelf = DisabledManifests(history.store)
    if step.name in shelf.names() and shelf.path(step.name).read_bytes() == step.after:
        shelf.drop(step.name)


def former_traits(history: History, step: FileChange) -> FileMetadata | None:
    """What a file that comes back was like when it was taken out."""
    if step.before is not None or step.action not in ("enable", "rollback", "auto-rollback"):
        return None
    return next((revision.traits for revision in reversed(history.revisions()) if revision.traits), None)


@contextmanager
def explained(slot: ManagedFile, step: FileChange) -> Iterator[None]:
    """Turns a failing system call into a message that says what the manifest now has."""
    try:
        yield
    except OSError as error:
        content = slot.read()
        if content == step.before:
            state = "it was not created" if content is None else "it is untouched"
        elif content == PLACEHOLDER:
            state = "it holds a harmless placeholder, which the next change removes"
        else:
            state = "the change was made, but may not have reached the disk"
        hint = "try sudo" if isinstance(error, PermissionError) else ""
        raise ManifestctlError(f"cannot write {slot.path}: {describe(error)}; {state}", hint) from None
