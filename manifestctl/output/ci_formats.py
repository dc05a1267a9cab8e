"""Shows the result of `validate` for CI: as SARIF 2.1.0, as GitHub's workflow commands and as JUnit XML."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from manifestctl import __version__
from manifestctl.checking.batch import Validation
from manifestctl.findings import Finding, Json, fails
from manifestctl.output.findings import finding_json, finding_lines, finding_prose
from manifestctl.output.style import Style, safe
from manifestctl.output.validation import all_findings, change_lines, has_summary, notes, releases, summary
from manifestctl.repository.settings import in_repository
from manifestctl.rules.catalog import page
from manifestctl.secrets.gate import Gate

# The limit of GitHub's code scanning.
LONGEST_DESCRIPTION = 1024
COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def sarif_lines(validation: Validation, style: Style) -> Iterator[str]:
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
        "results": [_result(path, finding, rules.index(finding.rule), style.gate) for path, finding in found],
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


def _result(path: str, finding: Finding, index: int, gate: Gate) -> Json:
    path = in_repository(path)
    address = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(Path(path).as_posix()))
    line, column, width = finding.place[:3] if finding.place else (1, 1, 1)
    region = {"startLine": line, "startColumn": column, "endColumn": column + width}
    return {
        "ruleId": finding.rule,
        "ruleIndex": index,
        "level": finding.severity,
        "message": _message(finding_prose(finding, gate)),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": address}, "region": region}}],
    }


def _message(text: str) -> Json:
    """In a SARIF message {0} is a placeholder and [a](b) a link."""
    text = text.replace("{", "{{").replace("}", "}}")
    if "](" in text:
        text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text}


def github_lines(validation: Validation, style: Style) -> Iterator[str]:
    for reports in validation.files:
        for finding in all_findings(validation, reports):
            properties = {"file": safe(in_repository(finding.path or reports[0].path))}
            if place := finding.place:
                properties |= {"line": str(place.line), "col": str(place.column)}
                properties["endColumn"] = str(place.column + place.width - 1)
            properties["title"] = finding.rule
            listed = ",".join(f"{name}={_property(value)}" for name, value in properties.items())
            yield f"::{COMMANDS[finding.severity]} {listed}::{_data(finding_prose(finding, style.gate))}"
    yield from (f"::error::{_data(safe(str(trouble)))}" for trouble in validation.troubles)
    yield from (f"::notice::{_data(note)}" for note in notes(validation))
    # A line that starts with :: is a command, also after spaces, and these lines start with a file's name.
    yield from (f"| {line}" for line in change_lines(validation, style))
    if has_summary(validation):
        yield summary(validation)


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def junit_lines(validation: Validation, style: Style) -> Iterator[str]:
    root = Element("testsuites", name="manifestctl")
    suite = SubElement(root, "testsuite", name=f"manifestctl (Kubernetes {releases(validation)})")
    for reports in validation.files:
        path, findings = reports[0].path, all_findings(validation, reports)
        case = SubElement(suite, "testcase", classname="manifestctl", name=safe(path), file=safe(path))
        text = "\n".join(line for finding in findings for line in finding_lines(path, finding, style))
        if first := next((finding for finding in findings if fails([finding], validation.strict)), None):
            SubElement(
                case, "failure", type=first.rule, message=safe(finding_json(first, style.gate)["message"])
            ).text = text
        elif findings:
            SubElement(case, "system-out").text = text
    for trouble in validation.troubles:
        case = SubElement(suite, "testcase", classname="manifestctl", name=safe(str(trouble)))
        SubElement(case, "error", message=safe(str(trouble)))
    counts = {"tests": len(suite), "failures": len(suite.findall("*/failure")), "errors": len(validation.troubles)}
    for element in (root, suite):
        element.attrib |= {name: str(count) for name, count in counts.items()}
    indent(root)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield tostring(root, "us-ascii", xml_declaration=False).decode()
