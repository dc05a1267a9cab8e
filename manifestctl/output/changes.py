"""A change and its outcome, as text and as JSON."""

from collections.abc import Iterator, Sequence

from manifestctl.findings import Json
from manifestctl.output.diff import diff_lines, unified
from manifestctl.output.findings import finding_json, finding_lines
from manifestctl.output.style import Style
from manifestctl.writing.model import Plan, Result, Workspace

OUTCOME_COLOURS = {
    **dict.fromkeys(("healthy", "running", "stopped"), "green"),
    **dict.fromkeys(("unknown", "pending", "rolled-back"), "yellow"),
    **dict.fromkeys(("refused", "failed"), "red"),
}


def plan_lines(workspace: Workspace, plan: Plan, style: Style) -> Iterator[str]:
    # A refused file may be anything at all, and what matters about it is in the findings.
    if not plan.refusal and (plan.step.after is not None or plan.heir):
        yield from diff_lines(_diff(plan), style)
    for path, finding in plan.findings:
        yield from finding_lines(path, finding, style)
    if plan.refusal or plan.step.is_idle:
        return
    if plan.step.after is None:
        yield style(f"{plan.path} goes out of the directory, and its content is kept.")
    actions = " and ".join(f"{effect.verb} {effect.pod}" for effect in plan.step.effects)
    site = workspace.site
    kubelet = "The kubelet will" if site.is_live else f"A kubelet ({site.release}, {site.release_origin}) would"
    yield style(f"{kubelet} {actions or 'do nothing: no pod starts, stops or restarts'}.", "bold")
    for notice in filter(None, (site.release_note, *plan.notices)):
        yield f"  {style('note:', 'cyan')} {style(notice)}"


def result_lines(result: Result, style: Style) -> Iterator[str]:
    outcome = result.outcome
    if outcome.log:
        yield style("The container's last log lines:", "bold")
        yield from (f"  {style('|', 'dim')} {style(line)}" for line in outcome.log)
    if outcome.log_file:
        yield f"  saved in {style(outcome.log_file)}"
    yield f"{style(outcome.name, OUTCOME_COLOURS.get(outcome.name, 'bold'))}: {style(outcome.detail)}"
    yield f"  {style(result.plan.path)} {_content(result)}"
    if outcome.hint:
        yield f"  {style(outcome.hint)}"


def _content(result: Result) -> str:
    step, content = result.plan.step, result.outcome.content
    if content == "other":
        return "has been changed by someone else since"
    if not result.revision:
        return "does not exist" if step.before is None else "is untouched"
    if content == "previous":
        state = "is out of the directory again" if step.before is None else "has its previous content again"
        return f"{state}; what failed is revision {result.revision}"
    if step.after is None:
        return f"is out of the directory, and its content is in the history (revision {result.revision - 1})"
    return f"has {'the same' if step.before == step.after else 'the new'} content (revision {result.revision})"


def result_json(workspace: Workspace, result: Result) -> Json:
    plan, outcome = result.plan, result.outcome
    return {
        "version": 1,
        "changed": result.changed,
        "outcome": outcome.name,
        "message": outcome.detail,
        "hint": outcome.hint or None,
        "dryRun": workspace.options.dry_run,
        "kubernetesVersion": str(workspace.site.release),
        "path": plan.path,
        "content": outcome.content,
        "revision": result.revision,
        "diff": _diff(plan),
        "effects": [{"action": effect.verb, "pod": effect.pod} for effect in plan.step.effects],
        "findings": [{"path": path, **finding_json(finding)} for path, finding in plan.findings],
        "notices": list(plan.notices),
        "log": list(outcome.log),
        "logFile": outcome.log_file or None,
    }


def tidy_json(workspace: Workspace, results: Sequence[Result], left: Sequence[tuple[str, str]]) -> Json:
    """The outcome is the worst of the changes, or else the last."""
    worst = max(reversed(results), key=lambda result: result.exit_code, default=None)
    return {
        "version": 1,
        "changed": any(result.changed for result in results),
        "outcome": worst.outcome.name if worst else "unchanged",
        "changes": [result_json(workspace, result) for result in results],
        "left": [{"file": name, "reason": reason} for name, reason in left],
    }


def _diff(plan: Plan) -> str:
    """Where another file takes a removed one's place, the difference that matters is between those two."""
    if plan.heir:
        return unified(plan.step.before, plan.heir[1], f"{plan.path} (runs now)", f"{plan.heir[0]} (takes over)")
    return unified(plan.step.before, plan.step.after, plan.path, f"{plan.path} (new)")
