"""Saves a snapshot of etcd before a change that a rollback of files cannot undo."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from manifestctl.errors import ManifestctlError, describe
from manifestctl.node.etcd import EtcdClient, EtcdUnavailable
from manifestctl.store.files import PARTIAL, create, discard, sync_directory
from manifestctl.writing.model import Workspace

FOLDER = "etcd-snapshots"
MIB = 1 << 20
# etcd may keep its data on the same disk, and stops when that is full.
SPARE_BYTES = 256 * MIB


class EtcdSnapshot:
    """A snapshot that is yet to be saved."""

    def __init__(self, workspace: Workspace, etcd: EtcdClient) -> None:
        self._workspace, self._etcd, self._folder = workspace, etcd, workspace.store.root / FOLDER

    @property
    def notice(self) -> str:
        return f"this cannot be rolled back, so a snapshot of etcd is saved in {self._folder} first"

    def save(self, tell: Callable[[str], None]) -> str | None:
        """Returns the snapshot's path, or None where etcd is down or --force goes on without one. Needs the lock."""
        with self._etcd as etcd:
            try:
                size = etcd.status().size
            except EtcdUnavailable as error:
                # The change may be what brings etcd back.
                tell(f"no snapshot of etcd was saved: {error}")
                return None
            try:
                path = _save(etcd, size, self._workspace.store.folder(FOLDER))
            except (EtcdUnavailable, OSError) as error:
                reason = describe(error) if isinstance(error, OSError) else str(error)
                message = f"no snapshot of etcd could be saved in {self._folder}: {reason}"
                if not self._workspace.options.force:
                    hint = "make room, choose another --state-dir, or go on without one with --force"
                    raise ManifestctlError(f"{message}; nothing was changed", hint) from None
                tell(message)
                return None
        tell(f"saved a snapshot of etcd as {path}")
        return str(path)


def _save(etcd: EtcdClient, size: int, folder: Path) -> Path:
    partial = folder / PARTIAL
    create(partial, b"")
    try:
        if (free := shutil.disk_usage(folder).free) < size + SPARE_BYTES:
            raise OSError(f"it needs {(size + SPARE_BYTES) // MIB + 1} MiB, and {free // MIB} are free")
        with partial.open("wb") as file:
            etcd.snapshot(file)
            file.flush()
            os.fsync(file.fileno())
        path = partial.replace(folder / time.strftime("%Y%m%dT%H%M%SZ.db", time.gmtime()))
    finally:
        discard(partial)
    sync_directory(folder)
    return path
