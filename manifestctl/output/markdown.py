"""Shows the result of `validate` as Markdown, for a job summary."""

import re
from collections.abc import Iterator

from manifestctl.checking.batch import BaseComparison, Validation
from manifestctl.findings import Finding
from manifestctl.output.comparison import UNREAD, VERBS
from manifestctl.output.differences import difference_lines
from manifestctl.output.findings import finding_json
from manifestctl.output.style import Style, safe
from manifestctl.output.validation import by_importance, notes, summary
from manifestctl.secrets.gate import Gate

# GitHub drops a summary of more than 1 MiB.
MOST_ROWS = 200


def markdown_lines(validation: Validation, style: Style) -> Iterator[str]:
    yield from ("## manifestctl", "", _text(summary(validation)), "")
    for remark in (*map(str, validation.troubles), *notes(validation)):
        yield from (f"> {_text(remark)}", "")
    if validation.comparison:
        yield from _changes(validation.comparison)
    if not (found := by_importance(validation)):
        return
    yield from ("### Findings", "", "| Severity | Where | Rule | Finding | Fix |", "|---|---|---|---|---|")
    yield from (_row(path, finding, style.gate) for path, finding in found[:MOST_ROWS])
    if len(found) > MOST_ROWS:
        yield from ("", f"{len(found) - MOST_ROWS:,} more are not listed.")


def _changes(comparison: BaseComparison) -> Iterator[str]:
    yield from (f"### Since {_text(comparison.revision)}", "")
    if not (comparison.changes or comparison.unread):
        yield from ("No pod changes.", "")
    for change in comparison.changes[:MOST_ROWS]:
        yield from (f"**{_text(change.pod)} {VERBS[change.action]}** ({_text(change.path)})", "")
        # Each line starts with a mark, so none can close the block.
        if lines := list(difference_lines(change.differences, Style())):
            yield from ("```diff", *lines, "```", "")
    if len(comparison.changes) > MOST_ROWS:
        yield from (f"{len(comparison.changes) - MOST_ROWS:,} more pods change.", "")
    for path in comparison.unread[:MOST_ROWS]:
        yield from (f"**{_text(path)}**: {UNREAD}", "")


def _row(path: str, finding: Finding, gate: Gate) -> str:
    shown = finding_json(finding, gate)
    where = f"{path}:{finding.place.line}" if finding.place else path
    cells = (finding.severity, where, finding.rule, shown["message"], shown["fix"] or "")
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    """Keeps a file's text from becoming markup, a link or a mention."""
    return re.sub(r"[\\`*_\[\]<>|&~#$!@]|:(?=//)|(?<=www)\.", lambda mark: f"\\{mark[0]}", safe(text))
