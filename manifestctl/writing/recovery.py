"""Clears up after a writer or a guard that was killed. The caller holds the lock."""

from manifestctl.errors import ManifestctlError, describe
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.files import PARTIAL, discard, visible_names
from manifestctl.store.lock import claim_on, drop_claim
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.revisions import KILLED, History, Revision, digest, recorded_names
from manifestctl.store.state import Store
from manifestctl.writing.placeholder import PLACEHOLDER


def unfinished(store: Store) -> list[tuple[History, Revision]]:
    """Every change closes those before it, so only the last few of a file can be open. Needs no lock."""
    histories = (History(store, name) for name in recorded_names(store))
    return [(history, one) for history in histories for one in history.revisions(last=5) if one.is_unfinished]


def recover(store: Store) -> None:
    try:
        for history, revision in unfinished(store):
            ManagedFile(store, history.name).sweep()
            _settle(history, revision)
        _clear_scraps(store)
    except OSError as error:
        message = f"cannot close an unfinished change in {store.root}: {describe(error)}; nothing was changed"
        raise ManifestctlError(message) from None


def _clear_scraps(store: Store) -> None:
    for top, folder in ((store.root, "history/*"), (store.root, "disabled"), (store.home, "guards")):
        for partial in top.glob(f"{folder}/{PARTIAL}*"):
            discard(partial)
    for name in visible_names(store.home / "guards"):
        if not claim_on(store, name):
            drop_claim(store, name)


def _settle(history: History, revision: Revision) -> None:
    if revision.outcome == "pending" or _has_landed(history, revision):
        history.close(revision, "unknown", KILLED)
    else:
        withdraw(history, revision)


def withdraw(history: History, revision: Revision) -> None:
    """Forgets a revision that never reached the directory."""
    if revision.action == "disable" and (history.store.directory / history.name).exists():
        DisabledManifests(history.store).drop(history.name)
    history.drop(revision.number)


def _has_landed(history: History, revision: Revision) -> bool:
    slot = ManagedFile(history.store, history.name)
    try:
        content = slot.read()
    except ManifestctlError:
        return False
    if content == PLACEHOLDER:
        slot.delete(PLACEHOLDER)
        return True
    return digest(content) == revision.sha256
