"""Several pods in one run: all are checked first, then they change one at a time until one fails."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from manifestctl.checking.hosts import PlannedHost
from manifestctl.checking.pod_files import paths_read_by
from manifestctl.components.programs import start_order
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Json
from manifestctl.store.lock import Busy
from manifestctl.store.managed_file import Conflict, ManagedFile
from manifestctl.store.outcomes import Outcome
from manifestctl.store.state import is_host_file
from manifestctl.writing.commit import content_of
from manifestctl.writing.effects import accepted_pod
from manifestctl.writing.model import Content, Ending, FileRequest, Operator, Plan, Request, Result, Workspace
from manifestctl.writing.rehearsal.step import rehearsed
from manifestctl.writing.transaction import carry_out, confirm, first_plan, refused, require_no_guard, unwritten
from manifestctl.writing.turn import NoTurn, Turn


class Step(NamedTuple):
    request: Request
    plan: Plan


def run_series(workspace: Workspace, requests: Sequence[Request], operator: Operator) -> Iterator[Result]:
    """Yields one result for each request, in the order in which they are run."""
    workspace = workspace.refreshed()
    with Turn(workspace, operator.tell) as turn:
        yield from _run(workspace, requests, operator, turn)


def _run(workspace: Workspace, requests: Sequence[Request], operator: Operator, turn: Turn) -> Iterator[Result]:
    options, steps = workspace.options, _planned(workspace, _in_order(workspace, requests), operator, turn)
    for step in steps:
        operator.show(step.plan)
    objection = _objection([step.plan for step in steps])
    if not (objection or options.dry_run or all(step.plan.is_idle for step in steps)):
        require_no_guard(workspace, requests[0])
        if not options.yes and (refusal := confirm(operator)):
            yield from (unwritten(workspace, step.plan._replace(refusal=refusal)) for step in steps)
            return
        try:
            turn.take([step.plan.transaction for step in steps], takes_over=options.force or requests[0].goes_back)
        except NoTurn as error:
            yield from (unwritten(workspace, refused(step.plan, error)) for step in steps)
            return
    if not objection:
        steps = _rehearsed(workspace, steps, operator)
        objection = _objection([step.plan for step in steps])
    if objection:
        yield from (_left(workspace, step.plan, objection) for step in steps)
    elif options.dry_run:
        yield from (unwritten(workspace, step.plan) for step in steps)
    else:
        yield from _one_at_a_time(workspace, steps, operator, turn)


def _in_order(workspace: Workspace, requests: Sequence[Request]) -> list[Request]:
    """Puts each pod after those that it needs."""
    return sorted(requests, key=lambda request: start_order(_pod_of(workspace, request)))


def _pod_of(workspace: Workspace, request: Request) -> Json:
    """Returns the pod that the request's first file will define. It is empty where there is none."""
    file = request.files[0]
    content = None if is_host_file(file.name) else file.rewrite(ManagedFile(workspace.store, file.name).read())
    return accepted_pod(workspace, content)


def with_host_files(workspace: Workspace, requests: Sequence[Request], files: Sequence[FileRequest]) -> list[Request]:
    """Orders the requests, and adds each host file to the first whose pod reads it, or else to the very first."""
    requests = _in_order(workspace, requests)
    host = PlannedHost(workspace.policy.host, {file.name: file.rewrite(None) for file in files})
    read = [paths_read_by(_pod_of(workspace, request), host) for request in requests] if files else []
    for file in files:
        index = next((index for index, paths in enumerate(read) if file.name in paths), 0)
        requests[index] = requests[index]._replace(files=(*requests[index].files, file))
    return requests


def _planned(workspace: Workspace, requests: Sequence[Request], operator: Operator, turn: Turn) -> list[Step]:
    """Plans each request for the node as the earlier ones will leave it."""
    steps, earlier = [], dict[str, bytes | None]()
    for request in requests:
        plan = first_plan(workspace, request._replace(earlier=earlier), operator, turn)
        steps.append(Step(request, plan))
        if not plan.refusal:
            earlier = earlier | {change.name: change.after for change in plan.transaction.changes}
    return steps


def _rehearsed(workspace: Workspace, steps: Sequence[Step], operator: Operator) -> list[Step]:
    done = list(steps)
    for index, step in enumerate(steps):
        earlier = [change for one in steps[:index] for change in one.plan.transaction.changes]
        done[index] = step._replace(plan=rehearsed(workspace, step.plan, operator, earlier))
        if done[index].plan.refusal:
            break
    return done


def refuse_series(workspace: Workspace, plans: Sequence[Plan]) -> Iterator[Result]:
    """Yields the results of a run that ends before it is planned, since some of these idle plans have a refusal."""
    reason = _objection(plans)
    for plan in plans:
        untried = Result(plan, Ending(Outcome.REFUSED, reason, Content.PREVIOUS), was_tried=False)
        yield unwritten(workspace, plan) if plan.refusal else untried


def _objection(plans: Sequence[Plan]) -> str:
    return next((f"not tried, since {plan.main.name} was refused" for plan in plans if plan.refusal), "")


def _one_at_a_time(workspace: Workspace, steps: Sequence[Step], operator: Operator, turn: Turn) -> Iterator[Result]:
    restarted: dict[str, str] = {}
    reason = ""
    for number, (request, plan) in enumerate(steps, 1):
        name = plan.main.name
        if plan.is_idle or reason:
            yield _left(workspace, plan, reason)
        elif name in restarted and not any(change.writes for change in plan.transaction.changes):
            yield Result(plan, Ending(Outcome.HEALTHY, f"it was restarted together with {restarted[name]}"))
        else:
            operator.tell(f"{name} ({number} of {len(steps)})")
            result = _attempt(workspace, request, plan, operator, turn)
            restarted |= dict.fromkeys(result.ending.also_restarted, name)
            if result.exit_code:
                reason = f"not tried, since {name} ended as {result.ending.outcome}"
            yield result


def _attempt(workspace: Workspace, request: Request, plan: Plan, operator: Operator, turn: Turn) -> Result:
    """Turns an error into a result, so that what happened to the other pods is still reported."""
    try:
        return carry_out(workspace, request, plan, operator, turn, is_shown=True)
    except (Busy, Conflict) as error:
        content = Content.OTHER if isinstance(error, Conflict) else Content.PREVIOUS
        return Result(plan, Ending(Outcome.REFUSED, str(error), content, error.hint))
    except ManifestctlError as error:
        content = content_of(workspace.store, plan.transaction)
        return Result(plan, Ending(Outcome.UNKNOWN, str(error), content, error.hint))


def _left(workspace: Workspace, plan: Plan, reason: str) -> Result:
    if plan.refusal or plan.is_idle:
        return unwritten(workspace, plan)
    return Result(plan, Ending(Outcome.REFUSED, reason, Content.PREVIOUS), was_tried=False)
