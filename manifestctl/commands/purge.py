"""`purge`: deletes old revisions and snapshots of etcd, and with them the secrets that they hold."""

from collections.abc import Sequence
from pathlib import Path

from manifestctl.store.revisions import OPEN, History, recorded_host_files, recorded_names
from manifestctl.store.state import Store


def files_with_history(store: Store, name: str | None) -> list[str]:
    """Returns all that have revisions, or else `name` with each host file that its pod has read."""
    if name is None:
        return [*recorded_names(store), *recorded_host_files(store)]
    paths = {path for revision in History(store, name).revisions() for path in (*revision.files, *revision.replaced)}
    return [name, *sorted(paths)]


def old_revisions(store: Store, names: Sequence[str], keep: int) -> dict[str, list[int]]:
    """Returns the numbers to delete, by file. A file that was taken out keeps its last content."""
    old = {}
    for name in names:
        history = History(store, name)
        revisions = history.revisions()
        kept = [one.number for one in revisions if one.sha256][-keep:]
        # A change that is still open may have to go back to the revision before it.
        kept += [one.number - 1 for one in revisions if one.outcome in OPEN]
        if numbers := [number for number in history.numbers() if number < min(kept, default=0)]:
            old[name] = numbers
    return old


def purge(store: Store, old: dict[str, list[int]], snapshots: Sequence[Path]) -> None:
    """Needs the lock."""
    for path in snapshots:
        path.unlink(missing_ok=True)
    for name, numbers in old.items():
        history = History(store, name)
        for number in numbers:
            for kind in ("yaml", "log", "json"):
                history.path(number, kind).unlink(missing_ok=True)
