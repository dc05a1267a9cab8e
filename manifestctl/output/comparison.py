"""Shows what `validate --base` found, as text and as JSON."""

from collections.abc import Iterator

from manifestctl.checking.batch import BaseComparison, PodChange
from manifestctl.findings import Json
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.output.differences import difference_json, difference_lines
from manifestctl.output.style import Style
from manifestctl.secrets.gate import Gate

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


def comparison_json(comparison: BaseComparison, gate: Gate) -> Json:
    return {"base": comparison.revision, "changes": [_change_json(change, gate) for change in comparison.changes]}


def _change_json(change: PodChange, gate: Gate) -> Json:
    differences = [difference_json(each, gate) for each in change.differences]
    restarts = change.action is PodAction.RESTART
    return {**change._asdict(), "restarts": restarts, "differences": differences}
