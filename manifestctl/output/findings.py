"""Shows one finding as text or as JSON."""

from collections.abc import Iterator

from manifestctl.findings import Finding, Json, Place, dotted
from manifestctl.output.style import SEVERITY_COLOURS, Style, safe


def finding_lines(path: str, finding: Finding, style: Style) -> Iterator[str]:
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
    start = place.column - 1 - place.skipped
    lead = "..." if place.skipped else ""
    indent = len(lead + safe(place.source[:start]))
    width = max(len(safe(place.source[start : start + place.width])), 1)
    gutter = f"{place.line:5}"
    yield f"{style(f'{gutter} |', 'dim')} {lead}{style(place.source)}"
    yield f"{style(' ' * len(gutter) + ' |', 'dim')} {' ' * indent}{style('^' * width, colour)}"


def finding_prose(finding: Finding) -> str:
    """Joins the message, the effect and the fix, one a line, for formats that have a single text field."""
    labelled = (("", finding.message), ("Effect: ", finding.full_effect), ("Fix: ", finding.fix))
    return "\n".join(label + safe(text) for label, text in labelled if text)


def finding_json(finding: Finding) -> Json:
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
