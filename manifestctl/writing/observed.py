"""Records manifests as other programs have left them, for `snapshot` and `watch --record`."""

from manifestctl.checking.file import Policy
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.revisions import History, Revision
from manifestctl.store.state import Store
from manifestctl.writing.placeholder import PLACEHOLDER
from manifestctl.writing.recording import record_state


def record_manifest(store: Store, policy: Policy, name: str) -> Revision | None:
    """Returns the revision of a manifest and the files that it reads, and adds it if need be. Needs the lock.

    It returns None while a change of ours is under way, since the guard expects its revision to be the last.
    """
    history, content = History(store, name), ManagedFile(store, name).read()
    if content == PLACEHOLDER or any(one.is_pending or one.is_unfinished for one in history.revisions(last=1)):
        return None
    revision = record_state(store, policy, name, content)
    for pruned in (name, *(revision.files if revision else ())):
        History(store, pruned).prune()
    return revision
