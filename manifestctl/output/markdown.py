"""Shows the result of `validate` as Markdown, for a job summary. No secret value and no line of a file is shown."""

import re
from collections.abc import Iterator
from functools import cache

from manifestctl.checking.batch import BaseComparison, Validation
from manifestctl.findings import SEVERITIES, Finding, Respell
from manifestctl.output.comparison import VERBS
from manifestctl.output.differences import difference_lines
from manifestctl.output.style import Style, safe
from manifestctl.output.validation import all_findings, notes, summary
from manifestctl.rules.catalog import summary_of
from manifestctl.secrets.findings import LARGEST, FindingFilter
from manifestctl.store.reading import read_entry

# GitHub drops a summary of more than 1 MiB.
MOST_ROWS = 200


def markdown_lines(validation: Validation, _style: Style) -> Iterator[str]:
    yield from ("## manifestctl", "", _text(summary(validation)), "")
    for remark in (*map(str, validation.troubles), *notes(validation)):
        yield from (f"> {_text(remark)}", "")
    if validation.comparison:
        yield from _changes(validation.comparison)
    found = [
        (finding.path or reports[0].path, finding)
        for reports in validation.files
        for finding in all_findings(validation, reports)
    ]
    if not found:
        return
    secrets_of = cache(_secrets_of)
    found.sort(key=lambda pair: SEVERITIES.index(pair[1].severity))
    yield from ("### Findings", "", "| Severity | Where | Rule | Finding | Fix |", "|---|---|---|---|---|")
    yield from (_row(path, finding, secrets_of(path)) for path, finding in found[:MOST_ROWS])
    if len(found) > MOST_ROWS:
        yield from ("", f"{len(found) - MOST_ROWS:,} more are not listed.")


def _changes(comparison: BaseComparison) -> Iterator[str]:
    yield from (f"### Since {_text(comparison.revision)}", "")
    if not comparison.changes:
        yield from ("No pod changes.", "")
    for change in comparison.changes[:MOST_ROWS]:
        yield from (f"**{_text(change.pod)} {VERBS[change.action]}** ({_text(change.path)})", "")
        # Each line starts with a mark, so none can close the block.
        if lines := list(difference_lines(change.differences, Style())):
            yield from ("```diff", *lines, "```", "")
    if len(comparison.changes) > MOST_ROWS:
        yield from (f"{len(comparison.changes) - MOST_ROWS:,} more pods change.", "")


def _secrets_of(path: str) -> FindingFilter:
    """What cannot be read again, such as a pipe, is treated like a file too large to search: all of it is secret."""
    try:
        content = read_entry(path).content if path != "-" else b""
    except OSError:
        content = b""
    return FindingFilter(content or bytes(LARGEST + 1), {}, summary_of)


def _row(path: str, finding: Finding, secrets: FindingFilter) -> str:
    # The filter takes every word of an embedded file for a secret, but a near miss of a flag's name is none.
    if not (finding.rule == "unknown-flag" and isinstance(finding.remedy, Respell)):
        finding = secrets.redacted(finding)
    where = f"{path}:{finding.place.line}" if finding.place else path
    cells = (finding.severity, where, finding.rule, finding.message, finding.fix)
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    """Keeps a file's text from becoming markup, a link or a mention."""
    return re.sub(r"[\\`*_\[\]<>|&~#$!@]|:(?=//)|(?<=www)\.", lambda mark: f"\\{mark[0]}", safe(text))
