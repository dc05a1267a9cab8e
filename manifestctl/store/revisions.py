"""The revisions of each file. Reading creates and locks nothing; writing needs the lock.

A revision is its content, as a plain file, and a record. The record is written last, so a revision either exists
whole or not at all.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from manifestctl.errors import ManifestctlError, UsageError
from manifestctl.findings import Json
from manifestctl.store.files import discard, has_shape, read_record, visible_names, write_record, write_whole
from manifestctl.store.managed_file import FileMetadata, ManagedFile
from manifestctl.store.node_snapshot import last_snapshot
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.process import Process
from manifestctl.store.reading import read_entry
from manifestctl.store.state import Store, is_host_file

KEPT = 50
KILLED = "manifestctl was killed before it saw the effect"
OPEN = (Outcome.WRITING, Outcome.PENDING)
GOOD = (Outcome.HEALTHY, Outcome.RUNNING)
BAD = (Outcome.FAILED, Outcome.ROLLED_BACK)
RECORD_SHAPE = {
    "sha256": str | None,
    "position": int,
    "process": {"pid": int, "start": str},
    "traits": {"mode": int, "uid": int, "gid": int, "attributes": {"*": str}, "link": str | None},
    "files": {"*": str | None},
    "replaced": {"*": str | None},
}


class Revision(NamedTuple):
    """One state of a file. `sha256` is None where the file was taken out; then `metadata` says what it was like.

    `outcome` is None for content that was only found. `process` is the writer or the guard while the outcome is open.
    `stalled` is set where the kubelet never tried the content, so that the outcome says nothing about it.
    Revisions of several files that were written together share a `transaction`, and `position` is their order.
    `files` has the digest of each host file that a manifest's pod read, and `replaced` that of each other host file
    before the transaction wrote it. None stands for no file. Of content that `is_private`, only the digest was kept.
    """

    number: int
    time: str
    action: Action
    user: str = ""
    message: str = ""
    outcome: Outcome | None = None
    detail: str = ""
    sha256: str | None = None
    process: Process | None = None
    metadata: FileMetadata | None = None
    stalled: bool = False
    transaction: str = ""
    position: int = 0
    files: Mapping[str, str | None] = {}
    replaced: Mapping[str, str | None] = {}
    is_private: bool = False

    @property
    def is_observed(self) -> bool:
        """Whether we only recorded this state, and did not bring it about."""
        return self.action in (Action.FOUND, Action.SNAPSHOT)

    @property
    def is_pending(self) -> bool:
        """Whether a writer or a guard is still at work on it."""
        return self.outcome in OPEN and self.process is not None and self.process.is_alive

    @property
    def is_unfinished(self) -> bool:
        """Whether its writer or guard died before there was an outcome. The next change closes it."""
        return self.outcome in OPEN and not self.is_pending

    @property
    def state(self) -> Outcome | None:
        """The outcome for a reader: never `writing`, and `pending` only while that is true."""
        if self.outcome not in OPEN:
            return self.outcome
        return Outcome.PENDING if self.is_pending else Outcome.UNKNOWN


def digest(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


def recorded_names(store: Store) -> list[str]:
    """Returns the manifests that have a history, whether or not they are still in the directory."""
    return visible_names(store.root / "history")


def recorded_host_files(store: Store) -> list[str]:
    top = str(store.root / "files")
    return sorted(folder.removeprefix(top) for folder, _, names in os.walk(top) if names and folder != top)


class History:
    """`name` is a manifest's file name, or the absolute path of a host file."""

    def __init__(self, store: Store, name: str) -> None:
        store.check()
        self.store, self.name = store, name
        self._folders = ("files", *Path(name).parts[1:]) if is_host_file(name) else ("history", name)
        self.folder = store.root.joinpath(*self._folders)

    def revisions(self, last: int = 0) -> list[Revision]:
        """Returns all revisions, or the `last` few, oldest first."""
        return [revision for number in self.numbers()[-last:] if (revision := self.get(number))]

    def latest(self, before: int | None = None) -> Revision | None:
        numbers = (number for number in reversed(self.numbers()) if before is None or number < before)
        return next(filter(None, map(self.get, numbers)), None)

    def get(self, number: int) -> Revision | None:
        record = read_record(self.path(number, "json"))
        return _revision(number, record) if record else None

    def content(self, revision: Revision) -> bytes | None:
        """Returns None for a revision in which the file was absent."""
        if revision.sha256 is None:
            return None
        if (content := self._stored(revision)) is not None:
            return content
        if revision.is_private:
            raise ManifestctlError(f"revision {revision.number} of {self.name} is a private key, and has no copy")
        path = self.path(revision.number)
        raise ManifestctlError(f"revision {revision.number} of {self.name} is damaged: {path} has changed or gone")

    def has_content(self, revision: Revision) -> bool:
        return revision.sha256 is None or self._stored(revision) is not None

    def content_with(self, sha256: str) -> bytes | None:
        """Returns the content with that digest, if any revision has a sound copy of it."""
        copies = (self._stored(revision) for revision in reversed(self.revisions()) if revision.sha256 == sha256)
        return next((content for content in copies if content is not None), None)

    def damaged(self) -> list[str]:
        """Says of each revision that cannot be used what is wrong with it."""
        faults = []
        for number in self.numbers():
            if (revision := self.get(number)) is None:
                faults.append(f"revision {number} is damaged: {self.path(number, 'json')} is not a valid record")
            elif not (revision.is_private or self.has_content(revision)):
                faults.append(f"revision {number} is damaged: {self.path(number)} has changed or gone")
        return faults

    def last_metadata(self) -> FileMetadata | None:
        """Returns what the file was like when it was last taken out."""
        return next((revision.metadata for revision in reversed(self.revisions()) if revision.metadata), None)

    def path(self, number: int, kind: str = "yaml") -> Path:
        return self.folder / f"{number:06}.{kind}"

    def add(self, revision: Revision, content: bytes | None) -> Revision:
        """Stores it under the next number."""
        self.store.folder(*self._folders)
        revision = revision._replace(number=max(self.numbers(), default=0) + 1, sha256=digest(content))
        try:
            discard(self.path(revision.number))
            if content is not None and not revision.is_private:
                write_whole(self.path(revision.number), content)
            self.update(revision)
        except OSError:
            self.drop(revision.number)
            raise
        return revision

    def keep_content(self, revision: Revision, content: bytes) -> None:
        """Stores the content of a revision that has no sound copy."""
        write_whole(self.path(revision.number), content)

    def update(self, revision: Revision) -> Revision:
        write_record(self.path(revision.number, "json"), _record(revision))
        return revision

    def close(self, revision: Revision, outcome: Outcome, detail: str, stalled: bool = False) -> Revision:
        return self.update(revision._replace(outcome=outcome, detail=detail, process=None, stalled=stalled))

    def drop(self, number: int) -> None:
        for kind in ("json", "yaml", "log"):
            discard(self.path(number, kind))

    def prune(self) -> None:
        """Keeps the first revision, the newest ones, the last that was seen to work, and that of the last snapshot."""
        if older := self.numbers()[1:-KEPT]:
            good = [revision.number for revision in self.revisions() if revision.outcome in GOOD]
            snapshot = last_snapshot(self.store)
            for number in set(older) - {*good[-1:], snapshot.revisions.get(self.name) if snapshot else None}:
                self.drop(number)

    def numbers(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in visible_names(self.folder) if name.endswith(".json"))
        return sorted({int(stem) for stem in stems if stem.isdecimal()})

    def _stored(self, revision: Revision) -> bytes | None:
        with suppress(OSError):
            entry = read_entry(self.path(revision.number))
            if entry.kind == "file" and digest(entry.content) == revision.sha256:
                return entry.content
        return None


def _record(revision: Revision) -> Json:
    record = revision._asdict()
    metadata = record.pop("metadata")
    record["private"] = record.pop("is_private")
    return record | {
        "outcome": revision.outcome or "",
        "process": revision.process._asdict() if revision.process else None,
        "traits": metadata._asdict() if metadata else None,
    }


def _revision(number: int, record: Json) -> Revision | None:
    """Returns None for a record that has been damaged, or edited into another shape."""
    if not has_shape(record, RECORD_SHAPE):
        return None
    texts = {key: str(record.get(key) or "") for key in ("time", "user", "message", "detail", "transaction")}
    try:
        return Revision(
            number,
            action=Action(record["action"]),
            outcome=Outcome(record["outcome"]) if record.get("outcome") else None,
            sha256=record["sha256"],
            process=Process(**record["process"]) if record.get("process") else None,
            metadata=FileMetadata(**record["traits"]) if record.get("traits") else None,
            stalled=bool(record.get("stalled")),
            position=record.get("position", 0),
            files=record.get("files") or {},
            replaced=record.get("replaced") or {},
            is_private=bool(record.get("private")),
            **texts,
        )
    except (KeyError, TypeError, ValueError):
        return None


class Timeline(NamedTuple):
    history: History
    revisions: list[Revision]
    content: bytes | None

    @property
    def current(self) -> Revision | None:
        """The last revision, or None where another program has changed the file since."""
        return next((one for one in self.revisions[-1:] if one.sha256 == digest(self.content)), None)

    def files_changed_by(self, revision: Revision) -> list[str]:
        """Returns the host files that were written with the revision, or have changed since the one before."""
        earlier = [one.files for one in self.revisions if one.number < revision.number and one.files]
        before = earlier[-1] if earlier else {}
        changed = {path for path, sha256 in revision.files.items() if before.get(path, sha256) != sha256}
        return sorted(changed | revision.replaced.keys())

    def numbered(self, number: int) -> Revision:
        if revision := next((one for one in self.revisions if one.number == number), None):
            return revision
        name = self.history.name
        if number in self.history.numbers() and self.history.get(number) is None:
            path = self.history.path(number, "json")
            raise ManifestctlError(f"revision {number} of {name} is damaged: {path} is not a valid record")
        raise UsageError(f"{name} has no revision {number}", f"manifestctl history {name} lists those that are kept")


class NoHistory(ManifestctlError):
    def __init__(self, name: str, hint: str = "") -> None:
        hint = hint or "revisions begin with the first change by manifestctl, or with manifestctl snapshot"
        super().__init__(f"{name} has no earlier revision", hint)


def timeline_of(store: Store, name: str) -> Timeline:
    history, content = History(store, name), ManagedFile(store, name).read()
    # A writer that was killed before its swap leaves a revision that never was.
    revisions = [one for one in history.revisions() if one.outcome != Outcome.WRITING or one.sha256 == digest(content)]
    return Timeline(history, revisions, content)


def removed_manifests(store: Store) -> dict[str, bytes]:
    """Returns the last content of each manifest that has a history and is no longer in the directory."""
    store.check()
    found = {}
    for name in recorded_names(store):
        if not os.path.lexists(store.directory / name):
            history = History(store, name)
            if revisions := [one for one in history.revisions() if one.sha256]:
                sound = next(filter(history.has_content, reversed(revisions)), None)
                found[name] = (sound and history.content(sound)) or b""
    return found
