"""The snapshots of etcd that were saved before a change. Each holds every Secret, so only a few are kept."""

from pathlib import Path

from manifestctl.store.files import visible_names
from manifestctl.store.state import Store

FOLDER = "etcd-snapshots"
KEPT = 3


def saved_snapshots(store: Store) -> list[Path]:
    """Lists them, oldest first. Their names are their times."""
    store.check()
    return [store.root / FOLDER / name for name in visible_names(store.root / FOLDER) if name.endswith("Z.db")]


def all_but_newest(store: Store, count: int) -> list[Path]:
    snapshots = saved_snapshots(store)
    return snapshots[: max(len(snapshots) - count, 0)]
