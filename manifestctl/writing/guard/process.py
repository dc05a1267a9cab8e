"""The guard itself: verifies a change, rolls it back if need be, and records the outcome."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from manifestctl.checking.file import read_manifest
from manifestctl.errors import ManifestctlError
from manifestctl.node.runtime import Runtime
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.files import write_whole
from manifestctl.store.lock import claim_on, drop_claim, locked
from manifestctl.store.managed_file import Conflict, ManagedFile
from manifestctl.store.process import process_of
from manifestctl.store.revisions import History, Revision
from manifestctl.writing import recording
from manifestctl.writing.guard.client import Order
from manifestctl.writing.guard.health import Health, Verdict
from manifestctl.writing.guard.pipe import CommandPipe
from manifestctl.writing.guard.rollout import Rollout
from manifestctl.writing.model import Content, FileChange, Outcome
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.plan import judged
from manifestctl.writing.rollback_hazards import hazards
from manifestctl.writing.swap import Swapped, swap

SHOWN_LINES, SHOWN_WIDTH = 10, 1000
# A short --timeout is meant for the new pod. The old one is known to work, and gets the time it needs.
RESTORE_SECONDS = 120.0


class Overtaken(ManifestctlError):
    """The file is no longer the guard's to verify or to write."""


def main() -> None:
    line = CommandPipe()
    order: Order | None = line.receive()
    if order:
        line.send(True)
        with Runtime.of(order.kubelet) as runtime:
            observer = PodObserver(runtime, order.kubelet, order.step, order.known)
            line.send(Duty(order, observer, line).carry_out(line.receive()))


class Duty:
    """`step` and `revision` are those that the file is at: the change, and later its rollback."""

    def __init__(self, order: Order, observer: PodObserver, line: CommandPipe) -> None:
        self.order, self.observer, self.line = order, observer, line
        self.workspace, self.step, self.revision = order.workspace, order.step, order.revision
        self.slot, self.history = (
            ManagedFile(self.workspace.store, self.step.name),
            History(self.workspace.store, self.step.name),
        )
        self.process = process_of(os.getpid())
        self._failure: Verdict | None = None

    def carry_out(self, swapped: Swapped | None) -> Outcome:
        """`swapped` is None where the command died before it could say how the swap went."""
        try:
            outcome = self._verify(self._take_charge(swapped))
        except (Overtaken, Conflict) as error:
            outcome = self._unfinished(str(error))._replace(content="other")
        except Exception as error:
            # Nobody would see a traceback, and the history must not be left waiting.
            outcome = self._unfinished(str(error) or repr(error))
        outcome = self._with_log(outcome)
        with suppress(OSError, ManifestctlError), locked(self.workspace.store, f"guard of {self.step.name}"):
            self._sign_off(outcome)
        return outcome

    def require_turn(self) -> None:
        if not self._has_claim():
            raise Overtaken("another change took over")
        if self.slot.read() != self.step.after:
            raise Overtaken("another program changed the file, so it is left as it is")

    def silence(self) -> None:
        # This only saves time, so a full disk is no reason to give up.
        with self._writing(), suppress(OSError):
            if self.step.after is not None:
                self.slot.exchange(self.step.after, self.step.after)

    def announce(self) -> None:
        with self._writing():
            self.slot.touch()

    def _has_claim(self) -> bool:
        claim = claim_on(self.workspace.store, self.step.name)
        return claim is not None and claim.guard == self.process

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with locked(self.workspace.store, f"guard of {self.step.name}"):
            self.require_turn()
            yield

    def _take_charge(self, swapped: Swapped | None) -> Swapped:
        with locked(self.workspace.store, f"guard of {self.step.name}"):
            if swapped is None and self._has_claim():
                # The pod may have been stopped for a file that never came.
                self.slot.touch()
            self.require_turn()
            stored = self.history.get(self.revision.number)
            if not (stored and stored.process in (self.process, self.revision.process)):
                raise Overtaken("the change was withdrawn")
            self._mark_pending(stored)
        return swapped or Swapped(self.order.time, owes_touch=self.step.method == "exchange")

    def _mark_pending(self, revision: Revision) -> None:
        self.revision = revision
        with suppress(OSError):
            self.history.update(revision._replace(outcome="pending", process=self.process))

    def _verify(self, swapped: Swapped) -> Outcome:
        trial = Rollout(self.workspace, self.observer, swapped, self, self.line)
        verdict = trial.run()
        if verdict.outcome != "failed":
            return Outcome(verdict.outcome, verdict.detail, hint=verdict.hint)
        self._failure = verdict
        self._save_log(verdict)
        if verdict.stalled:
            return Outcome("failed", verdict.detail, hint=verdict.hint)
        if objection := self._objection(trial.health):
            hint = "mend it with manifestctl edit, or choose a revision from manifestctl history and use rollback"
            return Outcome("failed", f"{verdict.detail}. It was not rolled back: {objection}", hint=hint)
        return self._roll_back(verdict)

    def _objection(self, health: Health) -> str:
        step = self.step
        if not self.workspace.options.rollback:
            return "--no-rollback was given"
        if step.before == step.after:
            return "the manifest did not change"
        if step.before is not None and read_manifest(step.before, self.workspace.policy).verdict != "accepted":
            return "the kubelet ran no pod from the earlier content"
        if self.order.failing:
            return f"the earlier revision was already failing ({self.order.failing})"
        old = next((effect.old for effect in step.effects if effect.old), {})
        return next(hazards(old, health.pod, health.has_run, health.has_served), "")

    def _roll_back(self, failure: Verdict) -> Outcome:
        self.line.tell(f"rolling back: {failure.detail}")
        self.line.forget_told()
        workspace = self.workspace._replace(
            options=self.workspace.options._replace(timeout=max(self.workspace.options.timeout, RESTORE_SECONDS))
        )
        with self._writing():
            message = f"revision {self.revision.number} failed"
            step = judged(
                workspace, FileChange(self.step.name, self.step.after, self.step.before, "auto-rollback", message)
            )
            observer = PodObserver(self.observer.runtime, self.observer.kubelet, step)
            swapped = self._restore(step, observer, failure)
        verdict = Rollout(workspace, observer, swapped, self, self.line).run()
        with suppress(OSError), self._writing():
            self._close(verdict.outcome, verdict.detail)
        if verdict.outcome in ("failed", "unknown"):
            detail = f"{failure.detail}. The rollback did not help: {verdict.detail}"
            return Outcome("failed", detail, "previous", verdict.hint)
        state = (
            "The pod has stopped" if verdict.outcome == "stopped" else f"The earlier pod is back, and {verdict.outcome}"
        )
        return Outcome("rolled-back", f"{failure.detail}. {state}", "previous")

    def _restore(self, step: FileChange, observer: PodObserver, failure: Verdict) -> Swapped:
        with recording.explained(self.slot, step):
            if self.step.action == "enable" and step.before is not None:
                DisabledManifests(self.workspace.store).put(step.name, step.before)
            with recording.recorded(self.history, self.slot, step) as revision:
                swapped = swap(self.workspace, step, self.slot, observer, recording.former_traits(self.history, step))
        with suppress(OSError):
            self._close("rolled-back", failure.detail)
        self.step = step
        self._mark_pending(revision)
        with suppress(OSError):
            self.slot.sync()
        return swapped

    def _unfinished(self, reason: str) -> Outcome:
        content: Content = "new" if self.step is self.order.step else "previous"
        if self._failure:
            return Outcome("failed", f"{self._failure.detail}. No rollback was seen through: {reason}", content)
        return Outcome("unknown", f"the change was not verified: {reason}", content)

    def _save_log(self, verdict: Verdict) -> None:
        text = "".join(f"{line[:SHOWN_WIDTH]}\n" for line in verdict.log or (verdict.detail,))
        with suppress(OSError):
            write_whole(self.history.path(self.revision.number, "log"), text.encode(errors="replace"))

    def _with_log(self, outcome: Outcome) -> Outcome:
        path = self.history.path(self.order.revision.number, "log")
        if not (self._failure and self._failure.log):
            return outcome
        lines = tuple(line[:SHOWN_WIDTH] for line in self._failure.log[-SHOWN_LINES:])
        return outcome._replace(log=lines, log_file=str(path) if path.exists() else "")

    def _close(self, outcome: str, detail: str) -> None:
        """Only a record that is still ours: a withdrawn revision's number is given out again."""
        stored = self.history.get(self.revision.number)
        if stored and stored.process == self.process:
            self.history.close(stored, outcome, detail, stalled=bool(self._failure and self._failure.stalled))

    def _sign_off(self, outcome: Outcome) -> None:
        if self._has_claim():
            drop_claim(self.workspace.store, self.step.name)
        self._close(outcome.name if self.step is self.order.step else "unknown", outcome.detail)
