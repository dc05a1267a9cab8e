"""Prints the reports of `watch`, as text and as JSON."""

import json
from collections.abc import Iterator
from datetime import datetime

from manifestctl.commands.watch.report import WatchReport
from manifestctl.findings import Json
from manifestctl.output.diff import COLOURS
from manifestctl.output.differences import MOST_DIFFERENCES, brief, difference_lines
from manifestctl.output.findings import finding_json, finding_lines
from manifestctl.output.style import SEVERITY_COLOURS, Style

UNCERTAIN = "not certain: the kubelet may have seen this differently, until its next rescan"


def json_line(report: WatchReport, time: datetime) -> str:
    line: Json = {
        "time": time.isoformat(timespec="milliseconds"),
        "file": report.file,
        "change": report.change,
        "when": report.when,
        "certain": report.certain,
        "operations": [str(operation) for operation in report.operations],
        "message": _message(report),
        "severity": report.severity,
        "habit": report.save_method or None,
        "differences": [
            {"pod": pod, **difference._asdict(), "flag": difference.flag or None, "kind": difference.kind}
            for pod, difference in report.differences
        ],
        "findings": [{"file": name, **finding_json(finding)} for name, finding in report.findings],
        "pods": report.pods,
    }
    return json.dumps(line | (report.details or {}), default=str)


def text_lines(report: WatchReport, time: datetime, style: Style) -> Iterator[str]:
    label = "runtime" if report.change == "observed" else report.when.replace("-", " ")
    colour = "" if report.severity == "note" else SEVERITY_COLOURS[report.severity]
    yield f"{style(f'{time:%H:%M:%S}', 'dim')} {style(f'{label:11}', colour)} {style(_message(report), 'bold')}"
    yield from (f"    {line}" if line else "" for line in _details(report, style))


def _message(report: WatchReport) -> str:
    is_about_file = report.file and report.when == "now" and report.change != "observed"
    return f"{report.file} {report.message}" if is_about_file else report.message


def _details(report: WatchReport, style: Style) -> Iterator[str]:
    if report.save_method:
        yield f"looks like {style(report.save_method)}"
    if report.operations:
        yield style(f"operations: {brief(', '.join(map(str, report.operations)))}", "dim")
    if not report.certain:
        yield style(UNCERTAIN, "yellow")
    if report.change in ("ready", "kubelet"):
        yield from (style(f"{pod} from {file}") for pod, file in report.pods.items())
    yield from difference_lines([difference for _, difference in report.differences], style)
    diff = ((report.details or {}).get("diff") or "").splitlines()[2:]
    yield from (style(brief(line), COLOURS.get(line[:1], "")) for line in diff[:MOST_DIFFERENCES])
    if len(diff) > MOST_DIFFERENCES:
        yield f"  and {len(diff) - MOST_DIFFERENCES} more lines"
    # Elsewhere they would repeat what was just shown.
    if report.when == "now" and report.change != "stopped":
        for name, finding in report.findings:
            yield from finding_lines(name, finding, style)
