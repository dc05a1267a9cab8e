"""The revisions of each file. Reading creates and locks nothing; writing needs the lock.

A revision is its content, as a plain file, and a record. The record is written last, so a revision either exists
whole or not at all.
"""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.findings import Json
from manifestctl.store.files import discard, read_record, visible_names, write_record, write_whole
from manifestctl.store.metadata import FileMetadata
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.process import Process
from manifestctl.store.state import Store, is_host_file

KEPT = 50
KILLED = "manifestctl was killed before it saw the effect"
OPEN = (Outcome.WRITING, Outcome.PENDING)
GOOD = (Outcome.HEALTHY, Outcome.RUNNING)
BAD = (Outcome.FAILED, Outcome.ROLLED_BACK)


class Revision(NamedTuple):
    """One state of a file. `sha256` is None where the file was taken out; then `metadata` says what it was like.

    `outcome` is None for content that was only found. `process` is the writer or the guard while the outcome is open.
    `stalled` is set where the kubelet never tried the content, so that the outcome says nothing about it.
    Revisions of several files that were written together share a `transaction`, and `position` is their order.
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
        return [revision for number in self._numbers()[-last:] if (revision := self.get(number))]

    def latest(self, before: int | None = None) -> Revision | None:
        numbers = (number for number in reversed(self._numbers()) if before is None or number < before)
        return next(filter(None, map(self.get, numbers)), None)

    def get(self, number: int) -> Revision | None:
        record = read_record(self.path(number, "json"))
        return _revision(number, record) if record else None

    def content(self, revision: Revision) -> bytes | None:
        """Returns None for a revision in which the file was absent."""
        if revision.sha256 is None:
            return None
        path = self.path(revision.number)
        content = path.read_bytes() if path.exists() else None
        if digest(content) != revision.sha256:
            raise ManifestctlError(f"revision {revision.number} of {self.name} is damaged: {path} has changed or gone")
        return content

    def last_metadata(self) -> FileMetadata | None:
        """Returns what the file was like when it was last taken out."""
        return next((revision.metadata for revision in reversed(self.revisions()) if revision.metadata), None)

    def path(self, number: int, kind: str = "yaml") -> Path:
        return self.folder / f"{number:06}.{kind}"

    def add(self, revision: Revision, content: bytes | None) -> Revision:
        """Stores it under the next number."""
        self.store.folder(*self._folders)
        revision = revision._replace(number=max(self._numbers(), default=0) + 1, sha256=digest(content))
        try:
            discard(self.path(revision.number))
            if content is not None:
                write_whole(self.path(revision.number), content)
            self.update(revision)
        except OSError:
            self.drop(revision.number)
            raise
        return revision

    def update(self, revision: Revision) -> Revision:
        write_record(self.path(revision.number, "json"), _record(revision))
        return revision

    def close(self, revision: Revision, outcome: Outcome, detail: str, stalled: bool = False) -> Revision:
        return self.update(revision._replace(outcome=outcome, detail=detail, process=None, stalled=stalled))

    def drop(self, number: int) -> None:
        for kind in ("json", "yaml", "log"):
            discard(self.path(number, kind))

    def prune(self) -> None:
        """Keeps the first revision, the newest ones, and the last that was seen to work."""
        if older := self._numbers()[1:-KEPT]:
            good = [revision.number for revision in self.revisions() if revision.outcome in GOOD]
            for number in set(older) - set(good[-1:]):
                self.drop(number)

    def _numbers(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in visible_names(self.folder) if name.endswith(".json"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())


def _record(revision: Revision) -> Json:
    record = revision._asdict()
    metadata = record.pop("metadata")
    return record | {
        "outcome": revision.outcome or "",
        "process": revision.process._asdict() if revision.process else None,
        "traits": metadata._asdict() if metadata else None,
    }


def _revision(number: int, record: Json) -> Revision | None:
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
            position=int(record.get("position", 0)),
            **texts,
        )
    except (KeyError, TypeError, ValueError):
        return None
