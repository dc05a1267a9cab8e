"""The only code that writes a manifest, or a host file that a pod reads.

A name always holds a whole file: content is staged where the kubelet does not look, synced, and put in place by
one system call. The caller holds the lock. A program that takes no lock is noticed up to the moment before that call.
"""

import ctypes
import errno
import os
import stat
import struct
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from manifestctl.document.limits import MAX_BYTES
from manifestctl.errors import Exit, ManifestctlError, describe
from manifestctl.store.files import create, discard, make_private, sync_directory
from manifestctl.store.reading import read_entry
from manifestctl.store.state import Store, is_host_file

ACL = "system.posix_acl_access"
LABEL = "security.selinux"
# These vouch for the old bytes, and the kernel writes them itself.
SIGNATURES = ("security.ima", "security.evm")
AT_FDCWD, RENAME_EXCHANGE = -100, 2
NO_EXCHANGE = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


class FileMetadata(NamedTuple):
    """An owner of -1 leaves the writer's own. Extended attributes are in hex, so that they can be stored."""

    mode: int
    uid: int
    gid: int
    attributes: dict[str, str]
    link: str | None = None


def metadata_of(path: Path) -> FileMetadata:
    """Returns that of the file that `path` leads to, or of a new file: 0600, labelled like its directory."""
    link = os.readlink(path) if path.is_symlink() else None
    if not os.path.exists(path):
        folder = next(parent for parent in path.parents if parent.exists())
        label = {name: value for name, value in _attributes(folder).items() if name == LABEL}
        return FileMetadata(0o600, -1, -1, label, link)
    status = path.stat()
    return FileMetadata(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, _attributes(path), link)


def readable_by(path: Path, users: Iterable[int]) -> FileMetadata | None:
    """Returns the metadata of a new file that belongs to the first of these users, and that the others may read."""
    if not (uids := list(dict.fromkeys(users))):
        return None
    metadata = metadata_of(path)._replace(uid=uids[0], gid=os.getegid())
    if len(uids) == 1:
        return metadata
    # Linux's form of an ACL: a version, then the tag, the rights and the id of each entry, sorted by tag and id.
    entries = [(1, 6, -1), *((2, 4, uid) for uid in sorted(uids[1:])), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    return metadata._replace(mode=0o640, attributes=metadata.attributes | {ACL: acl.hex()})


def apply_metadata(metadata: FileMetadata, path: Path) -> None:
    """The owner goes first, since chown clears some mode bits; the mode last, since it may forbid the rest."""
    status, present = path.stat(), _attributes(path)
    if metadata.uid != -1 and (metadata.uid, metadata.gid) != (status.st_uid, status.st_gid):
        os.chown(path, metadata.uid, metadata.gid)
    if ACL in present and ACL not in metadata.attributes:
        os.removexattr(path, ACL)
    for name in sorted(metadata.attributes, key=lambda name: name == ACL):
        if present.get(name) != metadata.attributes[name]:
            os.setxattr(path, name, bytes.fromhex(metadata.attributes[name]))
    path.chmod(metadata.mode)


def make_folders(path: Path) -> None:
    """Creates the folders that a new host file lacks. The umask would keep out a pod that is not root."""
    if not (folder := path.parent).is_dir():
        make_folders(folder)
        folder.mkdir()
        folder.chmod(0o755)


def _attributes(path: Path) -> dict[str, str]:
    try:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return {}
        raise
    return {name: os.getxattr(path, name).hex() for name in names if name not in SIGNATURES}


class Conflict(ManifestctlError):
    """The file no longer holds what the change was based on."""

    exit_code = Exit.FAULTS

    def __init__(self, path: Path) -> None:
        message = f"{path} was changed by someone else meanwhile; their content stays, and ours was not written"
        super().__init__(message, "look at the file again, and repeat the change")


class ManagedFile:
    """One name in the directory, or the absolute path of a host file.

    `staged_inside` becomes true once the file had to be staged beside its target, under a dot name.
    """

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self.path = store.directory / name
        self.staged_inside = False

    def read(self) -> bytes | None:
        """None where there is no file, or only a link that leads nowhere."""
        try:
            entry = read_entry(self.path)
        except FileNotFoundError:
            return None
        except OSError as error:
            hint = "manifests are usually readable only by root; try sudo" if error.errno == errno.EACCES else ""
            raise ManifestctlError(f"cannot read {self.path}: {describe(error)}", hint) from None
        if entry.kind not in ("file", "dangling"):
            hint = "" if is_host_file(self.name) else "manifestctl validate says what to do with it"
            raise ManifestctlError(f"{self.path} is not a regular file", hint)
        if len(entry.content) >= MAX_BYTES:
            if is_host_file(self.name):
                raise ManifestctlError(f"{self.path} is 10 MiB or more, too large for a revision")
            message = f"{self.path} is 10 MiB or more, too large for the kubelet and for a revision"
            raise ManifestctlError(message, "move it out of the directory")
        return entry.content if entry.kind == "file" else None

    def refuse_dangling_link(self) -> None:
        if self.path.is_symlink() and not os.path.exists(self.path):
            hint = "there is no content to keep: delete it with rm"
            raise ManifestctlError(f"{self.path} is a link that leads nowhere", hint)

    def replace(self, expected: bytes | None, content: bytes, metadata: FileMetadata | None = None) -> None:
        """One rename. A link stays, and its target is replaced. `metadata` brings back a file that was taken out."""
        if metadata and metadata.link and not os.path.lexists(self.path) and self._holds(metadata.link, content):
            self.path.symlink_to(metadata.link)
            return
        target = Path(os.path.realpath(self.path))
        if is_host_file(self.name):
            make_folders(target)
        self._install(
            target, expected, lambda staged: _stage(staged, content, metadata or metadata_of(target)), os.replace
        )
        if target != self.path:
            self.touch()

    def exchange(self, expected: bytes, content: bytes) -> bool:
        """Swaps in `content` so that the kubelet takes the file for deleted. False where the file system cannot.

        A link is swapped for a link to the same place, so its content cannot be changed this way.
        """
        metadata = metadata_of(self.path)
        try:
            if link := metadata.link:
                self._install(self.path, expected, lambda staged: staged.symlink_to(link), exchange_paths)
            else:
                self._install(self.path, expected, lambda staged: _stage(staged, content, metadata), exchange_paths)
        except OSError as error:
            if error.errno in NO_EXCHANGE:
                return False
            raise
        return True

    def cover(self, expected: bytes | None, content: bytes) -> None:
        """Replaces the name itself, even a link, with a file that counts as not yet read."""

        def stage(staged: Path) -> None:
            create(staged, content)
            os.utime(staged, (0, time.time()))

        self._install(self.path, expected, stage, os.replace)

    def delete(self, expected: bytes | None) -> None:
        self._require(expected)
        self.path.unlink()

    def touch(self) -> None:
        """Makes the kubelet read the file now. Should that fail, its next rescan does the same."""
        with suppress(OSError):
            os.utime(self.path, follow_symlinks=False)

    def sync(self) -> None:
        for folder in {self.path.parent, Path(os.path.realpath(self.path)).parent}:
            sync_directory(folder)

    def sweep(self) -> None:
        """Removes what a killed writer had staged."""
        for target in (self.path, Path(os.path.realpath(self.path))):
            discard(self._beside(target))
        discard(self.store.home / "staging" / "staged")

    def _install(
        self, target: Path, expected: bytes | None, stage: Callable[[Path], None], swap: Callable[[Path, Path], None]
    ) -> None:
        for staged in (make_private(self.store.home / "staging") / "staged", self._beside(target)):
            try:
                staged.unlink(missing_ok=True)
                stage(staged)
                self._require(expected)
                return swap(staged, target)
            except OSError as error:
                # Equal device numbers prove nothing under a bind mount, so only the attempt can tell. Another file
                # system may also lack the attributes that the manifest has.
                if error.errno not in (errno.EXDEV, errno.ENOTSUP) or staged.parent == target.parent:
                    raise
                self.staged_inside = True
            finally:
                discard(staged)
        return None

    def _beside(self, target: Path) -> Path:
        # Links from two manifest directories, each with its own lock, may lead into one folder.
        return target.with_name(f".manifestctl-{zlib.crc32(bytes(self.store.directory)):08x}.staged")

    def _require(self, expected: bytes | None) -> None:
        if self.read() != expected:
            raise Conflict(self.path)

    def _holds(self, link: str, content: bytes) -> bool:
        with suppress(OSError):
            return read_entry(self.path.parent / link).content == content
        return False


def _stage(path: Path, content: bytes, metadata: FileMetadata) -> None:
    create(path, content)
    with path.open("rb") as file:
        apply_metadata(metadata, path)
        os.fsync(file.fileno())


def exchange_paths(staged: Path, live: Path) -> None:
    """The order matters: the kubelet takes the name given second for deleted."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if renameat2(AT_FDCWD, bytes(staged), AT_FDCWD, bytes(live), RENAME_EXCHANGE) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(live))
