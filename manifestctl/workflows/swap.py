"""Puts a step into the directory in the way that costs its pod the least. The caller holds the lock.

The kubelet runs one pod of a name at a time, and a successor that arrives while the old one is still ending is tried
again only 10 to 15 s later. An exchange stops the old pod without announcing a successor, so we can announce it
when the name is free. The file is whole throughout, so whatever happens to us, the next rescan starts a pod from it.
"""

import time
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.store.slot import Slot
from manifestctl.store.traits import Traits
from manifestctl.workflows.decoy import delete_quietly
from manifestctl.workflows.guard.sight import Lookout
from manifestctl.workflows.job import Job, Step
from manifestctl.workflows.pacing import QUICK_STOP_SECONDS, RELEASE_SECONDS


class Swapped(NamedTuple):
    """The kubelet cannot have read the new pod before `since`. `owes_touch`: it has yet to be told of it.

    `folders` are the kubelet's pod folders from just before it was told, where it should then start the pod at once.
    """

    since: float
    owes_touch: bool = False
    folders: frozenset[str] | None = None


def swap(job: Job, step: Step, slot: Slot, lookout: Lookout | None, traits: Traits | None) -> Swapped:
    started = time.time()
    if step.after is None:
        _take_out(job, step, slot)
        return Swapped(started)
    if step.before is not None and step.method == "exchange" and lookout and slot.exchange(step.before, step.before):
        try:
            swapped = _follow_stop(step, step.before, step.after, slot, lookout)
        except BaseException:
            slot.touch()
            raise
        return swapped._replace(since=started) if step.bounces else swapped
    if step.before != step.after:
        slot.replace(step.before, step.after, traits)
    if step.bounces:
        _bounce(step, step.after, slot)
    return Swapped(started)


def _follow_stop(step: Step, before: bytes, after: bytes, slot: Slot, lookout: Lookout) -> Swapped:
    """A pod that stops quickly is followed by a rename, and the kubelet sees one REMOVE and one ADD."""
    if not lookout.wait_for_stop(QUICK_STOP_SECONDS):
        since = time.time()
        slot.exchange(before, after)
        return Swapped(since, owes_touch=True)
    pause_for_release(step, lookout)
    swapped = Swapped(time.time(), folders=lookout.pod_folders())
    if before == after:
        slot.touch()
    else:
        slot.replace(before, after)
    return swapped


def pause_for_release(step: Step, lookout: Lookout) -> None:
    time.sleep(RELEASE_SECONDS)
    if step.bounces:
        # A uid that returns while its old container is still listed is taken to have crashed, and may have to wait.
        # The kubelet removes it within a second or so, or else only after a minute.
        lookout.wait_for_removal(RELEASE_SECONDS)


def _bounce(step: Step, content: bytes, slot: Slot) -> None:
    if not slot.exchange(content, content) and step.before == step.after:
        message = (
            f"the file system of {slot.path} cannot exchange two files, which a restart needs; nothing was changed"
        )
        raise ManifestctlError(message, "manifestctl disable, then enable, restarts the pod too")
    slot.touch()


def _take_out(job: Job, step: Step, slot: Slot) -> None:
    if job.site.is_live and not step.effects:
        delete_quietly(slot, step.before)
        return
    slot.delete(step.before)
    if heir := step.starting:
        Slot(job.store, heir.file).touch()
