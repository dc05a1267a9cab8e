"""Shows the result of `validate` for CI: as SARIF 2.1.0, as GitHub's workflow commands and as JUnit XML."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from manifestctl import __version__
from manifestctl.checking.batch import Validation
from manifestctl.findings import SEVERITIES, Finding, Json, fails
from manifestctl.output.findings import finding_json, finding_lines, finding_prose
from manifestctl.output.style import Style, plural, safe
from manifestctl.output.validation import (
    all_findings,
    by_importance,
    change_lines,
    has_summary,
    notes,
    releases,
    summary,
)
from manifestctl.repository.settings import in_repository
from manifestctl.rules.catalog import page
from manifestctl.secrets.gate import Gate

# GitHub's limits: for code scanning, and for the annotations of one level in one step.
LONGEST_DESCRIPTION, MOST_RESULTS, MOST_ANNOTATIONS = 1024, 25_000, 10
COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def sarif_lines(validation: Validation, style: Style) -> Iterator[str]:
    every = by_importance(validation)
    found = every[:MOST_RESULTS]
    rules = sorted({finding.rule for _, finding in found})
    remarks = [("error", str(trouble)) for trouble in validation.troubles]
    remarks += [("note", note) for note in (*notes(validation), *([summary(validation)] if validation.files else ()))]
    if left_out := every[MOST_RESULTS:]:
        remarks.append(("warning", f"{_counted(left_out)} were left out, since GitHub refuses a larger run"))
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


def _counted(found: Sequence[tuple[str, Finding]]) -> str:
    counts = Counter(finding.severity for _, finding in found)
    return ", ".join(plural(count, f"more {severity}") for severity, count in counts.items())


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
    """What gets no annotation is counted in the last one of its level, and is a plain line of the log."""
    found = by_importance(validation)
    remarks = {"error": [safe(str(trouble)) for trouble in validation.troubles], "note": notes(validation)}
    for severity in SEVERITIES:
        command = COMMANDS[severity]
        entries: list[tuple[str, str | Finding]] = [("", text) for text in remarks.get(severity, ())]
        entries += [(path, one) for path, one in found if one.severity == severity]
        shown = len(entries) if len(entries) <= MOST_ANNOTATIONS else MOST_ANNOTATIONS - 1
        for path, one in entries[:shown]:
            yield f"::{command}::{_data(one)}" if isinstance(one, str) else _annotation(path, one, style.gate)
        if rest := entries[shown:]:
            yield f"::{command}::{plural(len(rest), f'more {severity}')} are in the log, since GitHub shows no more"
        for path, one in rest:
            yield from (f"| {line}" for line in ([one] if isinstance(one, str) else finding_lines(path, one, style)))
    # A line that starts with :: is a command, also after spaces, and these lines start with a file's name.
    yield from (f"| {line}" for line in change_lines(validation, style))
    if has_summary(validation):
        yield summary(validation)


def _annotation(path: str, finding: Finding, gate: Gate) -> str:
    properties = {"file": safe(in_repository(path))}
    if place := finding.place:
        properties |= {"line": str(place.line), "col": str(place.column)}
        properties["endColumn"] = str(place.column + place.width - 1)
    properties["title"] = finding.rule
    listed = ",".join(f"{name}={_property(value)}" for name, value in properties.items())
    return f"::{COMMANDS[finding.severity]} {listed}::{_data(finding_prose(finding, gate))}"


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
