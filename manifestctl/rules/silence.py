"""Applies `--ignore` and `# manifestctl: ignore RULE` comments. An annotation would restart the pod."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

from manifestctl.document.source import Source
from manifestctl.findings import Finding

MARKER = "manifestctl:"
COMMENT = r"(?:^|\s)#\s*manifestctl:\s*ignore[ =]+([a-z0-9, -]+)"
WHOLE_FILE = 0


class HasSource(Protocol):
    source: Source


def unsilenced(findings: Sequence[Finding], document: HasSource | None, ignore: frozenset[str]) -> list[Finding]:
    """Drops the silenced findings. Only a comment above all content also covers those in other files."""
    silenced = _silenced_lines(document.source) if findings and document and MARKER in document.source.text else {}

    def is_silenced(finding: Finding) -> bool:
        lines = silenced.get(finding.rule, ())
        is_on_line = not finding.path and finding.place is not None and finding.place.line in lines
        return finding.rule in ignore or WHOLE_FILE in lines or is_on_line

    return [finding for finding in findings if finding.rejects or not is_silenced(finding)]


def _silenced_lines(source: Source) -> dict[str, set[int]]:
    """A comment covers its own line or else the next; above all content it covers the file."""
    silenced = defaultdict(set)
    waiting: list[str] = []
    is_first = True
    for number in range(1, len(source.line_starts) + 1):
        line = source.line(number).strip()
        match = re.search(COMMENT, line) if MARKER in line else None
        rules = match[1].replace(",", " ").split() if match else []
        if not line or line.startswith(("#", "---")):
            waiting += rules
            continue
        for rule in waiting:
            silenced[rule].add(WHOLE_FILE if is_first else number)
        for rule in rules:
            silenced[rule].add(number)
        waiting, is_first = [], False
    return silenced
