"""The command's end of a guard: starts it, hands the transaction over and relays its progress.

The guard is started before the swap, so there is no moment at which a change is in place and nobody watches it.
"""

import pickle
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, NamedTuple, cast

from manifestctl.errors import ManifestctlError
from manifestctl.node.node import Node
from manifestctl.node.turns import Ticket
from manifestctl.status.checks.model import Access, Baseline
from manifestctl.store.lock import active_guards, register_guard, unregister_guard
from manifestctl.store.outcomes import Outcome
from manifestctl.store.process import process_of
from manifestctl.store.revisions import History
from manifestctl.writing.checks import baseline_of
from manifestctl.writing.commit import Commit, content_of
from manifestctl.writing.helpers import Question, receive, start_helper
from manifestctl.writing.interrupts import Interrupts
from manifestctl.writing.model import Ending, Operator, Transaction, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.recording import mark_failing
from manifestctl.writing.safeguards import safeguards_of

ANSWER_SECONDS = 120
LATER = "manifestctl status and manifestctl history show how it stands"


class Handover(NamedTuple):
    """What a guard is given. `failing` says by manifest why the old pod did not work, and `worked` names what did."""

    workspace: Workspace
    commit: Commit
    failing: Mapping[str, str]
    worked: frozenset[str]
    before: Baseline
    ticket: Ticket | None


def take_over(workspace: Workspace, transaction: Transaction, operator: Operator) -> None:
    """Ends the guards of the transaction's manifests. One that watches another file carries on."""
    for active in active_guards(workspace.store):
        if any(change.name == active.name for change in transaction.changes):
            operator.tell(f"taking over from the guard of {active.user}'s change (pid {active.guard.pid})")
            unregister_guard(workspace.store, active.name)


class Guard:
    def __init__(
        self, workspace: Workspace, transaction: Transaction, node: Node, operator: Operator, ticket: Ticket | None
    ) -> None:
        self._ticket = ticket
        self._workspace, self._transaction, self._node, self._operator = workspace, transaction, node, operator
        self._child = start_helper("writing.guard")
        self._input, self._output = cast(IO[bytes], self._child.stdin), cast(IO[bytes], self._child.stdout)
        self._process = process_of(self._child.pid)
        self._before = baseline_of(workspace, node, transaction, Access.WRITE)

    def __enter__(self) -> "Guard":
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in (self._input, self._output):
            with suppress(OSError):
                pipe.close()

    def hand_over(self, commit: Commit) -> None:
        """Returns once the guard is ready. From then on it acts by itself if we die."""
        workspace = self._workspace
        failing = self._note_failing_pods(commit)
        worked = self._working()
        take_over(workspace, self._transaction, self._operator)
        for change in self._transaction.rollouts:
            register_guard(workspace.store, change.name, self._process)
        # Findings no longer matter to it, and a site's schemas cannot be pickled.
        workspace = workspace._replace(policy=workspace.policy._replace(schemas=()))
        self._send(Handover(workspace, commit, failing, worked, self._before, self._ticket))
        if receive(self._output) is not True:
            message = "the process that verifies a change did not start; nothing was changed"
            raise ManifestctlError(message, "--no-wait writes without it")

    def release(self, commit: Commit) -> None:
        """Tells the guard that the files are written, and makes their records the guard's."""
        self._send(commit)
        # The guard does the same once it has the lock, so a failure here costs nothing.
        with suppress(OSError):
            for name, revision in commit.records:
                pending = revision._replace(outcome=Outcome.PENDING, process=self._process)
                History(self._workspace.store, name).update(pending)

    def follow(self, interrupts: Interrupts) -> Ending:
        """Relays the guard's progress until it ends, or until Ctrl-C detaches us from it."""
        try:
            interrupts.admit()
            while (message := receive(self._output)) is not None:
                if isinstance(message, Ending):
                    self._child.wait()
                    return message
                if isinstance(message, Question):
                    self._send(bool(self._operator.ask(message.text, seconds=ANSWER_SECONDS)))
                else:
                    self._operator.tell(str(message))
            outcome, detail = Outcome.UNKNOWN, "the guard was killed before it saw the effect"
        except KeyboardInterrupt:
            outcome, detail = Outcome.PENDING, f"detached; the guard (pid {self._process.pid}) carries on by itself"
        # The guard may have begun a rollback by now.
        return Ending(outcome, detail, content_of(self._workspace.store, self._transaction), LATER)

    def _working(self) -> frozenset[str]:
        changes = [
            one for change in self._transaction.rollouts for one in (change, change.pauses) if one and one.starting
        ]
        changes += [one for safeguard in safeguards_of(self._workspace, *changes) for one in safeguard.clients()]
        return frozenset(
            name
            for safeguard in safeguards_of(self._workspace, *changes)
            for name in safeguard.working(PodObserver(self._node, safeguard.change, frozenset()))
        )

    def _note_failing_pods(self, commit: Commit) -> dict[str, str]:
        """Holds the trouble of each old pod against its revision, so that nothing goes back to that."""
        failing = {}
        for change, (name, revision) in zip(self._transaction.changes, commit.records, strict=True):
            if change.starting and (trouble := PodObserver(self._node, change).old_trouble()):
                failing[name] = trouble
                history = History(self._workspace.store, name)
                if change.writes and (previous := history.latest(before=revision.number)):
                    mark_failing(history, previous, trouble)
        return failing

    def _send(self, message: object) -> None:
        with suppress(BrokenPipeError):
            self._input.write(pickle.dumps(message))
            self._input.flush()
