"""Workflow commands, which GitHub Actions shows as annotations on the changed lines."""

from collections.abc import Iterator

from manifestctl.checking.batch import Validation
from manifestctl.output.findings import finding_prose
from manifestctl.output.style import Style, safe
from manifestctl.output.validation import all_findings, change_lines, has_summary, notes, summary
from manifestctl.repository.settings import in_repository

COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def github_lines(validation: Validation, _style: Style) -> Iterator[str]:
    for reports in validation.files:
        for finding in all_findings(validation, reports):
            properties = {"file": safe(in_repository(finding.path or reports[0].path))}
            if place := finding.place:
                properties |= {"line": str(place.line), "col": str(place.column)}
                properties["endColumn"] = str(place.column + place.width - 1)
            properties["title"] = finding.rule
            listed = ",".join(f"{name}={_property(value)}" for name, value in properties.items())
            yield f"::{COMMANDS[finding.severity]} {listed}::{_data(finding_prose(finding))}"
    yield from (f"::error::{_data(safe(str(trouble)))}" for trouble in validation.troubles)
    yield from (f"::notice::{_data(note)}" for note in notes(validation))
    # A line that starts with :: is a command, also after spaces, and these lines start with a file's name.
    yield from (f"| {line}" for line in change_lines(validation, Style()))
    if has_summary(validation):
        yield summary(validation)


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
