"""Saves a snapshot of etcd before a change that a rollback of files cannot undo."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from manifestctl.errors import ManifestctlError, describe
from manifestctl.node.etcd import Etcd, EtcdUnavailable
from manifestctl.node.etcd_access import etcd_of_api_server
from manifestctl.pod.command_line import programs_of
from manifestctl.store.files import PARTIAL, create, discard, sync_directory
from manifestctl.writing.model import Effect, Transaction, Workspace
from manifestctl.writing.quorum import member_client
from manifestctl.writing.rollback_hazards import hazards

FOLDER = "etcd-snapshots"
MIB = 1 << 20
# etcd may keep its data on the same disk, and stops when that is full.
SPARE_BYTES = 256 * MIB


def snapshot_notice(workspace: Workspace, transaction: Transaction) -> list[str]:
    if _irreversible(workspace, transaction) is None:
        return []
    return [f"this cannot be rolled back, so a snapshot of etcd is saved in {workspace.store.root / FOLDER} first"]


def save_snapshot(workspace: Workspace, transaction: Transaction, tell: Callable[[str], None]) -> str:
    """Returns the snapshot's path, or an empty string where none is needed or etcd is down. Needs the lock."""
    if (effect := _irreversible(workspace, transaction)) is None:
        return ""
    is_member = "etcd" in programs_of(effect.old)
    with member_client(workspace, effect.old) if is_member else etcd_of_api_server(effect.old) as etcd:
        try:
            size = etcd.status().size
        except EtcdUnavailable as error:
            # The change may be what brings etcd back.
            tell(f"no snapshot of etcd was saved: {error}")
            return ""
        try:
            path = _save(etcd, size, workspace.store.folder(FOLDER))
        except (EtcdUnavailable, OSError) as error:
            reason = describe(error) if isinstance(error, OSError) else str(error)
            message = f"no snapshot of etcd could be saved in {workspace.store.root / FOLDER}: {reason}"
            if not workspace.options.force:
                hint = "make room, choose another --state-dir, or go on without one with --force"
                raise ManifestctlError(f"{message}; nothing was changed", hint) from None
            tell(message)
            return ""
    tell(f"saved a snapshot of etcd as {path}")
    return str(path)


def _irreversible(workspace: Workspace, transaction: Transaction) -> Effect | None:
    """A change of encryption is left out, since its snapshot would keep secrets as they were before it."""
    effects = transaction.effects if workspace.site.is_live else ()
    return next((effect for effect in effects if any(hazards(effect.old, effect.new))), None)


def _save(etcd: Etcd, size: int, folder: Path) -> Path:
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
