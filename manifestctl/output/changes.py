"""A change to one pod or several, and its outcome, as text and as JSON."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from manifestctl.errors import Exit, ManifestctlError
from manifestctl.findings import Json
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.output.checks import check_lines, checks_json
from manifestctl.output.diff import diff_lines, unified
from manifestctl.output.findings import finding_json, finding_lines
from manifestctl.output.style import Style
from manifestctl.secrets.gate import Gate
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.writing.model import Content, DataSwap, FileChange, Plan, Result, Transaction, Workspace

NOTHING = "nothing to do"


def colour_of(outcome: Outcome) -> str:
    match outcome:
        case Outcome.HEALTHY | Outcome.RUNNING | Outcome.STOPPED:
            return "green"
        case Outcome.UNKNOWN | Outcome.PENDING | Outcome.WRITING | Outcome.ROLLED_BACK:
            return "yellow"
        case Outcome.REFUSED | Outcome.FAILED:
            return "red"
        case Outcome.INSTALLED | Outcome.UNCHANGED | Outcome.DRY_RUN:
            return "bold"


def plan_lines(workspace: Workspace, plan: Plan, style: Style) -> Iterator[str]:
    # A refused file may be anything at all, and what matters about it is in the findings.
    for change in () if plan.refusal else plan.transaction.changes:
        if change.after is not None or (plan.successor and change == plan.main):
            yield from diff_lines(_diff(workspace, plan, change, style.gate), style)
    for path, finding in plan.findings:
        yield from finding_lines(path, finding, style)
    if plan.refusal or plan.is_idle:
        return
    for change in plan.transaction.changes:
        if change.after is None:
            fate = "goes out of the directory" if change.is_manifest else "is deleted"
            yield style(f"{workspace.path_of(change.name)} {fate}, and its content is kept.")
    yield style(_forecast(workspace, plan.transaction), "bold")
    for notice in filter(None, (workspace.site.release_note, *plan.notices)):
        yield f"  {style('note:', 'cyan')} {style(notice)}"


def _forecast(workspace: Workspace, transaction: Transaction) -> str:
    site, effects = workspace.site, transaction.effects
    reloads = [
        f"{one.pod} will reload by itself, without a restart." for one in effects if one.action is PodAction.RELOAD
    ]
    groups = groupby((one for one in effects if one.action is not PodAction.RELOAD), key=lambda one: one.action)
    actions = " and ".join(f"{action} {', '.join(one.pod for one in group)}" for action, group in groups)
    if reloads and not actions:
        return " ".join(reloads)
    kubelet = "The kubelet will" if site.is_live else f"A kubelet ({site.release}, {site.release_origin}) would"
    return " ".join([f"{kubelet} {actions or 'do nothing: no pod starts, stops or restarts'}.", *reloads])


def result_lines(workspace: Workspace, result: Result, style: Style) -> Iterator[str]:
    ending, main = result.ending, result.plan.main
    if ending.log:
        yield style("From the container's log:", "bold")
        yield from (f"  {style('|', 'dim')} {style(line)}" for line in ending.log)
    if ending.log_file:
        yield f"  saved in {style(ending.log_file)}"
    yield f"{style(ending.outcome, colour_of(ending.outcome))}: {style(ending.detail)}"
    for change in () if result.plan.transaction.action is Action.RESTORE else (main, *_other_files(result.plan)):
        yield f"  {style(workspace.path_of(change.name))} {_content(result, change)}"
    if (data := result.plan.transaction.data) and result.revisions:
        yield f"  {style(_data_text(data, ending.content is Content.NEW))}"
    if result.outage:
        yield f"  {style(result.outage.pod)} was away for {result.outage.seconds:g} s"
    yield from (f"  {line}" for line in check_lines(result.checks, style, is_rehearsed=not result.revisions))
    if result.snapshot:
        yield f"  etcd's data from before the change is in {style(result.snapshot)}"
    if ending.hint:
        yield f"  {style(ending.hint)}"


def _data_text(data: DataSwap, is_new: bool) -> str:
    if is_new:
        return f"{data.live.parent} has the restored data; the earlier data is in {data.aside.parent}"
    unused = f"; the restored data is in {data.aside.parent}" if data.aside.exists() else ""
    return f"{data.live.parent} has its earlier data{unused}"


def written_lines(workspace: Workspace, transactions: Sequence[Transaction]) -> Iterator[str]:
    """Says what each file holds that these transactions have written, for a command that could not finish."""
    yield from (_data_text(one.data, True) for one in transactions if one.data and one.data.is_done)
    for change in (change for one in transactions for change in one.changes if change.writes or not one.data):
        path = workspace.path_of(change.name)
        try:
            if ManagedFile(workspace.store, change.name).read() != change.after:
                continue
        except ManifestctlError as error:
            yield str(error)
            continue
        if not change.writes:
            yield f"{path} has the same content, and its pod may have been restarted"
        else:
            yield f"{path} has been taken out" if change.after is None else f"{path} has the new content"


def _content(result: Result, change: FileChange) -> str:
    revision = result.revisions.get(change.name)
    gone = "is out of the directory" if change.is_manifest else "is deleted"
    match result.ending.content:
        case Content.OTHER:
            return "has been changed by someone else since"
        case Content.NEW | Content.PREVIOUS if not revision:
            return "does not exist" if change.before is None else "is untouched"
        case Content.PREVIOUS:
            state = f"{gone} again" if change.before is None else "has its previous content again"
            return f"{state}; what failed is revision {revision}"
        case Content.NEW:
            if revision and change.after is None:
                return f"{gone}, and its content is in the history (revision {revision - 1})"
            return f"has {'the new' if change.writes else 'the same'} content (revision {revision})"


def _other_files(plan: Plan) -> list[FileChange]:
    return [change for change in plan.transaction.changes if change.writes and change.name != plan.main.name]


def result_json(workspace: Workspace, result: Result, gate: Gate) -> Json:
    plan, ending = result.plan, result.ending
    return {
        "version": 1,
        "changed": result.changed,
        "outcome": ending.outcome,
        "message": ending.detail,
        "hint": ending.hint or None,
        "dryRun": workspace.options.dry_run,
        "kubernetesVersion": str(workspace.site.release),
        "path": plan.path,
        "content": ending.content,
        "revision": result.revisions.get(plan.main.name),
        "files": [workspace.path_of(change.name) for change in _other_files(plan)],
        "diff": "".join(_diff(workspace, plan, change, gate) for change in (plan.main, *_other_files(plan))),
        "effects": [{"action": effect.action, "pod": effect.pod} for effect in plan.transaction.effects],
        "findings": [{**finding_json(finding, gate), "path": finding.path or path} for path, finding in plan.findings],
        "notices": list(plan.notices),
        "outageSeconds": result.outage.seconds if result.outage else None,
        "etcdSnapshot": result.snapshot,
        "setAside": str(data.aside.parent) if (data := plan.transaction.data) and data.aside.exists() else None,
        "rehearsal": {
            "result": plan.rehearsal.result,
            "reason": plan.rehearsal.reason,
            "checks": checks_json(plan.rehearsal.checks),
        },
        "checks": checks_json(result.checks),
        "log": list(ending.log),
        "logFile": ending.log_file or None,
    }


def tidy_json(workspace: Workspace, results: Sequence[Result], left: Sequence[tuple[str, str]], gate: Gate) -> Json:
    """The outcome is the worst of the changes, or else the last."""
    worst = max(reversed(results), key=lambda result: result.exit_code, default=None)
    return {
        "version": 1,
        "changed": any(result.changed for result in results),
        "outcome": worst.ending.outcome if worst else Outcome.UNCHANGED,
        "changes": [result_json(workspace, result, gate) for result in results],
        "left": [{"file": name, "reason": reason} for name, reason in left],
    }


def _diff(workspace: Workspace, plan: Plan, change: FileChange, gate: Gate) -> str:
    """Where another file takes a removed one's place, the difference that matters is between those two."""
    path = workspace.path_of(change.name)
    if plan.successor and change == plan.main:
        labels = f"{path} (runs now)", f"{plan.successor[0]} (takes over)"
        return unified(change.name, change.before, plan.successor[1], labels, gate)
    return unified(change.name, change.before, change.after, (path, f"{path} (new)"), gate)


def series_exit_code(results: Sequence[Result]) -> Exit:
    """A refusal's own code promises that nothing was written, so it does not stand after an earlier change."""
    code = _deciding(results).exit_code if results else Exit.OK
    return Exit.TROUBLE if code is Exit.FAULTS and any(result.changed for result in results) else code


def left_lines(left: Sequence[tuple[str, str]], style: Style) -> Iterator[str]:
    return (style(f"{path} is left out: {reason}") for path, reason in left)


def series_lines(results: Sequence[Result], style: Style) -> Iterator[str]:
    if len(results) != 1:
        yield style(_summary(results), "bold")


def series_json(workspace: Workspace, results: Sequence[Result], left: Sequence[tuple[str, str]], gate: Gate) -> Json:
    """With one pod, its own keys are at the top too."""
    changes = [result_json(workspace, result, gate) for result in results]
    lists = {"changes": changes, "left": [{"file": path, "reason": reason} for path, reason in left]}
    if len(changes) == 1:
        return changes[0] | lists
    return {
        "version": 1,
        "changed": any(result.changed for result in results),
        "outcome": _deciding(results).ending.outcome if results else Outcome.UNCHANGED,
        "message": _summary(results),
        "dryRun": workspace.options.dry_run,
        **lists,
    }


def _deciding(results: Sequence[Result]) -> Result:
    """Returns the first failure, or else the change that was least proven."""
    failures = [result for result in results if result.exit_code]
    if failures:
        return min(failures, key=lambda result: not result.was_tried)
    return min(results, key=lambda result: (not result.changed, result.ending.outcome is Outcome.HEALTHY))


def _summary(results: Sequence[Result]) -> str:
    groups: dict[str, list[str]] = {}
    for result in results:
        groups.setdefault(_fate(result), []).append(result.plan.main.name)
    return "; ".join(f"{fate}: {', '.join(names)}" for fate, names in groups.items()) or NOTHING


def _fate(result: Result) -> str:
    if not result.was_tried:
        return "not tried"
    if result.ending.outcome is Outcome.DRY_RUN:
        return "would change"
    if result.changed and not result.exit_code:
        return "changed" if any(change.writes for change in result.plan.transaction.changes) else "restarted"
    return result.ending.outcome
