"""SARIF 2.1.0, for code-scanning services."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from manifestctl import __version__
from manifestctl.checking.batch import Validation
from manifestctl.findings import Finding, Json
from manifestctl.output.findings import finding_prose
from manifestctl.output.style import Style, safe
from manifestctl.output.validation import all_findings, notes, summary
from manifestctl.repository.settings import in_repository
from manifestctl.rules.catalog import page

# The limit of GitHub's code scanning.
LONGEST_DESCRIPTION = 1024


def sarif_lines(validation: Validation, _style: Style) -> Iterator[str]:
    found = [
        (finding.path or reports[0].path, finding)
        for reports in validation.files
        for finding in all_findings(validation, reports)
    ]
    rules = sorted({finding.rule for _, finding in found})
    remarks = [("error", str(trouble)) for trouble in validation.troubles]
    remarks += [("note", note) for note in (*notes(validation), *([summary(validation)] if validation.files else ()))]
    invocation = {
        "executionSuccessful": not validation.troubles,
        "toolExecutionNotifications": [{"level": level, "message": _message(safe(text))} for level, text in remarks],
    }
    run = {
        "tool": {"driver": {"name": "manifestctl", "version": __version__, "rules": list(map(_rule, rules))}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": [_result(path, finding, rules.index(finding.rule)) for path, finding in found],
    }
    yield json.dumps({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})


def _rule(rule: str) -> Json:
    about = page(rule)
    reason = " ".join(about.body.partition("```")[0].split())
    return {
        "id": rule,
        "shortDescription": {"text": about.summary},
        "fullDescription": {"text": f"{about.summary} {reason}"[:LONGEST_DESCRIPTION]},
        "help": {"text": about.plain_body, "markdown": about.body},
        "defaultConfiguration": {"level": about.severity.split()[0].rstrip(",")},
    }


def _result(path: str, finding: Finding, index: int) -> Json:
    path = in_repository(path)
    address = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(Path(path).as_posix()))
    line, column, width = finding.place[:3] if finding.place else (1, 1, 1)
    region = {"startLine": line, "startColumn": column, "endColumn": column + width}
    return {
        "ruleId": finding.rule,
        "ruleIndex": index,
        "level": finding.severity,
        "message": _message(finding_prose(finding)),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": address}, "region": region}}],
    }


def _message(text: str) -> Json:
    """In a SARIF message {0} is a placeholder and [a](b) a link."""
    text = text.replace("{", "{{").replace("}", "}}")
    if "](" in text:
        text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text}
