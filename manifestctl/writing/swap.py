"""Puts a change into the directory in the way that costs its pod the least. The caller holds the lock.

The kubelet runs one pod of a name at a time, and a successor that arrives while the old one is still ending is tried
again only 10 to 15 s later. An exchange stops the old pod without announcing a successor, so we can announce it
when the name is free. The file is whole throughout, so whatever happens to us, the next rescan starts a pod from it.
"""

import time
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.store.managed_file import ManagedFile
from manifestctl.writing.model import FileChange, Method, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.placeholder import delete_quietly
from manifestctl.writing.timing import QUICK_STOP_SECONDS


class Swapped(NamedTuple):
    """The kubelet cannot have read the new pod before `since`. `owes_touch`: it has yet to be told of it.

    `folders` are the kubelet's pod folders from just before it was told, where it should then start the pod at once.
    """

    since: float
    owes_touch: bool = False
    folders: frozenset[str] | None = None


def swap(workspace: Workspace, change: FileChange, file: ManagedFile, observer: PodObserver | None) -> Swapped:
    started = time.time()
    if change.after is None:
        _take_out(workspace, change, file)
        return Swapped(started)
    if (
        change.before is not None
        and change.method is Method.EXCHANGE
        and observer
        and file.exchange(change.before, change.before)
    ):
        try:
            swapped = _follow_stop(change, change.before, change.after, file, observer)
        except BaseException:
            file.touch()
            raise
        return swapped._replace(since=started) if change.restarts else swapped
    if change.before != change.after:
        file.replace(change.before, change.after, change.metadata)
    if change.restarts:
        _restart_in_place(change, change.after, file)
    return Swapped(started)


def _follow_stop(change: FileChange, before: bytes, after: bytes, file: ManagedFile, observer: PodObserver) -> Swapped:
    """A pod that stops quickly is followed by a rename, and the kubelet sees one REMOVE and one ADD."""
    if not observer.wait_for_stop(QUICK_STOP_SECONDS):
        since = time.time()
        file.exchange(before, after)
        return Swapped(since, owes_touch=True)
    observer.wait_for_release()
    swapped = Swapped(time.time(), folders=observer.pod_folders())
    if before == after:
        file.touch()
    else:
        file.replace(before, after)
    return swapped


def _restart_in_place(change: FileChange, content: bytes, file: ManagedFile) -> None:
    if not file.exchange(content, content) and change.before == change.after:
        message = (
            f"the file system of {file.path} cannot exchange two files, which a restart needs; nothing was changed"
        )
        raise ManifestctlError(message, "manifestctl disable, then enable, restarts the pod too")
    file.touch()


def _take_out(workspace: Workspace, change: FileChange, file: ManagedFile) -> None:
    if change.is_manifest and workspace.site.is_live and not change.effects:
        delete_quietly(file, change.before)
        return
    file.delete(change.before)
    if successor := change.starting:
        ManagedFile(workspace.store, successor.file).touch()
