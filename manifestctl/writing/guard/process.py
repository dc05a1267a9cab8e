"""The guard's process: verifies each pod of a transaction, restores the files if one fails, and records the outcome."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from manifestctl.checking.file import read_manifest
from manifestctl.errors import ManifestctlError, describe
from manifestctl.node.node import Node
from manifestctl.status.checks.run import in_order
from manifestctl.store.error_log import log_unexpected
from manifestctl.store.files import write_whole
from manifestctl.store.managed_file import Conflict, ManagedFile
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import GOOD, History
from manifestctl.writing.checks import LiveChecks
from manifestctl.writing.commit import Commit, commit, content_of, written_at_once
from manifestctl.writing.data import stop_again
from manifestctl.writing.effects import arrange
from manifestctl.writing.guard.client import Handover
from manifestctl.writing.guard.clients import Client
from manifestctl.writing.guard.ownership import Overtaken, OwnedManifest, Ownership
from manifestctl.writing.guard.rollout import Rollout
from manifestctl.writing.helpers import CommandPipe
from manifestctl.writing.model import Content, Ending, FileChange, Method, Transaction, Verdict, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.safeguards import safeguards_of
from manifestctl.writing.safeguards.base import GuardContext
from manifestctl.writing.swap import Paused, Swapped, swap
from manifestctl.writing.timing import UNPROVEN_SECONDS
from manifestctl.writing.turn import NoTurn, Turn

SHOWN_LINES, SHOWN_WIDTH = 10, 1000
# A short --timeout is meant for the new pod. The old one is known to work, and gets the time it needs.
RESTORE_SECONDS = 120.0
# After this a paused pod is started, even if the one that it needs has not been.
LONGEST_PAUSE = 15.0
# When several pods come up, the transaction is only as good as the least proven one.
WEAKEST_FIRST = (Outcome.FAILED, Outcome.UNKNOWN, Outcome.RUNNING, Outcome.HEALTHY, Outcome.STOPPED)


class PodVerdict(NamedTuple):
    """The verdict on one change. `has_run` and `has_served` say how far its pod got."""

    change: FileChange
    verdict: Verdict
    has_run: bool
    has_served: bool


def main() -> None:
    pipe = CommandPipe()
    handover: Handover | None = pipe.receive()
    if not (handover and (node := handover.workspace.node)):
        return
    try:
        with Turn(handover.workspace, pipe.tell, handover.ticket) as turn:
            pipe.send(True)
            turn.end(ending := Verification(handover, node, pipe, turn).run(pipe.receive()))
            # A command that is still there may have further pods to change, and ends the turn itself.
            turn.is_left_running = pipe.is_attended and turn.ticket == handover.ticket
        pipe.send(ending)
    except Exception as error:
        pipe.tell(log_unexpected(error, handover.workspace.store))


class Verification:
    def __init__(self, handover: Handover, node: Node, pipe: CommandPipe, turn: Turn) -> None:
        self.workspace, self.commit, self.failing, self.worked, self.before, _ = handover
        self.turn = turn
        self.node, self.pipe, self.store = node, pipe, handover.workspace.store
        self.ownership = Ownership(self.store, self.commit)
        self._failure: PodVerdict | None = None

    def run(self, finished: Commit | None) -> Ending:
        """`finished` is None where the command died before it could say how the swap went."""
        try:
            self.ownership.take_charge(is_orphaned=finished is None)
            if finished is None and self.commit.transaction.data:
                self._finish_data_swap()
            ending = self._verify_or_restore(finished or _with_assumed_swaps(self.commit))
        except (Overtaken, Conflict) as error:
            ending = self._unfinished(str(error))._replace(content=Content.OTHER)
        except ManifestctlError as error:
            ending = self._unfinished(str(error))
        except OSError as error:
            ending = self._unfinished(describe(error))
        except Exception as error:
            ending = self._unfinished(log_unexpected(error, self.store))
        is_restore = self.ownership.commit.transaction != self.commit.transaction
        is_stalled = bool(self._failure and self._failure.verdict.stalled)
        self.ownership.release(Outcome.UNKNOWN if is_restore else ending.outcome, ending.detail, is_stalled)
        return self._with_log(ending._replace(checks=self._failure.verdict.checks) if self._failure else ending)

    def _finish_data_swap(self) -> None:
        """The command has died. What it has not exchanged stays as it is."""
        transaction = self.commit.transaction
        if content_of(self.store, transaction) is Content.PREVIOUS:
            self.ownership.withdraw([change.name for change in transaction.changes])
            raise Overtaken("the change was withdrawn")
        stop_again(transaction, self.node)

    def _verify_or_restore(self, written: Commit) -> Ending:
        verified = list(self._verify(self.workspace, written))
        verdict = _overall(verified)
        rest = written.transaction.rollouts[len(verified) :]
        if spared := [change.name for change in rest if not change.writes and change.method is not Method.RECREATE]:
            self.ownership.withdraw(spared)
            verdict = verdict._replace(detail=f"{verdict.detail} ({', '.join(spared)} not restarted)")
        if written.transaction.data and verdict.outcome is Outcome.HEALTHY:
            names = ", ".join(one.change.effects[0].pod.removeprefix("kube-system/") for one in verified)
            verdict = verdict._replace(detail=f"seen to work on the restored data: {names}")
        if verdict.outcome is not Outcome.FAILED:
            ending = Ending(verdict.outcome, verdict.detail, hint=verdict.hint, also_restarted=verdict.also_restarted)
            return ending._replace(checks=in_order(*(one.verdict.checks for one in verified)))
        self._failure = verified[-1]._replace(verdict=verdict)
        self._save_log(self._failure)
        if verdict.stalled:
            return Ending(Outcome.FAILED, verdict.detail, hint=verdict.hint)
        if objection := next(self._objections(verified), ""):
            return Ending(
                Outcome.FAILED,
                f"{verdict.detail}. It was not rolled back: {objection}",
                hint=self._advice(verified[-1]) if verdict.checks or not verdict.hint else verdict.hint,
            )
        return self._restore(verdict, [one.change for one in verified])

    def _verify(self, workspace: Workspace, written: Commit) -> Iterator[PodVerdict]:
        """Verifies one pod at a time, and stops at the first that is not seen to work."""
        for change in written.transaction.rollouts:
            swapped = written.swaps.get(change.name)
            observer = PodObserver(self.node, change, written.known if swapped else None)
            self.pipe.turn_to(change.effects[0].pod)
            if change.reloads:
                verdict = self._verify_reload(workspace, written, observer)
                if verdict.outcome is Outcome.HEALTHY:
                    checks = LiveChecks(workspace, self.node, change, self.before, 0.0)
                    verdict = checks.conclude(verdict, self.ownership.require)
                yield PodVerdict(change, verdict, has_run=True, has_served=True)
                if verdict.outcome in GOOD:
                    continue
                return
            if swapped is None:
                swapped = self._restart(workspace, observer)
            rollout, checks = self._rollout(workspace, observer, swapped)
            verdict = self._see_through(rollout, checks)
            if verdict.outcome in GOOD:
                verdict = self._with_clients(rollout, verdict, written.transaction)
            for safeguard in rollout.safeguards if verdict.outcome is Outcome.FAILED else ():
                verdict = safeguard.explain(verdict)
            yield PodVerdict(change, verdict, rollout.health.has_run, rollout.health.has_served)
            if verdict.outcome in (Outcome.FAILED, Outcome.UNKNOWN):
                return

    def _restart(self, workspace: Workspace, observer: PodObserver) -> Swapped:
        self.pipe.tell("restarting it")
        with self.ownership.locked():
            file = ManagedFile(self.store, observer.change.name)
            return swap(workspace, observer.change, file, observer, self.pipe.tell)

    def _rollout(self, workspace: Workspace, observer: PodObserver, swapped: Swapped) -> tuple[Rollout, LiveChecks]:
        checks = LiveChecks(workspace, self.node, observer.change, self.before, swapped.since)
        manifest = OwnedManifest(self.ownership, observer.change)
        # A pod that is put back has to work before it can mend what the failed one has stored.
        find_loss = (lambda: None) if self._failure else checks.poll
        return Rollout(workspace, observer, swapped, manifest, self.pipe, self.worked, find_loss), checks

    def _see_through(self, rollout: Rollout, checks: LiveChecks) -> Verdict:
        """Runs a rollout, and brings back the pod that was paused for it."""
        restart, swapped = rollout.change.pauses, rollout.swapped
        if restart:
            rollout.wait_for_sandbox(LONGEST_PAUSE)
            OwnedManifest(self.ownership, restart).announce()
        verdict = _confirmed(rollout)
        if verdict.outcome in GOOD and restart and swapped.paused:
            verdict = self._with_dependent(rollout, verdict, restart, swapped.paused)
        if verdict.outcome not in GOOD:
            return verdict
        concluded = checks.conclude(verdict, self.ownership.require)
        return concluded._replace(checks=in_order(verdict.checks, concluded.checks))

    def _with_dependent(self, first: Rollout, verdict: Verdict, restart: FileChange, paused: Paused) -> Verdict:
        workspace, options = first.workspace, first.workspace.options
        if not paused.was_working:
            workspace = workspace._replace(options=options._replace(timeout=min(options.timeout, UNPROVEN_SECONDS)))
        rollout, checks = self._rollout(workspace, PodObserver(self.node, restart, paused.known), Swapped(paused.since))
        changed, dependent = first.safeguards[0].title, rollout.safeguards[0].title
        self.pipe.turn_to(restart.effects[0].pod)
        self.pipe.tell(f"{changed} is up; verifying {dependent}")
        if (returned := _confirmed(rollout)).outcome in GOOD:
            returned = checks.conclude(returned, self.ownership.require)
        if returned.outcome in GOOD:
            detail = f"{verdict.detail}; {dependent} is back"
            return verdict._replace(detail=detail, also_restarted=(restart.name,), checks=returned.checks)
        if returned.checks:
            return returned
        if paused.was_working:
            return returned._replace(detail=f"{changed} runs, but {dependent} has not come back: {returned.detail}")
        detail = f"{verdict.detail}; {dependent} did not work before, and does not yet: {returned.detail}"
        return verdict._replace(detail=detail, hint="manifestctl status shows how it stands")

    def _with_clients(self, rollout: Rollout, verdict: Verdict, transaction: Transaction) -> Verdict:
        """Waits until the pods that use this one work again. Those of the transaction get their own turn."""
        if rollout.swapped.paused and not verdict.also_restarted:
            # The pod between them is still down.
            return verdict
        workspace, own = rollout.workspace, {change.name for change in transaction.rollouts}
        restarts = (one for safeguard in rollout.safeguards for one in safeguard.clients() if one.name not in own)
        clients = [Client(workspace, self.node, restart, self.worked) for restart in restarts]
        # The kubelet would wait for up to 5 minutes.
        ended = [client for client in clients if client.needs_restart]
        for client in ended:
            self.pipe.turn_to(client.restart.effects[0].pod)
            observer = PodObserver(self.node, client.restart)
            self._rollout(workspace, observer, self._restart(workspace, observer))[0].wait_for_start(LONGEST_PAUSE)
        for client in clients:
            self.pipe.turn_to(client.restart.effects[0].pod)
            if lost := client.wait(self.pipe.tell, self.ownership.require, client in ended):
                return lost._replace(detail=f"{verdict.detail}, but {lost.detail}", checks=verdict.checks)
        return verdict._replace(detail=verdict.detail + "".join(f"; {one.title} was restarted" for one in ended))

    def _verify_reload(self, workspace: Workspace, written: Commit, observer: PodObserver) -> Verdict:
        (safeguard,) = safeguards_of(workspace, observer.change)
        context = GuardContext(observer, self.worked, self.pipe.tell, self.ownership.require)
        is_restore = written.transaction.action is Action.AUTO_ROLLBACK
        verdict = safeguard.verify_reload(context, None if is_restore else written.time)
        return safeguard.confirm(context, verdict, False) if verdict.outcome in GOOD else verdict

    def _objections(self, verified: list[PodVerdict]) -> Iterator[str]:
        """Yields the reasons not to restore the earlier files."""
        if not self.workspace.options.rollback:
            yield "--no-rollback was given"
        transaction = self.commit.transaction
        if transaction.data and (transaction.changes[0].writes or transaction.changes[0].name in self.failing):
            yield "its pod did not run on the earlier data either"
        if not (transaction.data or any(change.writes for change in transaction.changes)):
            yield "the manifest did not change"
        failed = verified[-1].change
        if failed.before is not None and read_manifest(failed.before, self.workspace.policy).verdict != "accepted":
            yield "the kubelet ran no pod from the earlier content"
        if trouble := self.failing.get(failed.name):
            yield f"the earlier revision was already failing ({trouble})"
        for change, _, has_run, has_served in verified:
            for safeguard in safeguards_of(self.workspace, change):
                yield from safeguard.rollback_objections(has_run, has_served)

    def _advice(self, failure: PodVerdict) -> str:
        if self.commit.transaction.data:
            return "manifestctl status shows what does not work"
        name = failure.change.name
        earlier = History(self.store, name).revisions()[:-1]
        content = self.commit.revision_of(name).sha256
        is_untried = not any(one.sha256 == content and one.outcome in GOOD for one in earlier)
        if any(change.writes for change in self.commit.transaction.changes) or (
            is_untried and any(one.sha256 != content for one in earlier)
        ):
            return f"mend it with manifestctl edit {name}, or go back with manifestctl rollback {name}"
        return (
            "the cause lies outside the manifest: manifestctl validate checks the files that it names,"
            f" and manifestctl diff {name} shows which of them have changed"
        )

    def _restore(self, failure: Verdict, tried: list[FileChange]) -> Ending:
        """Runs the engine on the earlier content. A pod that has not been restarted yet is left alone."""
        self.pipe.tell(f"rolling back: {failure.detail}")
        options = self.workspace.options._replace(timeout=max(self.workspace.options.timeout, RESTORE_SECONDS))
        workspace = self.workspace.refreshed()._replace(options=options)
        undone = [
            change if failure.is_ignored and change == tried[-1] else change.reversed()
            for change in self.commit.transaction.changes
            if change.writes or change in tried or change.method is Method.RECREATE
        ]
        # The turn runs out while a node is cut off, and another may have it by now.
        with suppress(NoTurn):
            if self.turn.ticket:
                self.turn.take([self.commit.transaction._replace(changes=tuple(undone))])
        with self.ownership.locked():
            message = f"revision {self.commit.revision_of(tried[-1].name).number} failed"
            transaction = Transaction(Action.AUTO_ROLLBACK, message, arrange(workspace, self._with_metadata(undone)))
            if data := self.commit.transaction.data:
                transaction = transaction.with_data(data._replace(staged=None))
            restored = commit(workspace, transaction, self.node, lambda _: None)
            self.ownership.close(Outcome.ROLLED_BACK, failure.detail)
            self.ownership.adopt(restored)
        verdict = _overall(list(self._verify(workspace, restored)))
        with suppress(OSError), self.ownership.locked():
            self.ownership.close(verdict.outcome, verdict.detail)
        if verdict.outcome in (Outcome.FAILED, Outcome.UNKNOWN):
            detail = f"{failure.detail}. The rollback did not help: {verdict.detail}"
            return Ending(Outcome.FAILED, detail, Content.PREVIOUS, verdict.hint)
        if verdict.outcome is Outcome.STOPPED:
            return Ending(Outcome.ROLLED_BACK, f"{failure.detail}. The pod has stopped", Content.PREVIOUS, failure.hint)
        if failure.is_ignored:
            detail = f"{failure.detail}. It was not restarted, and still serves with its earlier settings"
            return Ending(Outcome.ROLLED_BACK, detail, Content.PREVIOUS)
        detail = f"{failure.detail}. The earlier pod is back, and {verdict.outcome}"
        return Ending(Outcome.ROLLED_BACK, detail, Content.PREVIOUS, failure.hint)

    def _with_metadata(self, changes: list[FileChange]) -> list[FileChange]:
        """A file that was taken out comes back with its owner and mode."""
        return [change._replace(metadata=self.commit.revision_of(change.name).metadata) for change in changes]

    def _unfinished(self, reason: str) -> Ending:
        content = Content.OTHER
        with suppress(ManifestctlError):
            content = content_of(self.store, self.commit.transaction)
        if self._failure:
            detail = f"{self._failure.verdict.detail}. No rollback was seen through: {reason}"
            return Ending(Outcome.FAILED, detail, content)
        return Ending(Outcome.UNKNOWN, f"the change was not verified: {reason}", content)

    def _log_path(self, failure: PodVerdict) -> Path:
        name = failure.change.name
        return History(self.store, name).path(self.commit.revision_of(name).number, "log")

    def _save_log(self, failure: PodVerdict) -> None:
        text = "".join(f"{line[:SHOWN_WIDTH]}\n" for line in failure.verdict.log or (failure.verdict.detail,))
        with suppress(OSError):
            write_whole(self._log_path(failure), text.encode(errors="replace"))

    def _with_log(self, ending: Ending) -> Ending:
        if not (self._failure and self._failure.verdict.log):
            return ending
        verdict = self._failure.verdict
        lines = tuple(line[:SHOWN_WIDTH] for line in verdict.cause[:SHOWN_LINES] or verdict.log[-SHOWN_LINES:])
        path = self._log_path(self._failure)
        return ending._replace(log=lines, log_file=str(path) if path.exists() else "")


def _confirmed(rollout: Rollout) -> Verdict:
    verdict = rollout.run()
    for safeguard in rollout.safeguards:
        if verdict.outcome in GOOD:
            verdict = safeguard.confirm(rollout.context, verdict, rollout.swapped.had_quorum)
    return verdict


def _with_assumed_swaps(started: Commit) -> Commit:
    swapped = written_at_once(started.transaction)
    swaps = {change.name: Swapped(started.time, needs_add_event=change.method is Method.EXCHANGE) for change in swapped}
    return started._replace(swaps=swaps)


def _overall(verified: list[PodVerdict]) -> Verdict:
    """Returns the weakest verdict. Among several pods, it names its pod."""
    if not verified:
        return Verdict(Outcome.UNKNOWN, "no pod was affected")
    change, verdict, _, _ = min(verified, key=lambda one: WEAKEST_FIRST.index(one.verdict.outcome))
    if len(verified) == 1:
        return verdict
    if verdict.outcome in (Outcome.FAILED, Outcome.UNKNOWN):
        return verdict._replace(detail=f"{change.effects[0].pod}: {verdict.detail}")
    return verdict._replace(detail="; ".join(f"{one.change.effects[0].pod}: {one.verdict.detail}" for one in verified))
