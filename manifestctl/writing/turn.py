"""Makes the nodes of a cluster change their control plane one at a time.

A turn lasts from before the change is checked against the cluster until its verification or rollback is through.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from threading import Event, Thread

from manifestctl.errors import ManifestctlError
from manifestctl.node.turns import Change, QueueUnavailable, Ticket, TurnQueue, Turns
from manifestctl.rules import kube_vip, load_balancers
from manifestctl.status.cluster import ClusterState, cluster_state
from manifestctl.store.outcomes import Outcome
from manifestctl.store.process import timestamp, user_name
from manifestctl.writing.model import Ending, FileChange, Transaction, Workspace
from manifestctl.writing.safeguards import safeguards_of
from manifestctl.writing.safeguards.base import is_repair

POLL_SECONDS = 0.5
# Longer than an election. A cluster that is silent for so long has no quorum.
SILENT_SECONDS = 6.0
# How long the pods of a holder that has died may take to come back by themselves.
RECOVERY_SECONDS = 150.0
FAILURES = (Outcome.ROLLED_BACK, Outcome.FAILED, Outcome.UNKNOWN)


class NoTurn(ManifestctlError):
    """The change must not go on. The message is the refusal."""


class Turn:
    """One command's turn, which its guard shares through `ticket`. On a lone node it writes nothing."""

    def __init__(self, workspace: Workspace, tell: Callable[[str], None], ticket: Ticket | None = None) -> None:
        self._workspace, self._tell, self.ticket = workspace, tell, ticket
        self._is_over, self._told = Event(), ""
        # Only what fails after the first look is a reason to stop. A guard stops for nothing.
        self._first_revision = float("inf") if ticket else None
        self._has_failed = False
        # Whether the change goes on after us, so that the turn is left to run out.
        self.is_left_running = False

    def __enter__(self) -> "Turn":
        self._keep_alive()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        if self.ticket and not self.is_left_running:
            if not self._has_failed:
                self._queue.remove(self.ticket.note_lease)
            self._queue.remove(self.ticket.lease)

    def outwait(self) -> bool:
        """Pauses and returns True while another node's change may be why ours is refused. Raises NoTurn."""
        try:
            turns = self._look() if self._is_shared else None
        except QueueUnavailable:
            return False
        if not (turns and turns.queue):
            return bool(turns and self._await_recovery(turns))
        if turns.queue[0].change.node == self._workspace.site.node_name:
            return False
        self._say(f"waiting for {turns.queue[0].change}")
        time.sleep(4 * POLL_SECONDS)
        return True

    def take(self, transactions: Iterable[Transaction], takes_over: bool = False) -> None:
        """Returns once it is our turn, or at once where none is needed. Raises NoTurn."""
        stops = [(one.action, change) for one in transactions for change in one.rollouts if self._counts(change)]
        if not (stops and self._is_shared) or all(is_repair(self._workspace, change) for _, change in stops):
            return
        what = f"{stops[0][0]} of {', '.join(dict.fromkeys(change.name for _, change in stops))}"
        change = Change(self._workspace.site.node_name, user_name(), what, timestamp(time.time()))
        try:
            self._queue_up(self.ticket.change if self.ticket else change, takes_over)
        except QueueUnavailable as error:
            # Where this node's pods work there is a quorum, and then only we are kept from the queue.
            if self._cluster_now().works_here and not (error.is_full or self._workspace.options.force):
                raise NoTurn(f"no turn can be taken among the nodes ({error}); only --force overrides that") from None
            self._tell(f"going on without a turn: {error}")
            self._is_over.set()
            self.ticket = None

    def begin(self) -> None:
        """Notes that a pod is about to stop. Raises NoTurn if the turn has run out meanwhile."""
        if not self.ticket:
            return
        try:
            if self._place(self._look()) == 0:
                self._queue.write_note(self.ticket)
                return
        except QueueUnavailable as error:
            if error.is_full:
                return
        raise NoTurn("this node has lost its turn, as when it is cut off from the others")

    def end(self, ending: Ending) -> None:
        """Tells those who wait how a change has ended."""
        if self.ticket and ending.outcome in FAILURES:
            self._has_failed = True
            with suppress(QueueUnavailable):
                self._queue.write_note(self.ticket, f"{ending.outcome}")

    @cached_property
    def _queue(self) -> TurnQueue:
        assert self._workspace.peers
        return self._workspace.peers.turns()

    @property
    def _is_shared(self) -> bool:
        return self._workspace.peers is not None and not self._workspace.peers.is_alone

    def _cluster_now(self) -> ClusterState:
        return cluster_state(peers) if (peers := self._workspace.refreshed().peers) else ClusterState([], [])

    def _counts(self, change: FileChange) -> bool:
        """The pods that hold the cluster's address are part of its control plane too."""
        old = [effect.old for effect in change.effects if effect.old]
        is_in_front = any(any(kube_vip.instances(pod)) or load_balancers.runs_in(pod) for pod in old)
        return is_in_front or any(safeguard.old for safeguard in safeguards_of(self._workspace, change))

    def _queue_up(self, change: Change, takes_over: bool) -> None:
        while True:
            place = self._place(turns := self._look())
            if place is None:
                own = [one.name for one in turns.queue[:1] if takes_over and one.change.node == change.node]
                self._is_over.set()
                self.ticket, self._is_over = self._queue.join(change, *own), Event()
                self._keep_alive()
            elif place:
                self._say(f"waiting for {turns.queue[0].change}")
                time.sleep(POLL_SECONDS)
            elif not self._await_recovery(turns):
                return

    def _place(self, turns: Turns) -> int | None:
        return next((at for at, one in enumerate(turns.queue) if self.ticket and one.lease == self.ticket.lease), None)

    def _keep_alive(self) -> None:
        if self.ticket:
            Thread(target=self._queue.renew_until, args=(self.ticket, self._is_over), daemon=True).start()

    def _look(self) -> Turns:
        deadline = time.monotonic() + SILENT_SECONDS
        while True:
            try:
                turns = self._queue.read()
                break
            except QueueUnavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)
        self._first_revision = self._first_revision or turns.revision
        for note in turns.notes:
            is_own = note.change.node == self._workspace.site.node_name
            if note.change.failure and note.written > self._first_revision and not is_own:
                hint = f"manifestctl status on {note.change.node} says why; run this again if it is still meant"
                raise NoTurn(f"{note.change} has ended as {note.change.failure}, and this waited behind it", hint)
        return turns

    def _await_recovery(self, turns: Turns) -> bool:
        """Gives the pods of a holder that has died the time to come back. Returns whether there was one."""
        deadline = time.monotonic() + RECOVERY_SECONDS
        for note in turns.abandoned:
            is_elsewhere = note.change.node != self._workspace.site.node_name
            while is_elsewhere and time.monotonic() < deadline and not self._cluster_now().is_whole:
                self._say(f"{note.change} was cut off; waiting for its pods to come back")
                time.sleep(4 * POLL_SECONDS)
            self._queue.remove(note.lease)
        return bool(turns.abandoned) and not set(turns.abandoned) & set(self._look().abandoned)

    def _say(self, progress: str) -> None:
        if progress != self._told:
            self._told = progress
            self._tell(progress)
