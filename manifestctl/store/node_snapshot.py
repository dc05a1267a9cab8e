"""Which revision each file had at the last `snapshot`.

The histories alone cannot tell: a snapshot adds no revision for a state that is on record already.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from manifestctl.store.files import has_shape, read_record, write_record
from manifestctl.store.state import NODE_SNAPSHOT, Store

SHAPE = {"time": str, "user": str, "message": str, "revisions": {"*": int | None}}


class NodeSnapshot(NamedTuple):
    """`revisions` has each name that was in the directory, and each host file that a pod read.

    The number is None for a file that was there, but was not recorded.
    """

    time: str
    user: str
    message: str
    revisions: Mapping[str, int | None]


def snapshot_path(store: Store) -> Path:
    return store.root / NODE_SNAPSHOT


def last_snapshot(store: Store) -> NodeSnapshot | None:
    """Returns None where there is none, or its record is damaged."""
    store.check()
    record = read_record(snapshot_path(store)) or {}
    if not has_shape(record, SHAPE) or any(record.get(key) is None for key in SHAPE):
        return None
    return NodeSnapshot(**{key: record[key] for key in SHAPE})


def save_snapshot(store: Store, snapshot: NodeSnapshot) -> None:
    """Needs the lock."""
    write_record(snapshot_path(store), snapshot._asdict())
