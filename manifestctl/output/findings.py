"""Shows one finding as text or as JSON, without its secrets."""

from collections.abc import Iterator

from manifestctl.findings import Finding, Json, Place, dotted
from manifestctl.output.style import SEVERITY_COLOURS, Style, safe
from manifestctl.secrets.gate import Gate


def finding_lines(path: str, finding: Finding, style: Style) -> Iterator[str]:
    finding = style.gate.finding(finding)
    place, colour = finding.place, SEVERITY_COLOURS[finding.severity]
    path = finding.path or path
    where = f"{path}:{place.line}:{place.column}:" if place else f"{path}:"
    label = style(f"{finding.severity}[{finding.rule}]", colour)
    yield f"{style(where, 'bold')} {label}: {style(finding.message)}"
    if place and place.source:
        yield from _excerpt(place, style, colour)
    if finding.effect:
        yield f"  effect: {style(finding.full_effect)}"
    if finding.fix:
        yield f"  fix:    {style(finding.fix)}"


def _excerpt(place: Place, style: Style, colour: str) -> Iterator[str]:
    start, end = place.marked
    lead = "..." if place.skipped else ""
    indent = len(lead + safe(place.source[:start]))
    width = max(len(safe(place.source[start:end])), 1)
    gutter = f"{place.line:5}"
    yield f"{style(f'{gutter} |', 'dim')} {lead}{style(place.source)}"
    yield f"{style(' ' * len(gutter) + ' |', 'dim')} {' ' * indent}{style('^' * width, colour)}"


def finding_prose(finding: Finding, gate: Gate) -> str:
    """Joins the message, the effect and the fix, one a line, for formats that have a single text field."""
    finding = gate.finding(finding)
    labelled = (("", finding.message), ("Effect: ", finding.full_effect), ("Fix: ", finding.fix))
    return "\n".join(label + safe(text) for label, text in labelled if text)


def finding_json(finding: Finding, gate: Gate) -> Json:
    finding = gate.finding(finding)
    place = finding.place
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "line": place.line if place else None,
        "column": place.column if place else None,
        "field": dotted(finding.field) or None,
        "message": finding.message,
        "effect": finding.full_effect or None,
        "fix": finding.fix or None,
        "path": finding.path or None,
    }
