"""What a file is apart from its bytes: owner, mode, ACL, SELinux label, or the link that it is."""

import errno
import os
import stat
from pathlib import Path
from typing import NamedTuple

ACL = "system.posix_acl_access"
LABEL = "security.selinux"
# These vouch for the old bytes, and the kernel writes them itself.
SIGNATURES = ("security.ima", "security.evm")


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
        label = {name: value for name, value in _attributes(path.parent).items() if name == LABEL}
        return FileMetadata(0o600, -1, -1, label, link)
    status = path.stat()
    return FileMetadata(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, _attributes(path), link)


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


def _attributes(path: Path) -> dict[str, str]:
    try:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return {}
        raise
    return {name: os.getxattr(path, name).hex() for name in names if name not in SIGNATURES}
