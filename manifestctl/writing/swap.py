"""Puts a change into the directory in the way that costs its pod the least. The caller holds the lock.

The kubelet runs one pod of a name at a time, and a successor that arrives while the old one is still ending is tried
again only 10 to 15 s later. An exchange stops the old pod without announcing a successor, so we can announce it
when the name is free. The file is whole throughout, so whatever happens to us, the next rescan starts a pod from it.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.node.cri import ContainerState, PodInstance, RuntimeUnavailable
from manifestctl.pod.containers import grace_seconds
from manifestctl.store.managed_file import ManagedFile
from manifestctl.writing.model import FileChange, Method, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.outage import is_serving
from manifestctl.writing.recovery import PLACEHOLDER
from manifestctl.writing.safeguards import safeguards_of
from manifestctl.writing.safeguards.base import AnySafeguard
from manifestctl.writing.timing import DRAIN_SECONDS, PAUSED_SECONDS, QUICK_STOP_SECONDS, RESCAN_LAG_SECONDS

READ_SECONDS = 2.0


class Paused(NamedTuple):
    """`known` are the sandboxes from before `since`, when a dependent pod was told to stop."""

    since: float
    known: frozenset[str]
    was_working: bool


class Swapped(NamedTuple):
    """How a swap has left its pod. The kubelet cannot have read the new one before `since`.

    It `needs_add_event` where the kubelet has yet to be told of it. `folders` are the kubelet's pod folders from just
    before it was told, where it should then start the pod at once. `idle_since` lets the guard go on with a Shutdown.
    """

    since: float
    needs_add_event: bool = False
    folders: frozenset[str] | None = None
    idle_since: Mapping[str, float] = {}
    had_quorum: bool = False
    paused: Paused | None = None


class Shutdown:
    """Follows the old pod to its end, and kills a container that its safeguard has seen idle for long enough.

    `idle_since` has the moment from which each container was seen not to serve. A pod that `is_cut_off` from what it
    needs can finish no work.
    """

    def __init__(
        self,
        safeguards: Sequence[AnySafeguard],
        observer: PodObserver,
        idle_since: Mapping[str, float] = {},
        is_cut_off: bool = False,
    ) -> None:
        self._safeguard = next((one for one in safeguards if one.linger_seconds < math.inf), None)
        self._observer, self._is_cut_off, self.idle_since = observer, is_cut_off, dict(idle_since)
        self.seconds = self._safeguard.linger_seconds if self._safeguard else math.inf

    @property
    def quick_stop_seconds(self) -> float:
        """How long a stop may take and still count as quick."""
        return QUICK_STOP_SECONDS + (self.seconds if self.seconds <= DRAIN_SECONDS else 0)

    def advance(self, old: Iterable[PodInstance]) -> None:
        """Kills each container of the old pods whose time is up."""
        if self._safeguard is None:
            return
        now = self._observer.clock.monotonic()
        for container in (
            one for instance in old for one in instance.containers if one.state is ContainerState.RUNNING
        ):
            if not self._safeguard.has_stopped_serving(container, self._is_cut_off):
                self.idle_since.pop(container.id, None)
                continue
            is_due = now - self.idle_since.setdefault(container.id, now) >= self.seconds
            if is_due or self._safeguard.has_finished(container):
                # This only saves time. The kubelet ends it in any case.
                with suppress(RuntimeUnavailable):
                    self._observer.node.runtime.kill(container.id)

    def wait(self, seconds: float) -> bool:
        """Advances until the old pod has stopped, and tells whether it did so in time."""

        def has_stopped() -> bool:
            found = self._observer.look()
            self.advance(found.old)
            return found.old_has_stopped

        return self._observer.wait(has_stopped, seconds)


def swap(
    workspace: Workspace,
    change: FileChange,
    file: ManagedFile,
    observer: PodObserver | None,
    tell: Callable[[str], None],
) -> Swapped:
    """A pod that the change pauses is left stopped, for the guard to start."""
    safeguards, paused = safeguards_of(workspace, change), None
    in_quorum = [safeguard for safeguard in safeguards if safeguard.before_stop(tell)]
    if observer and change.method is Method.EXCHANGE:
        # One that has crashed is gone at once, and its users are waiting.
        if change.pauses or (any(one.avoids_rescan for one in safeguards) and observer.look().old_is_running):
            _let_rescan_pass(observer, tell)
        if restart := change.pauses:
            is_supplied = any(safeguard.is_only_source_for(restart) for safeguard in in_quorum)
            paused = _pause(workspace, PodObserver(observer.node, restart), is_supplied, tell)
        tell("stopping the old pod")
    return _write(workspace, change, file, observer)._replace(had_quorum=bool(in_quorum), paused=paused)


def _pause(
    workspace: Workspace, observer: PodObserver, is_supplied: bool, tell: Callable[[str], None]
) -> Paused | None:
    """Stops a dependent pod, which `is_supplied` if what it needs still works. Returns None where that cannot be done.

    Its manifest is only exchanged for itself, so a touch or the next rescan starts it again whatever happens to us.
    """
    restart, safeguards = observer.change, safeguards_of(workspace, observer.change)
    file, content = ManagedFile(workspace.store, restart.name), restart.before or b""
    was_working = is_serving(restart.effects[0], observer.node)
    paused = Paused(observer.clock.time(), observer.known, was_working)
    shutdown = Shutdown(safeguards, observer, is_cut_off=not (is_supplied or was_working))
    if not file.exchange(content, content):
        return None
    tell(f"stopping {safeguards[0].title} first")
    if not shutdown.wait(shutdown.quick_stop_seconds):
        shutdown.wait(min(shutdown.seconds, grace_seconds(restart.effects[0].old)) + QUICK_STOP_SECONDS)
        # A rescan may have announced it again meanwhile.
        file.exchange(content, content)
    return paused


def _let_rescan_pass(observer: PodObserver, tell: Callable[[str], None]) -> None:
    """A rescan would start a stopped pod again too early. The kubelet's start tells when the next one is due."""
    period = observer.node.kubelet.rescan_seconds
    if period < PAUSED_SECONDS + 2 * RESCAN_LAG_SECONDS:
        return
    until_passed = (observer.node.kubelet.started + RESCAN_LAG_SECONDS - time.time()) % period
    if until_passed < PAUSED_SECONDS + RESCAN_LAG_SECONDS:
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
            shutdown = Shutdown(safeguards_of(workspace, change), observer)
            swapped = _follow_stop(change.before, change.after, file, observer, shutdown)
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


def _follow_stop(before: bytes, after: bytes, file: ManagedFile, observer: PodObserver, shutdown: Shutdown) -> Swapped:
    """A pod that stops quickly is followed by a rename, and the kubelet sees one REMOVE and one ADD."""
    if not shutdown.wait(shutdown.quick_stop_seconds):
        since = time.time()
        file.exchange(before, after)
        return Swapped(since, needs_add_event=True, idle_since=shutdown.idle_since)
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
        _delete_quietly(file, change.before)
        return
    file.delete(change.before)
    if successor := change.starting:
        ManagedFile(workspace.store, successor.file).touch()


def _delete_quietly(file: ManagedFile, expected: bytes | None) -> None:
    """Takes a file out of a live directory without stopping a pod that runs from another.

    The kubelet stops whichever pod it last read from a deleted name, even one that a different file defines now. So
    the name is first given a pod of no consequence: the mirror annotation keeps it from ever running.
    """
    file.cover(expected, PLACEHOLDER)
    # The kubelet's read shows in the access time. Where none is kept, the whole wait has to do.
    deadline = time.monotonic() + READ_SECONDS
    while not file.path.stat().st_atime and time.monotonic() < deadline:
        time.sleep(0.02)
    file.delete(PLACEHOLDER)
