"""Shows what `validate --base` found, as text and as JSON."""

from collections.abc import Iterator

from manifestctl.checking.batch import BaseComparison, PodChange
from manifestctl.findings import Json
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.output.differences import difference_json, difference_lines
from manifestctl.output.style import Style
from manifestctl.secrets.gate import Gate

UNREAD = "changed, but not checked, so its pods may restart"
VERBS = {
    PodAction.START: "starts",
    PodAction.STOP: "stops",
    PodAction.RESTART: "restarts",
    PodAction.NONE: "does not restart",
}


def comparison_lines(comparison: BaseComparison, style: Style) -> Iterator[str]:
    yield style(
        f"Since {comparison.revision}:{'' if comparison.changes or comparison.unread else ' no pod changes.'}", "bold"
    )
    for change in comparison.changes:
        yield f"  {style(change.path)}: {style(f'{change.pod} {VERBS[change.action]}', 'bold')}"
        yield from (f"    {line}" for line in difference_lines(change.differences, style))
    yield from (f"  {style(path)}: {UNREAD}" for path in comparison.unread)
    yield ""


def comparison_json(comparison: BaseComparison, gate: Gate) -> Json:
    changes = [_change_json(change, gate) for change in comparison.changes]
    return {"base": comparison.revision, "changes": changes, "notChecked": list(comparison.unread)}


def _change_json(change: PodChange, gate: Gate) -> Json:
    differences = [difference_json(each, gate) for each in change.differences]
    restarts = change.action is PodAction.RESTART
    return {**change._asdict(), "restarts": restarts, "differences": differences}
