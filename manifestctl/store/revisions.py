"""The revisions of each manifest. Reading creates and locks nothing; writing is done under the lock.

A revision is its content, as a plain file, and a record. The record is written last, so a revision either exists
whole or not at all.
"""

import hashlib
from pathlib import Path
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.findings import Json
from manifestctl.store.files import discard, read_record, visible_names, write_record, write_whole
from manifestctl.store.metadata import FileMetadata
from manifestctl.store.process import Process
from manifestctl.store.state import Store

KEPT = 50
OPEN = ("writing", "pending")
KILLED = "manifestctl was killed before it saw the effect"
GOOD = ("healthy", "running")
BAD = ("failed", "rolled-back")


class Revision(NamedTuple):
    """One state of a file. `sha256` is None where the file was taken out; then `traits` say what it was like.

    `action` is the command, or `found` for content that another program wrote. `outcome` is that of the command,
    empty for what was found, `writing` just before the swap and `pending` while `process` verifies it.
    `stalled` is set where the kubelet never tried it, so that its outcome says nothing about the content.
    """

    number: int
    time: str
    action: str
    user: str = ""
    message: str = ""
    outcome: str = ""
    detail: str = ""
    sha256: str | None = None
    process: Process | None = None
    traits: FileMetadata | None = None
    stalled: bool = False

    @property
    def is_pending(self) -> bool:
        """Whether a writer or a guard is still at work on it."""
        return self.outcome in OPEN and self.process is not None and self.process.is_alive

    @property
    def is_unfinished(self) -> bool:
        """Whether its writer or guard died before there was an outcome. The next change closes it."""
        return self.outcome in OPEN and not self.is_pending

    @property
    def state(self) -> str:
        """The outcome for a reader: never `writing`, and `pending` only while that is true."""
        return "pending" if self.is_pending else "unknown" if self.outcome in OPEN else self.outcome


def digest(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


def recorded_names(store: Store) -> list[str]:
    """The file names that have a history, whether or not they are still in the directory."""
    return visible_names(store.root / "history")


class History:
    def __init__(self, store: Store, name: str) -> None:
        store.check()
        self.store, self.name = store, name
        self.folder = store.root / "history" / name

    def revisions(self, last: int = 0) -> list[Revision]:
        """Oldest first: all, or the `last` few. The very first is kept for good, as the baseline."""
        return [revision for number in self._numbers()[-last:] if (revision := self.get(number))]

    def latest(self) -> Revision | None:
        return next((revision for number in reversed(self._numbers()) if (revision := self.get(number))), None)

    def get(self, number: int) -> Revision | None:
        record = read_record(self.path(number, "json"))
        return _revision(number, record) if record else None

    def content(self, revision: Revision) -> bytes | None:
        """None for a revision in which the file was absent."""
        if revision.sha256 is None:
            return None
        path = self.path(revision.number)
        content = path.read_bytes() if path.exists() else None
        if digest(content) != revision.sha256:
            raise ManifestctlError(f"revision {revision.number} of {self.name} is damaged: {path} has changed or gone")
        return content

    def path(self, number: int, kind: str = "yaml") -> Path:
        return self.folder / f"{number:06}.{kind}"

    def add(self, revision: Revision, content: bytes | None) -> Revision:
        """Stores it under the next number."""
        self.store.folder("history", self.name)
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
        parts = {"process": revision.process, "traits": revision.traits}
        record = {**revision._asdict(), **{key: part._asdict() if part else None for key, part in parts.items()}}
        write_record(self.path(revision.number, "json"), record)
        return revision

    def close(self, revision: Revision, outcome: str, detail: str, stalled: bool = False) -> Revision:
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


def _revision(number: int, record: Json) -> Revision | None:
    texts = {key: str(record.get(key) or "") for key in ("time", "action", "user", "message", "outcome", "detail")}
    try:
        process = Process(**record["process"]) if record.get("process") else None
        traits = FileMetadata(**record["traits"]) if record.get("traits") else None
        stalled = bool(record.get("stalled"))
        return Revision(number, **texts, sha256=record["sha256"], process=process, traits=traits, stalled=stalled)
    except (KeyError, TypeError):
        return None
