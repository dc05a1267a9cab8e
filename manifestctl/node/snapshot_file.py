"""A snapshot of etcd as a file: the database, then its SHA-256. It is what `etcdctl snapshot save` writes."""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from manifestctl.errors import ManifestctlError
from manifestctl.node.etcd import EtcdClient
from manifestctl.store.files import PARTIAL, discard, sync_directory

Progress = Callable[[int, int], None]
MIB = 1 << 20
# etcd may keep its data on the same disk, and stops when that is full.
SPARE_BYTES = 256 * MIB
DIGEST_BYTES = hashlib.sha256().digest_size
# A bbolt database has this number after the header of its first page, and is a whole number of blocks long.
MAGIC, MAGIC_AT, BLOCK_BYTES = (0xED0CDAED).to_bytes(4, "little"), 16, 512
PACKED = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ": "xz", b"BZh": "bzip2"}


class BadSnapshot(ManifestctlError):
    """The message says what is wrong with the file, without naming it."""


def is_database(file: BinaryIO) -> bool:
    return os.pread(file.fileno(), len(MAGIC), MAGIC_AT) == MAGIC


def verify(file: BinaryIO) -> None:
    size, head = os.fstat(file.fileno()).st_size, os.pread(file.fileno(), 8, 0)
    if packer := next((name for start, name in PACKED.items() if head.startswith(start)), None):
        raise BadSnapshot(f"is packed with {packer}", "unpack it first")
    if not is_database(file):
        raise BadSnapshot("is no snapshot of etcd" if size else "is empty")
    if size % BLOCK_BYTES != DIGEST_BYTES:
        hint = "for the data of a stopped etcd, name the directory that holds member/snap/db"
        raise BadSnapshot("has no checksum at its end: it is cut short, or a copy of etcd's own file", hint)
    digest, end = hashlib.sha256(), size - DIGEST_BYTES
    for start in range(0, end, MIB):
        digest.update(os.pread(file.fileno(), min(MIB, end - start), start))
    if digest.digest() != os.pread(file.fileno(), DIGEST_BYTES, end):
        raise BadSnapshot("does not match its checksum: it is damaged")


def require_room(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size + SPARE_BYTES:
        raise OSError(f"it needs {(size + SPARE_BYTES) // MIB + 1} MiB, and {free // MIB} are free")


def save(etcd: EtcdClient, path: Path, progress: Progress = lambda *_: None) -> int:
    """Returns the size. The file gets its name only once it is on disk and has been read back."""
    size, partial = etcd.status().size, path.with_name(f"{PARTIAL}-{os.getpid()}")
    require_room(path.parent, size)
    try:
        with open(_create(partial), "w+b") as file:
            etcd.snapshot(file, size, progress)
            file.flush()
            os.fsync(file.fileno())
            verify(file)
            if not os.fstat(file.fileno()).st_nlink:
                # Python follows the link only where a descriptor is given too.
                os.link(f"/proc/self/fd/{file.fileno()}", partial, src_dir_fd=file.fileno())
            size = file.tell()
        partial.replace(path)
    finally:
        discard(partial)
    sync_directory(path.parent)
    return size


def _create(partial: Path) -> int:
    """A file without a name leaves nothing behind, even after a kill. NFS has no such files."""
    discard(partial)
    with suppress(OSError):
        return os.open(partial.parent, os.O_RDWR | os.O_TMPFILE, 0o600)
    return os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
