"""Saves a snapshot of etcd before a change that a rollback of files cannot undo."""

import time
from collections.abc import Callable

from manifestctl.errors import ManifestctlError, describe
from manifestctl.node.etcd import EtcdClient, EtcdUnavailable
from manifestctl.node.snapshot_file import BadSnapshot, save
from manifestctl.store.files import discard
from manifestctl.store.snapshots import FOLDER, KEPT, all_but_newest
from manifestctl.writing.model import Workspace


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
            path = self._workspace.store.folder(FOLDER) / time.strftime("%Y%m%dT%H%M%SZ.db", time.gmtime())
            with self._etcd as etcd:
                save(etcd, path)
        except (EtcdUnavailable, BadSnapshot, OSError) as error:
            is_disk = isinstance(error, OSError)
            reason = describe(error) if isinstance(error, OSError) else str(error)
            reason = f"what etcd sent {reason}" if isinstance(error, BadSnapshot) else reason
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
