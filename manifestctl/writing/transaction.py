"""The one write path. A change flows one way: plan, confirm, take the turn, lock and plan again, commit, verify."""

from contextlib import ExitStack, suppress

from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.node import Node
from manifestctl.status.checks.model import CheckResult
from manifestctl.store.lock import Busy, active_guards, locked
from manifestctl.store.managed_file import Conflict
from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import History
from manifestctl.writing.commit import Commit, commit
from manifestctl.writing.guard.client import Guard, take_over
from manifestctl.writing.interrupts import Interrupts
from manifestctl.writing.model import Content, Ending, Operator, Plan, Request, Result, Transaction, Workspace
from manifestctl.writing.outage import OutageMeter
from manifestctl.writing.plan import make_plan
from manifestctl.writing.recovery import recover, unfinished
from manifestctl.writing.rehearsal.images import remove_leftovers
from manifestctl.writing.rehearsal.step import rehearsed
from manifestctl.writing.safeguards import snapshot_for
from manifestctl.writing.turn import NoTurn, Turn
from manifestctl.writing.unfinished import lingering_pod


def run_request(workspace: Workspace, request: Request, operator: Operator) -> Result:
    """Raises ManifestctlError where the job cannot be done; its message says what the files hold."""
    workspace = workspace.refreshed()
    with Turn(workspace, operator.tell) as turn:
        return _run(workspace, request, operator, turn)


def _run(workspace: Workspace, request: Request, operator: Operator, turn: Turn) -> Result:
    options, plan = workspace.options, first_plan(workspace, request, operator, turn)
    if plan.refusal or plan.is_idle or options.dry_run:
        return _show_unwritten(workspace, rehearsed(workspace, plan, operator), operator)
    require_no_guard(workspace, request)
    if not options.yes:
        operator.show(plan)
        if refusal := confirm(operator):
            return Result(plan, Ending(Outcome.REFUSED, refusal, Content.PREVIOUS))
    try:
        turn.take([plan.transaction], takes_over=options.force or request.goes_back)
    except NoTurn as error:
        return unwritten(workspace, refused(plan, error))
    if (plan := rehearsed(workspace, plan, operator)).refusal:
        return _show_unwritten(workspace, plan, operator)
    return carry_out(workspace, request, plan, operator, turn, is_shown=not options.yes)


def _plan(workspace: Workspace, request: Request) -> Plan:
    return request.plan(workspace) if request.plan else make_plan(workspace, request)


def refused(plan: Plan, error: NoTurn) -> Plan:
    return plan._replace(refusal=str(error), hint=error.hint)


def first_plan(workspace: Workspace, request: Request, operator: Operator, turn: Turn) -> Plan:
    """Clears up after a killed run, plans the request, and pulls its images if that is asked for."""
    store, options = workspace.store, workspace.options
    if unfinished(store) and not options.dry_run:
        with locked(store, "recovery"):
            recover(store)
    if kubelet := workspace.site.owner:
        remove_leftovers(kubelet)
    plan = _plan(workspace, request)
    try:
        while plan.is_held_up and not options.dry_run:
            # The other change may have ended between our plan and our look at the queue.
            is_waiting, plan = turn.outwait(), _plan(workspace.refreshed(), request)
            if not is_waiting:
                break
    except NoTurn as error:
        return refused(plan, error)
    if options.pull and not options.dry_run and _needs_images(plan):
        refusal = _pull_images(workspace, plan, operator)
        return plan._replace(refusal=refusal) if refusal else _plan(workspace, request)
    return plan


def carry_out(
    workspace: Workspace, request: Request, first: Plan, operator: Operator, turn: Turn, is_shown: bool
) -> Result:
    """Plans again under the lock, commits and verifies. `is_shown` tells whether the operator has seen `first`."""
    store = workspace.store
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts())
        with locked(store, f"{request.action} {first.main.name}"):
            recover(store)
            workspace = workspace.refreshed()
            plan = _plan(workspace, request)._replace(rehearsal=first.rehearsal)
            if plan.refusal or plan.is_idle:
                return _show_unwritten(workspace, plan, operator)
            # What was confirmed or rehearsed is what is written.
            is_fixed = is_shown or first.rehearsal.result is not CheckResult.SKIPPED
            if is_fixed and _contents(plan) != _contents(first):
                raise Conflict(store.directory / plan.main.name)
            if is_fixed and plan.transaction.effects != first.transaction.effects:
                refusal = "the change would now do other things to the pods than its plan showed"
                return unwritten(workspace, plan._replace(refusal=refusal, hint="run it again"))
            if not is_shown:
                operator.show(plan)
            require_no_guard(workspace, request)
            snapshot = snapshot_for(workspace, plan.transaction)
            saved = snapshot.save(operator.tell) if snapshot else None
            try:
                turn.begin()
            except NoTurn as error:
                return unwritten(workspace, refused(plan, error))
            meter = stack.enter_context(OutageMeter(workspace, plan.transaction))
            interrupts.hold()
            operator.begin(plan.transaction)
            done, verifier = _write(workspace, plan.transaction, operator, turn, stack)
        ending = verifier.follow(interrupts) if isinstance(verifier, Guard) else verifier
        turn.end(ending)
        # A pod that nobody has seen come back may be down for some time yet.
        turn.is_left_running = ending.outcome is Outcome.PENDING or not isinstance(verifier, Guard)
    return Result(plan, ending, {name: revision.number for name, revision in done.records}, meter.outage, saved)


def _contents(plan: Plan) -> list[tuple[str, bytes | None, bytes | None]]:
    """Leaves out the way of swapping, which changes with the kubelet's state."""
    return [(change.name, change.before, change.after) for change in plan.transaction.changes]


def _needs_images(plan: Plan) -> bool:
    return not plan.refusal or any(finding.rule == "image-absent" for finding in plan.blockers)


def _pull_images(workspace: Workspace, plan: Plan, operator: Operator) -> str | None:
    """Returns the refusal, if an image cannot be pulled."""
    if not (node := workspace.node):
        return None
    for pod in filter(None, (effect.new for effect in plan.transaction.effects)):
        for image in node.absent_images(pod):
            operator.tell(f"pulling {image}")
            try:
                node.runtime.pull(image)
            except RuntimeUnavailable as error:
                return f"{image} could not be pulled: {error}"
    return None


def _show_unwritten(workspace: Workspace, plan: Plan, operator: Operator) -> Result:
    operator.show(plan)
    return unwritten(workspace, plan)


def unwritten(workspace: Workspace, plan: Plan) -> Result:
    """Returns the result of a plan that is refused, idle or only tried."""
    if plan.refusal:
        hint = plan.hint or plan.rehearsal.hint
        return Result(plan, Ending(Outcome.REFUSED, plan.refusal, Content.PREVIOUS, hint, plan.rehearsal.log))
    if not plan.is_idle:
        return Result(plan, Ending(Outcome.DRY_RUN, "nothing was written", Content.PREVIOUS))
    if any(active.name == plan.main.name for active in active_guards(workspace.store)):
        detail, hint = (
            "the file is in place, but its change is still being verified",
            "manifestctl status shows how it ends",
        )
        return Result(plan, Ending(Outcome.UNKNOWN, detail, Content.PREVIOUS, hint))
    if pod := lingering_pod(workspace, plan.main):
        detail, hint = (
            f"the file is out of the directory, but {pod} still runs",
            "manifestctl doctor looks for the reason",
        )
        return Result(plan, Ending(Outcome.UNKNOWN, detail, Content.PREVIOUS, hint))
    return Result(plan, Ending(Outcome.UNCHANGED, "nothing to do", Content.PREVIOUS))


def confirm(operator: Operator) -> str | None:
    """Returns the refusal, if there is no consent."""
    answer = operator.ask("Go ahead?")
    if answer is None:
        return "there is no terminal to ask on, and no --yes"
    return None if answer else "you said no"


def require_no_guard(workspace: Workspace, request: Request) -> None:
    if (waiting := active_guards(workspace.store)) and not (workspace.options.force or request.goes_back):
        name, guard, user, since = waiting[0]
        message = f"a change to {name} by {user} is being verified (pid {guard.pid}, since {since})"
        hint = "wait for its outcome in manifestctl status, or take over with rollback or --force"
        raise Busy(f"{message}; nothing was changed", hint)


def _write(
    workspace: Workspace, transaction: Transaction, operator: Operator, turn: Turn, stack: ExitStack
) -> tuple[Commit, Guard | Ending]:
    """Returns the commit, with its guard, or with its ending where nothing can verify it."""
    witness = _witness(workspace, transaction)
    if isinstance(witness, Node):
        guard = stack.enter_context(Guard(workspace, transaction, witness, operator, turn.ticket))
        done = commit(workspace, transaction, witness, operator.tell, guard.hand_over)
        guard.release(done)
        return done, guard
    done = commit(workspace, transaction, None, operator.tell, lambda _: take_over(workspace, transaction, operator))
    # The files are in place. A record that cannot be brought up to date is closed by the next change.
    with suppress(OSError):
        for name, revision in done.records:
            History(workspace.store, name).close(revision, witness.outcome, witness.detail)
    return done, witness


def _witness(workspace: Workspace, transaction: Transaction) -> Node | Ending:
    """Returns the node on which the effects can be seen, or else the ending that there is without one."""
    kubelet = workspace.site.owner
    if kubelet is None:
        return Ending(Outcome.INSTALLED, "no kubelet on this machine watches the directory, so nothing was verified")
    if not transaction.effects:
        return Ending(Outcome.INSTALLED, "no pod starts or stops")
    if not workspace.options.wait:
        return Ending(Outcome.INSTALLED, "nothing was verified (--no-wait)")
    if not kubelet.pid:
        hint = f"start it with `{' '.join(kubelet.restart_command)}`, then see manifestctl status"
        return Ending(Outcome.UNKNOWN, "the kubelet is not running, so nothing was verified", hint=hint)
    node = Node(kubelet)
    try:
        node.sandbox_ids()
    except RuntimeUnavailable as error:
        return Ending(Outcome.UNKNOWN, f"nothing was verified: {error}", hint=error.hint)
    return node
