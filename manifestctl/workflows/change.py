"""The one write path: check, ask, lock, record, stage, swap, verify."""

import time
from contextlib import ExitStack, suppress

from manifestctl.node.preflight import absent_images
from manifestctl.node.runtime import Runtime, RuntimeUnavailable
from manifestctl.store.lock import Busy, Claim, claims, drop_claim, locked, stake_claim
from manifestctl.store.revisions import History, Revision
from manifestctl.store.slot import Conflict, Slot
from manifestctl.workflows import ledger
from manifestctl.workflows.guard.link import Guard, Order
from manifestctl.workflows.guard.sight import Lookout
from manifestctl.workflows.interrupts import Interrupts
from manifestctl.workflows.job import Change, Job, Operator, Outcome, Plan, Result, Step
from manifestctl.workflows.plan import kubelet_of, plan_change
from manifestctl.workflows.recovery import recover, unfinished
from manifestctl.workflows.swap import swap

LATER = "manifestctl status and manifestctl history show how it stands"


def make_change(job: Job, change: Change, operator: Operator) -> Result:
    """Raises ManifestctlError where the job cannot be done; its message says what the manifest has."""
    job.store.check()
    plan = _first_plan(job, change, operator)
    if plan.step.is_idle and not job.options.dry_run and unfinished(job.store):
        with locked(job.store, "recovery"):
            recover(job.store)
    if plan.refusal or plan.step.is_idle or job.options.dry_run:
        return _unwritten(job, plan, operator)
    _require_turn(job, change)
    if not job.options.yes and (refusal := _consent(plan, operator)):
        return Result(plan, Outcome("refused", refusal, "previous"))
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts())
        with locked(job.store, f"{change.action} {change.name}"):
            recover(job.store)
            shown, plan = plan, plan_change(job, change)
            if plan.refusal or plan.step.is_idle:
                return _unwritten(job, plan, operator)
            if job.options.yes:
                operator.show(plan)
            elif plan.step != shown.step:
                raise Conflict(job.store.directory / change.name)
            rivals = _require_turn(job, change)
            interrupts.hold()
            revision, ending = _write(job, plan.step, rivals, operator, stack)
        outcome = _follow(job, plan.step, ending, interrupts, operator) if isinstance(ending, Guard) else ending
    return Result(plan, outcome, revision.number)


def _follow(job: Job, step: Step, guard: Guard, interrupts: Interrupts, operator: Operator) -> Outcome:
    try:
        interrupts.admit()
        if outcome := guard.follow(operator):
            return outcome
        name, detail = "unknown", "the guard was killed before it saw the effect"
    except KeyboardInterrupt:
        name, detail = "pending", f"detached; the guard (pid {guard.process.pid}) carries on by itself"
    # The guard may have begun a rollback by now.
    content = Slot(job.store, step.name).read()
    return Outcome(
        name, detail, "new" if content == step.after else "previous" if content == step.before else "other", LATER
    )


def _first_plan(job: Job, change: Change, operator: Operator) -> Plan:
    plan = plan_change(job, change)
    effect, kubelet = plan.step.starting, kubelet_of(job.site)
    is_wanted = not plan.refusal or any(finding.rule == "image-absent" for finding in plan.blockers)
    if not (job.options.pull and is_wanted and effect and kubelet) or job.options.dry_run:
        return plan
    with Runtime.of(kubelet) as runtime:
        for image in absent_images(effect.new, runtime):
            operator.tell(f"pulling {image}")
            try:
                runtime.pull(image)
            except RuntimeUnavailable as error:
                return plan._replace(refusal=f"{image} could not be pulled: {error}")
    return plan_change(job, change)


def _unwritten(job: Job, plan: Plan, operator: Operator) -> Result:
    operator.show(plan)
    if plan.refusal:
        return Result(plan, Outcome("refused", plan.refusal, "previous"))
    if not plan.step.is_idle:
        return Result(plan, Outcome("dry-run", "nothing was written", "previous"))
    is_guarded = any(claim.name == plan.step.name for claim in claims(job.store))
    detail = "nothing to do, but an earlier change is still being verified" if is_guarded else "nothing to do"
    return Result(plan, Outcome("unchanged", detail, "previous"))


def _consent(plan: Plan, operator: Operator) -> str:
    """Why there is none, or an empty string."""
    operator.show(plan)
    answer = operator.ask("Go ahead?")
    return "" if answer else "there is no terminal to ask on, and no --yes" if answer is None else "you said no"


def _require_turn(job: Job, change: Change) -> list[Claim]:
    """The guards that this change takes over from. One that watches another file carries on."""
    waiting = claims(job.store)
    if waiting and not (job.options.force or change.action == "rollback"):
        name, guard, user, since = waiting[0]
        message = (
            f"a change to {name} by {user} is being verified (pid {guard.pid}, since {since}); nothing was changed"
        )
        raise Busy(message, "wait for its outcome in manifestctl status, or take over with rollback or --force")
    return [claim for claim in waiting if claim.name == change.name]


def _write(
    job: Job, step: Step, rivals: list[Claim], operator: Operator, stack: ExitStack
) -> tuple[Revision, Guard | Outcome]:
    history, slot = History(job.store, step.name), Slot(job.store, step.name)
    lookout, unverified = _lookout(job, step, stack)
    failing = lookout.old_trouble() if lookout else ""
    with ledger.explained(slot, step):
        previous = ledger.record_found(history, slot, step.before)
        if previous and failing and step.before != step.after:
            ledger.mark_failing(history, previous, failing)
        with ledger.recorded(history, slot, step) as revision:
            guard = stack.enter_context(Guard()) if lookout else None
            for rival in rivals:
                operator.tell(f"taking over from the guard of {rival.user}'s change (pid {rival.guard.pid})")
                drop_claim(job.store, rival.name)
            if guard and lookout:
                stake_claim(job.store, step.name, guard.process)
                guard.brief(Order(job, step, revision, lookout.kubelet, lookout.known, failing, time.time()))
            if step.method == "exchange" and lookout:
                operator.tell("stopping the old pod")
            swapped = swap(job, step, slot, lookout, ledger.former_traits(history, step))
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


def _lookout(job: Job, step: Step, stack: ExitStack) -> tuple[Lookout | None, Outcome]:
    """A way to see the step's effect, or else the outcome that there is without one."""
    kubelet = kubelet_of(job.site)
    if kubelet is None:
        return None, Outcome("installed", "no kubelet on this machine watches the directory, so nothing was verified")
    if not step.effects:
        return None, Outcome("installed", "no pod starts or stops")
    if not job.options.wait:
        return None, Outcome("installed", "nothing was verified (--no-wait)")
    if not kubelet.pid:
        hint = f"start it with `{' '.join(kubelet.restart_command)}`, then see manifestctl status"
        return None, Outcome("unknown", "the kubelet is not running, so nothing was verified", hint=hint)
    try:
        return Lookout(stack.enter_context(Runtime.of(kubelet)), kubelet, step), Outcome("pending", "")
    except RuntimeUnavailable as error:
        return None, Outcome("unknown", f"nothing was verified: {error}", hint=error.hint)
