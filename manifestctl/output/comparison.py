"""Shows what `validate --base` found, as text and as JSON."""

from collections.abc import Iterator

from manifestctl.checking.batch import BaseComparison, PodChange
from manifestctl.findings import Json
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.output.differences import difference_lines
from manifestctl.output.style import Style

VERBS = {
    PodAction.START: "starts",
    PodAction.STOP: "stops",
    PodAction.RESTART: "restarts",
    PodAction.NONE: "does not restart",
}


def comparison_lines(comparison: BaseComparison, style: Style) -> Iterator[str]:
    yield style(f"Since {comparison.revision}:{'' if comparison.changes else ' no pod changes.'}", "bold")
    for change in comparison.changes:
        yield f"  {style(change.path)}: {style(f'{change.pod} {VERBS[change.action]}', 'bold')}"
        yield from (f"    {line}" for line in difference_lines(change.differences, style))
    yield ""


def comparison_json(comparison: BaseComparison) -> Json:
    return {"base": comparison.revision, "changes": list(map(_change_json, comparison.changes))}


def _change_json(change: PodChange) -> Json:
    differences = [{**each._asdict(), "flag": each.flag or None, "kind": each.kind} for each in change.differences]
    restarts = change.action is PodAction.RESTART
    return {**change._asdict(), "restarts": restarts, "differences": differences}
