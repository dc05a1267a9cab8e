"""What became of several pods in one run, as text and as JSON."""

from collections.abc import Iterator, Sequence

from manifestctl.errors import Exit
from manifestctl.findings import Json
from manifestctl.output.changes import result_json
from manifestctl.output.style import Style
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.model import Result, Workspace

NOTHING = "nothing to do"


def series_exit_code(results: Sequence[Result]) -> Exit:
    """A refusal's own code promises that nothing was written, so it does not stand after an earlier change."""
    code = _deciding(results).exit_code if results else Exit.OK
    return Exit.TROUBLE if code is Exit.FAULTS and any(result.changed for result in results) else code


def left_lines(left: Sequence[tuple[str, str]], style: Style) -> Iterator[str]:
    return (style(f"{path} is left out: {reason}") for path, reason in left)


def series_lines(results: Sequence[Result], style: Style) -> Iterator[str]:
    if len(results) != 1:
        yield style(_summary(results), "bold")


def series_json(workspace: Workspace, results: Sequence[Result], left: Sequence[tuple[str, str]]) -> Json:
    """With one pod, its own keys are at the top too."""
    changes = [result_json(workspace, result) for result in results]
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
