"""Puts a change into the directory in the way that costs its pod the least. The caller holds the lock.

The kubelet runs one pod of a name at a time, and a successor that arrives while the old one is still ending is tried
again only 10 to 15 s later. An exchange stops the old pod without announcing a successor, so we can announce it
when the name is free. The file is whole throughout, so whatever happens to us, the next rescan starts a pod from it.
"""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.pod.command_line import programs_of
from manifestctl.store.managed_file import ManagedFile
from manifestctl.writing.drain import Drain
from manifestctl.writing.model import FileChange, Method, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.pause import Paused, pause_api_server
from manifestctl.writing.placeholder import delete_quietly
from manifestctl.writing.quorum import hand_over_leadership
from manifestctl.writing.timing import API_STOP_SECONDS, RESCAN_LAG_SECONDS


class Swapped(NamedTuple):
    """The kubelet cannot have read the new pod before `since`. `owes_touch`: it has yet to be told of it.

    `folders` are the kubelet's pod folders from just before it was told, where it should then start the pod at once.
    `closed` is a Drain's. `was_voting` tells whether the old pod was an etcd member of a quorum.
    """

    since: float
    owes_touch: bool = False
    folders: frozenset[str] | None = None
    closed: Mapping[str, float] = {}
    was_voting: bool = False
    paused: Paused | None = None


def swap(
    workspace: Workspace,
    change: FileChange,
    file: ManagedFile,
    observer: PodObserver | None,
    tell: Callable[[str], None],
) -> Swapped:
    """An API server that the change pauses is left stopped, for the guard to start."""
    was_voting, paused = hand_over_leadership(workspace, change, tell), None
    if observer and change.method is Method.EXCHANGE:
        # One that has crashed is gone at once, and its users are waiting.
        is_api_server = "kube-apiserver" in programs_of(change.effects[0].old)
        if change.pauses or (is_api_server and observer.look().old_is_running):
            _let_rescan_pass(observer, tell)
        if change.pauses:
            paused = pause_api_server(workspace, change.pauses, observer, was_voting, tell)
        tell("stopping the old pod")
    return _write(workspace, change, file, observer)._replace(was_voting=was_voting, paused=paused)


def _let_rescan_pass(observer: PodObserver, tell: Callable[[str], None]) -> None:
    """A rescan would start a stopped API server again too early. The kubelet's start tells when the next one is due."""
    period = observer.kubelet.rescan_seconds
    if period < API_STOP_SECONDS + 2 * RESCAN_LAG_SECONDS:
        return
    until_passed = (observer.kubelet.started + RESCAN_LAG_SECONDS - time.time()) % period
    if until_passed < API_STOP_SECONDS + RESCAN_LAG_SECONDS:
        tell(f"letting the kubelet's rescan pass, in {until_passed:.0f} s")
        time.sleep(until_passed)


def _write(workspace: Workspace, change: FileChange, file: ManagedFile, observer: PodObserver | None) -> Swapped:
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
            swapped = _follow_stop(change.before, change.after, file, observer, Drain(workspace.options, observer))
        except BaseException:
            file.touch()
            raise
        return swapped._replace(since=started) if change.restarts else swapped
    is_renamed = change.starting and any(effect.file == change.name and not effect.new for effect in change.effects)
    if is_renamed and change.before and workspace.site.is_live and workspace.options.swap == "auto":
        # The kubelet would keep the old name until its rescan, and refuse the new pod the old one's ports for good.
        file.exchange(change.before, change.before)
    if change.before != change.after:
        file.replace(change.before, change.after, change.metadata)
    if change.restarts:
        _restart_in_place(change, change.after, file)
    return Swapped(started)


def _follow_stop(before: bytes, after: bytes, file: ManagedFile, observer: PodObserver, drain: Drain) -> Swapped:
    """A pod that stops quickly is followed by a rename, and the kubelet sees one REMOVE and one ADD."""
    if not drain.wait_for_stop(drain.quick_stop_seconds):
        since = time.time()
        file.exchange(before, after)
        return Swapped(since, owes_touch=True, closed=drain.closed)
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
