"""Workflow commands, which GitHub Actions shows as annotations on the changed lines."""

import os
from collections.abc import Iterator

from manifestctl.checking.batch import Validation
from manifestctl.output.findings import finding_prose
from manifestctl.output.style import Style, safe
from manifestctl.output.validation import all_findings, notes, summary

COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def github_lines(validation: Validation, _style: Style) -> Iterator[str]:
    for reports in validation.files:
        for finding in all_findings(validation, reports):
            properties = {"file": safe(os.path.normpath(finding.path or reports[0].path))}
            if place := finding.place:
                properties |= {"line": str(place.line), "col": str(place.column)}
                properties["endColumn"] = str(place.column + place.width - 1)
            properties["title"] = finding.rule
            listed = ",".join(f"{name}={_property(value)}" for name, value in properties.items())
            yield f"::{COMMANDS[finding.severity]} {listed}::{_data(finding_prose(finding))}"
    yield from (f"::error::{_data(safe(str(trouble)))}" for trouble in validation.troubles)
    yield from (f"::notice::{_data(note)}" for note in notes(validation))
    if validation.files:
        yield summary(validation)


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
