"""Clears up after a writer or a guard that was killed, so that a set of files is all old or all new.

The last write of a transaction commits it. Before that, its records say what to put back.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.errors import ManifestctlError, describe
from manifestctl.store.files import PARTIAL, discard, visible_names
from manifestctl.store.lock import guard_of, locked, unregister_guard
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import KILLED, History, Revision, digest, recorded_host_files, recorded_names
from manifestctl.store.state import DisabledManifests, Store

# What a file holds for a moment while it is taken out of a live directory.
PLACEHOLDER = b"""\
# manifestctl is taking this file out. Its content is in the history, and it is safe to delete.
apiVersion: v1
kind: Pod
metadata:
  name: manifestctl-decoy
  annotations: {kubernetes.io/config.mirror: never-runs}
spec:
  containers: [{name: none, image: none}]
"""


class Recorded(NamedTuple):
    """A revision with the name of its file."""

    name: str
    revision: Revision


def open_store(directory: str, state_dir: str | None) -> Store:
    """Returns the store, after putting right any set of files that a killed writer has left mixed."""
    store = Store(directory, state_dir)
    if any(record.revision.transaction and record.revision.outcome is Outcome.WRITING for record in unfinished(store)):
        with locked(store, "recovery"):
            recover(store)
    return store


def unfinished(store: Store) -> list[Recorded]:
    """Every change closes those before it, so only the last few of a file can be open. Needs no lock."""
    store.check()
    names = [*recorded_names(store), *recorded_host_files(store)]
    return [
        Recorded(name, one) for name in names for one in History(store, name).revisions(last=5) if one.is_unfinished
    ]


def recover(store: Store) -> None:
    """Needs the lock."""
    transactions: dict[object, list[Recorded]] = defaultdict(list)
    try:
        for record in unfinished(store):
            transactions[record.revision.transaction or (record.name, record.revision.number)].append(record)
        for records in transactions.values():
            _close_or_undo(store, sorted(records, key=lambda record: record.revision.position))
        _clear_leftovers(store)
    except OSError as error:
        message = f"cannot close an unfinished change in {store.root}: {describe(error)}; nothing else was changed"
        raise ManifestctlError(message) from None


def has_landed(store: Store, record: Recorded) -> bool:
    """Whether the file holds the revision. The placeholder counts as a file that is taken out."""
    try:
        content = ManagedFile(store, record.name).read()
    except ManifestctlError:
        return False
    return content == PLACEHOLDER or digest(content) == record.revision.sha256


def undo(store: Store, records: Sequence[Recorded]) -> None:
    """Puts back what a transaction has written so far, last file first, and then forgets its revisions."""
    for record in reversed(records):
        if has_landed(store, record):
            _put_back(store, record)
    disabled = DisabledManifests(store)
    for name, revision in records:
        was_disabling = revision.sha256 is None and name in disabled.names()
        if was_disabling and disabled.content(name) == ManagedFile(store, name).read():
            disabled.drop(name)
        History(store, name).drop(revision.number)


def _put_back(store: Store, record: Recorded) -> None:
    history, file = History(store, record.name), ManagedFile(store, record.name)
    previous = history.latest(before=record.revision.number)
    content, current = history.content(previous) if previous else None, file.read()
    if content == current:
        return
    if content is None:
        file.delete(current)
    else:
        file.replace(current, content, record.revision.metadata)
    file.sync()


def _close_or_undo(store: Store, records: Sequence[Recorded]) -> None:
    for record in records:
        ManagedFile(store, record.name).sweep()
    was_committed = any(record.revision.outcome is Outcome.PENDING for record in records)
    if not (was_committed or all(has_landed(store, record) for record in records)):
        undo(store, records)
        return
    for name, revision in records:
        if revision.sha256 is None and has_landed(store, Recorded(name, revision)):
            _delete_placeholder(ManagedFile(store, name))
        History(store, name).close(revision, Outcome.UNKNOWN, KILLED)


def _delete_placeholder(file: ManagedFile) -> None:
    if file.read() == PLACEHOLDER:
        file.delete(PLACEHOLDER)


def _clear_leftovers(store: Store) -> None:
    places = ((store.root, "history/*"), (store.root, "files/**"), (store.root, "disabled"), (store.home, "guards"))
    for top, folder in places:
        for partial in top.glob(f"{folder}/{PARTIAL}*"):
            discard(partial)
    for name in visible_names(store.home / "guards"):
        if not guard_of(store, name):
            unregister_guard(store, name)
