"""The guard's right to a transaction's files and records, which it loses when someone else changes them."""

import os
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from manifestctl.errors import ManifestctlError
from manifestctl.store.lock import guard_of, locked, unregister_guard
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Outcome
from manifestctl.store.process import Process, process_of
from manifestctl.store.revisions import History
from manifestctl.store.state import Store
from manifestctl.writing.commit import Commit
from manifestctl.writing.model import FileChange
from manifestctl.writing.recovery import Recorded, has_landed, undo


class Overtaken(ManifestctlError):
    """The files are no longer the guard's to verify or to write."""


class Ownership:
    """`commit` is the one that the files are at: the change, and later its restore."""

    def __init__(self, store: Store, commit: Commit) -> None:
        self.store, self.commit = store, commit
        self._guarded = [change.name for change in commit.transaction.rollouts]
        self._process = process_of(os.getpid())

    def require(self) -> None:
        if not all(map(self._is_registered, self._guarded)):
            raise Overtaken("another change took over")
        if any(ManagedFile(self.store, one.name).read() != one.after for one in self.commit.transaction.changes):
            raise Overtaken("another program changed the file, so it is left as it is")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._lock():
            self.require()
            yield

    def take_charge(self, is_orphaned: bool) -> None:
        """Makes the records ours. Where the writer died halfway, it puts the files back instead, and raises."""
        with self._lock():
            records = self._open_records(self._process, self.commit.records[0].revision.process)
            if is_orphaned and not all(has_landed(self.store, record) for record in records):
                undo(self.store, records)
            # The pod may have been stopped for a file that never came.
            for name in filter(self._is_registered, self._guarded if is_orphaned else ()):
                ManagedFile(self.store, name).touch()
            self.require()
            if len(records) < len(self.commit.records):
                raise Overtaken("the change was withdrawn")
            self.adopt(self.commit)

    def adopt(self, commit: Commit) -> None:
        """Needs the lock."""
        self.commit = commit
        with suppress(OSError):
            for name, revision in commit.records:
                History(self.store, name).update(revision._replace(outcome=Outcome.PENDING, process=self._process))

    def close(self, outcome: Outcome, detail: str, stalled: bool = False) -> None:
        """Needs the lock. A record that cannot be written now is closed by the next change."""
        with suppress(OSError):
            for name, revision in self._open_records(self._process):
                History(self.store, name).close(revision, outcome, detail, stalled)

    def withdraw(self, names: Collection[str]) -> None:
        """Forgets the revisions of pods whose restart never came."""
        with self.locked():
            for name, revision in self._open_records(self._process):
                if name in names:
                    History(self.store, name).drop(revision.number)

    def release(self, outcome: Outcome, detail: str, stalled: bool) -> None:
        """Gives up the active_guards, and closes the records that are still open."""
        for change in self.commit.transaction.changes if outcome in (Outcome.UNKNOWN, Outcome.FAILED) else ():
            # A pod that was paused should not have to wait for the rescan.
            if change.pauses:
                ManagedFile(self.store, change.pauses.name).touch()
        with suppress(OSError, ManifestctlError), self._lock():
            for name in filter(self._is_registered, self._guarded):
                unregister_guard(self.store, name)
            self.close(outcome, detail, stalled)

    def _open_records(self, *holders: Process | None) -> list[Recorded]:
        """The number alone does not identify a record, since a withdrawn revision's number is given out again."""
        stored = ((name, History(self.store, name).get(revision.number)) for name, revision in self.commit.records)
        return [Recorded(name, revision) for name, revision in stored if revision and revision.process in holders]

    def _is_registered(self, name: str) -> bool:
        active = guard_of(self.store, name)
        return active is not None and active.guard == self._process

    def _lock(self) -> AbstractContextManager[None]:
        """Never gives up, since a rollback may depend on it."""
        return locked(self.store, f"guard of {', '.join(self._guarded)}", is_patient=True)


class OwnedManifest:
    """What a rollout may do to its manifest. Each method raises Overtaken where the guard has lost it."""

    def __init__(self, ownership: Ownership, change: FileChange) -> None:
        self._ownership, self._content = ownership, change.after
        self._file = ManagedFile(ownership.store, change.name)

    def require_ownership(self) -> None:
        self._ownership.require()

    def silence(self) -> None:
        # This only saves time, so a full disk is no reason to give up.
        with self._ownership.locked(), suppress(OSError):
            if self._content is not None:
                self._file.exchange(self._content, self._content)

    def announce(self) -> None:
        with self._ownership.locked():
            self._file.touch()
