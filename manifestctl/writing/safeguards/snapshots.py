"""Saves a snapshot of etcd before a change that a rollback of files cannot undo."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from manifestctl.errors import ManifestctlError, describe
from manifestctl.node.etcd import EtcdClient, EtcdUnavailable
from manifestctl.store.files import PARTIAL, create, discard, sync_directory
from manifestctl.store.snapshots import FOLDER, KEPT, all_but_newest
from manifestctl.writing.model import Workspace

MIB = 1 << 20
# etcd may keep its data on the same disk, and stops when that is full.
SPARE_BYTES = 256 * MIB


class EtcdSnapshot:
    """A snapshot that is yet to be saved. `is_repair` tells whether the pod that changes is down already."""

    def __init__(self, workspace: Workspace, etcd: EtcdClient, is_repair: Callable[[], bool]) -> None:
        self._workspace, self._etcd, self._is_repair = workspace, etcd, is_repair
        self._folder, self._outdated = workspace.store.root / FOLDER, all_but_newest(workspace.store, KEPT - 1)

    @property
    def notice(self) -> str:
        notice = f"this cannot be rolled back, so a snapshot of etcd is saved in {self._folder} first"
        if self._outdated:
            return f"{notice}; {KEPT} are kept, so that deletes {', '.join(path.name for path in self._outdated)}"
        return notice

    def save(self, tell: Callable[[str], None]) -> str | None:
        """Returns the snapshot's path, or None where a repair or --force goes on without one. Needs the lock."""
        try:
            with self._etcd as etcd:
                path = _save(etcd, etcd.status().size, self._workspace.store.folder(FOLDER))
        except (EtcdUnavailable, OSError) as error:
            is_disk = isinstance(error, OSError)
            reason = describe(error) if isinstance(error, OSError) else str(error)
            message = f"no snapshot of etcd could be saved in {self._folder}: {reason}"
            if not (self._workspace.options.force or (not is_disk and self._is_repair())):
                way = "make room, choose another --state-dir," if is_disk else "bring etcd within reach,"
                raise ManifestctlError(
                    f"{message}; nothing was changed", f"{way} or go on without one with --force"
                ) from None
            tell(message)
            return None
        tell(f"saved a snapshot of etcd as {path}")
        for outdated in self._outdated:
            discard(outdated)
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
