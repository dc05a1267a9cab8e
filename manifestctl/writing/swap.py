"""Puts a step into the directory in the way that costs its pod the least. The caller holds the lock.

The kubelet runs one pod of a name at a time, and a successor that arrives while the old one is still ending is tried
again only 10 to 15 s later. An exchange stops the old pod without announcing a successor, so we can announce it
when the name is free. The file is whole throughout, so whatever happens to us, the next rescan starts a pod from it.
"""

import time
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.metadata import FileMetadata
from manifestctl.writing.model import FileChange, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.placeholder import delete_quietly
from manifestctl.writing.timing import QUICK_STOP_SECONDS, RELEASE_SECONDS


class Swapped(NamedTuple):
    """The kubelet cannot have read the new pod before `since`. `owes_touch`: it has yet to be told of it.

    `folders` are the kubelet's pod folders from just before it was told, where it should then start the pod at once.
    """

    since: float
    owes_touch: bool = False
    folders: frozenset[str] | None = None


def swap(
    workspace: Workspace, step: FileChange, slot: ManagedFile, observer: PodObserver | None, traits: FileMetadata | None
) -> Swapped:
    started = time.time()
    if step.after is None:
        _take_out(workspace, step, slot)
        return Swapped(started)
    if step.before is not None and step.method == "exchange" and observer and slot.exchange(step.before, step.before):
        try:
            swapped = _follow_stop(step, step.before, step.after, slot, observer)
        except BaseException:
            slot.touch()
            raise
        return swapped._replace(since=started) if step.restarts else swapped
    if step.before != step.after:
        slot.replace(step.before, step.after, traits)
    if step.restarts:
        _bounce(step, step.after, slot)
    return Swapped(started)


def _follow_stop(step: FileChange, before: bytes, after: bytes, slot: ManagedFile, observer: PodObserver) -> Swapped:
    """A pod that stops quickly is followed by a rename, and the kubelet sees one REMOVE and one ADD."""
    if not observer.wait_for_stop(QUICK_STOP_SECONDS):
        since = time.time()
        slot.exchange(before, after)
        return Swapped(since, owes_touch=True)
    pause_for_release(step, observer)
    swapped = Swapped(time.time(), folders=observer.pod_folders())
    if before == after:
        slot.touch()
    else:
        slot.replace(before, after)
    return swapped


def pause_for_release(step: FileChange, observer: PodObserver) -> None:
    time.sleep(RELEASE_SECONDS)
    if step.restarts:
        # A uid that returns while its old container is still listed is taken to have crashed, and may have to wait.
        # The kubelet removes it within a second or so, or else only after a minute.
        observer.wait_for_removal(RELEASE_SECONDS)


def _bounce(step: FileChange, content: bytes, slot: ManagedFile) -> None:
    if not slot.exchange(content, content) and step.before == step.after:
        message = (
            f"the file system of {slot.path} cannot exchange two files, which a restart needs; nothing was changed"
        )
        raise ManifestctlError(message, "manifestctl disable, then enable, restarts the pod too")
    slot.touch()


def _take_out(workspace: Workspace, step: FileChange, slot: ManagedFile) -> None:
    if workspace.site.is_live and not step.effects:
        delete_quietly(slot, step.before)
        return
    slot.delete(step.before)
    if heir := step.starting:
        ManagedFile(workspace.store, heir.file).touch()
