"""Private copies for the editor. Each has a folder of its own, which also takes the editor's swap and backup files."""

import os
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

from manifestctl.store.files import create, has_shape, read_record, visible_names, write_record
from manifestctl.store.process import Process, process_of, timestamp, user_name
from manifestctl.store.reading import read_entry
from manifestctl.store.revisions import digest
from manifestctl.store.state import Store, is_host_file

RECORD = ".draft.json"


class Draft(NamedTuple):
    """`base` is the SHA-256 of the file that it was copied from, or None for a new file."""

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


def new_draft(store: Store, name: str, content: bytes | None) -> Draft:
    store.prepare()
    folder = Path(tempfile.mkdtemp(prefix="draft-", dir=store.folder("drafts")))
    draft = Draft(folder / _draft_name(name), digest(content), "")
    try:
        create(draft.path, content or b"")
        return draft.take()
    except OSError:
        draft.delete()
        raise


def _draft_name(name: str) -> str:
    """A host file's draft keeps its extension for the editor, and its folder shows as a checksum."""
    if not is_host_file(name):
        return name
    return f"{zlib.crc32(os.fsencode(name)):08x}-{os.path.basename(name)[-100:]}"


def left_drafts(store: Store, name: str) -> list[Draft]:
    """Those that no running `edit` has open, oldest first."""
    store.check()
    found = []
    for folder in visible_names(store.root / "drafts"):
        path = store.root / "drafts" / folder / _draft_name(name)
        if not (path.is_file() and (record := read_record(path.with_name(RECORD)))):
            continue
        # A damaged record must not cost the user the draft.
        holder = record.get("process") if has_shape(record, {"process": {"pid": int}}) else None
        if not (holder and Process(holder.get("pid", 0), holder.get("start", "")).is_alive):
            found.append(Draft(path, record.get("base"), str(record.get("user") or "someone")))
    return sorted(found, key=lambda draft: draft.path.stat().st_mtime_ns)
