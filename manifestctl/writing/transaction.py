"""The one write path: check, ask, lock, record, stage, swap, verify."""

import time
from contextlib import ExitStack, suppress

from manifestctl.node.images import absent_images
from manifestctl.node.runtime import Runtime, RuntimeUnavailable
from manifestctl.store.lock import Busy, Claim, add_claim, claims, drop_claim, locked
from manifestctl.store.managed_file import Conflict, ManagedFile
from manifestctl.store.revisions import History, Revision
from manifestctl.writing import recording
from manifestctl.writing.guard.client import Guard, Order
from manifestctl.writing.interrupts import Interrupts
from manifestctl.writing.model import Change, FileChange, Operator, Outcome, Plan, Result, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.plan import plan_change
from manifestctl.writing.recovery import recover, unfinished
from manifestctl.writing.swap import swap

LATER = "manifestctl status and manifestctl history show how it stands"


def make_change(workspace: Workspace, change: Change, operator: Operator) -> Result:
    """Raises ManifestctlError where the workspace cannot be done; its message says what the manifest has."""
    workspace.store.check()
    plan = _first_plan(workspace, change, operator)
    if plan.step.is_idle and not workspace.options.dry_run and unfinished(workspace.store):
        with locked(workspace.store, "recovery"):
            recover(workspace.store)
    if plan.refusal or plan.step.is_idle or workspace.options.dry_run:
        return _unwritten(workspace, plan, operator)
    _require_turn(workspace, change)
    if not workspace.options.yes and (refusal := _consent(plan, operator)):
        return Result(plan, Outcome("refused", refusal, "previous"))
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts())
        with locked(workspace.store, f"{change.action} {change.name}"):
            recover(workspace.store)
            shown, plan = plan, plan_change(workspace, change)
            if plan.refusal or plan.step.is_idle:
                return _unwritten(workspace, plan, operator)
            if workspace.options.yes:
                operator.show(plan)
            elif plan.step != shown.step:
                raise Conflict(workspace.store.directory / change.name)
            rivals = _require_turn(workspace, change)
            interrupts.hold()
            revision, ending = _write(workspace, plan.step, rivals, operator, stack)
        outcome = _follow(workspace, plan.step, ending, interrupts, operator) if isinstance(ending, Guard) else ending
    return Result(plan, outcome, revision.number)


def _follow(
    workspace: Workspace, step: FileChange, guard: Guard, interrupts: Interrupts, operator: Operator
) -> Outcome:
    try:
        interrupts.admit()
        if outcome := guard.follow(operator):
            return outcome
        name, detail = "unknown", "the guard was killed before it saw the effect"
    except KeyboardInterrupt:
        name, detail = "pending", f"detached; the guard (pid {guard.process.pid}) carries on by itself"
    # The guard may have begun a rollback by now.
    content = ManagedFile(workspace.store, step.name).read()
    return Outcome(
        name, detail, "new" if content == step.after else "previous" if content == step.before else "other", LATER
    )


def _first_plan(workspace: Workspace, change: Change, operator: Operator) -> Plan:
    plan = plan_change(workspace, change)
    effect, kubelet = plan.step.starting, workspace.site.owner
    is_wanted = not plan.refusal or any(finding.rule == "image-absent" for finding in plan.blockers)
    if not (workspace.options.pull and is_wanted and effect and kubelet) or workspace.options.dry_run:
        return plan
    with Runtime.of(kubelet) as runtime:
        for image in absent_images(effect.new, runtime):
            operator.tell(f"pulling {image}")
            try:
                runtime.pull(image)
            except RuntimeUnavailable as error:
                return plan._replace(refusal=f"{image} could not be pulled: {error}")
    return plan_change(workspace, change)


def _unwritten(workspace: Workspace, plan: Plan, operator: Operator) -> Result:
    operator.show(plan)
    if plan.refusal:
        return Result(plan, Outcome("refused", plan.refusal, "previous"))
    if not plan.step.is_idle:
        return Result(plan, Outcome("dry-run", "nothing was written", "previous"))
    is_guarded = any(claim.name == plan.step.name for claim in claims(workspace.store))
    detail = "nothing to do, but an earlier change is still being verified" if is_guarded else "nothing to do"
    return Result(plan, Outcome("unchanged", detail, "previous"))


def _consent(plan: Plan, operator: Operator) -> str:
    """Why there is none, or an empty string."""
    operator.show(plan)
    answer = operator.ask("Go ahead?")
    return "" if answer else "there is no terminal to ask on, and no --yes" if answer is None else "you said no"


def _require_turn(workspace: Workspace, change: Change) -> list[Claim]:
    """The guards that this change takes over from. One that watches another file carries on."""
    waiting = claims(workspace.store)
    if waiting and not (workspace.options.force or change.action == "rollback"):
        name, guard, user, since = waiting[0]
        message = (
            f"a change to {name} by {user} is being verified (pid {guard.pid}, since {since}); nothing was changed"
        )
        raise Busy(message, "wait for its outcome in manifestctl status, or take over with rollback or --force")
    return [claim for claim in waiting if claim.name == change.name]


def _write(
    workspace: Workspace, step: FileChange, rivals: list[Claim], operator: Operator, stack: ExitStack
) -> tuple[Revision, Guard | Outcome]:
    history, slot = History(workspace.store, step.name), ManagedFile(workspace.store, step.name)
    observer, unverified = _lookout(workspace, step, stack)
    failing = observer.old_trouble() if observer else ""
    with recording.explained(slot, step):
        previous = recording.record_found(history, slot, step.before)
        if previous and failing and step.before != step.after:
            recording.mark_failing(history, previous, failing)
        with recording.recorded(history, slot, step) as revision:
            guard = stack.enter_context(Guard()) if observer else None
            for rival in rivals:
                operator.tell(f"taking over from the guard of {rival.user}'s change (pid {rival.guard.pid})")
                drop_claim(workspace.store, rival.name)
            if guard and observer:
                add_claim(workspace.store, step.name, guard.process)
                guard.brief(Order(workspace, step, revision, observer.kubelet, observer.known, failing, time.time()))
            if step.method == "exchange" and observer:
                operator.tell("stopping the old pod")
            swapped = swap(workspace, step, slot, observer, recording.former_traits(history, step))
        if guard:
            guard.release(swapped)
        if slot.staged_inside:
            operator.tell("staged under a dot name beside the manifest, since a rename cannot cross mounts")
        slot.sync()
        # The manifest is in place. A record that cannot be brought up to date is closed by the next change.
        with suppress(OSError):
            if guard:
                history.update(revision._replace(outcome="pending", process=guard.process))
            else:
                history.close(revision, unverified.name, unverified.detail)
    return revision, guard or unverified


def _lookout(workspace: Workspace, step: FileChange, stack: ExitStack) -> tuple[PodObserver | None, Outcome]:
    """A way to see the step's effect, or else the outcome that there is without one."""
    kubelet = workspace.site.owner
    if kubelet is None:
        return None, Outcome("installed", "no kubelet on this machine watches the directory, so nothing was verified")
    if not step.effects:
        return None, Outcome("installed", "no pod starts or stops")
    if not workspace.options.wait:
        return None, Outcome("installed", "nothing was verified (--no-wait)")
    if not kubelet.pid:
        hint = f"start it with `{' '.join(kubelet.restart_command)}`, then see manifestctl status"
        return None, Outcome("unknown", "the kubelet is not running, so nothing was verified", hint=hint)
    try:
        return PodObserver(stack.enter_context(Runtime.of(kubelet)), kubelet, step), Outcome("pending", "")
    except RuntimeUnavailable as error:
        return None, Outcome("unknown", f"nothing was verified: {error}", hint=error.hint)
