"""Private directories, and private files that are either whole or absent."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from manifestctl.errors import ManifestctlError
from manifestctl.findings import Json
from manifestctl.store.reading import read_entry

FORMAT = 1
PARTIAL = ".partial"


def require_private(folder: Path) -> None:
    """Refuses a folder through which another user could read our secrets or plant a manifest."""
    status = folder.lstat()
    if stat.S_ISLNK(status.st_mode):
        fault = "is a symbolic link"
    elif not stat.S_ISDIR(status.st_mode):
        fault = "is not a directory"
    elif status.st_uid != os.geteuid():
        fault = f"belongs to another user ({status.st_uid})"
    elif status.st_mode & 0o022:
        fault = f"can be written by other users (mode {stat.S_IMODE(status.st_mode):04o})"
    else:
        return
    hint = "check what is in it, then make it a real directory of your own with mode 0700, or move it away"
    raise ManifestctlError(f"the state directory {folder} {fault}", "try sudo" if _is_roots(status) else hint)


def _is_roots(status: os.stat_result) -> bool:
    return status.st_uid == 0 and os.geteuid() != 0


def make_private(folder: Path) -> Path:
    """Creates the folder, whose parent must exist, or checks the one that is there."""
    with suppress(FileExistsError):
        folder.mkdir(0o700)
        sync_directory(folder.parent)
    require_private(folder)
    if stat.S_IMODE(folder.stat().st_mode) & 0o777 != 0o700:
        folder.chmod(0o700)
    return folder


def create(path: Path, content: bytes) -> None:
    """A new file of mode 0600, on disk when this returns. It never follows a link."""
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_whole(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds its old content or all of the new."""
    partial = path.with_name(f"{PARTIAL}-{os.getpid()}")
    try:
        create(partial, content)
        partial.replace(path)
    except BaseException:
        discard(partial)
        raise
    sync_directory(path.parent)


def discard(path: Path) -> None:
    """For clearing up, where a second failure must not hide the first."""
    with suppress(OSError):
        path.unlink()


def sync_directory(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except PermissionError:
        return  # A folder that may be written but not read cannot be synced.
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_record(path: Path, record: Json) -> None:
    write_whole(path, json.dumps({"version": FORMAT, **record}, indent=2).encode() + b"\n")


def read_record(path: Path) -> Json | None:
    """None where it is absent or damaged. One in a later format is refused, so that it is never overwritten."""
    try:
        record = json.loads(read_entry(path).content)
    except (FileNotFoundError, ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or not isinstance(record.get("version"), int):
        return None
    if record["version"] > FORMAT:
        message = f"{path} is in format {record['version']}, and this manifestctl reads format {FORMAT}"
        raise ManifestctlError(message, "upgrade manifestctl, or choose another --state-dir")
    return record


def has_shape(value: object, shape: Any) -> bool:
    """Whether the keys that a record has are of the right types. In a shape, `*` stands for any key."""
    if not isinstance(shape, dict):
        return isinstance(value, shape)
    if not isinstance(value, dict):
        return value is None
    return all(has_shape(item, shape.get(key) or shape.get("*", object)) for key, item in value.items())


def visible_names(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
