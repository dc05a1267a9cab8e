"""Private copies for the editor. Each has a folder of its own, which also takes the editor's swap and backup files."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from manifestctl.store.files import create, read_record, visible_names, write_record
from manifestctl.store.process import Process, process_of, timestamp, user_name
from manifestctl.store.reading import read_entry
from manifestctl.store.revisions import digest
from manifestctl.store.state import Store

KEPT = 10
RECORD = ".draft.json"


class Draft(NamedTuple):
    """`base` is the SHA-256 of the manifest that it was copied from."""

    path: Path
    base: str | None
    user: str

    def read(self) -> bytes:
        """A draft that the editor has deleted is an empty one."""
        if not self.path.is_file():
            return b""
        # An editor that saves by renaming leaves the mode of its own choice.
        if not self.path.is_symlink():
            self.path.chmod(0o600)
        return read_entry(self.path).content

    @property
    def saved(self) -> str:
        return timestamp(self.path.stat().st_mtime)

    def take(self) -> "Draft":
        """Marks it as open in this process, so that no other `edit` offers it."""
        record = {"base": self.base, "user": user_name(), "process": process_of(os.getpid())._asdict()}
        write_record(self.path.with_name(RECORD), record)
        return self

    def delete(self) -> None:
        shutil.rmtree(self.path.parent, ignore_errors=True)


def new_draft(store: Store, name: str, content: bytes) -> Draft:
    store.prepare()
    for old in left_drafts(store, name)[: -KEPT + 1]:
        old.delete()
    draft = Draft(Path(tempfile.mkdtemp(prefix="draft-", dir=store.folder("drafts"))) / name, digest(content), "")
    try:
        create(draft.path, content)
        return draft.take()
    except OSError:
        draft.delete()
        raise


def left_drafts(store: Store, name: str) -> list[Draft]:
    """Those that no running `edit` has open, oldest first."""
    store.check()
    found = []
    for folder in visible_names(store.root / "drafts"):
        path = store.root / "drafts" / folder / name
        record = read_record(path.with_name(RECORD)) if path.is_file() else None
        if record and not Process(**record["process"]).is_alive:
            found.append(Draft(path, record["base"], record["user"]))
    return sorted(found, key=lambda draft: draft.path.stat().st_mtime_ns)
