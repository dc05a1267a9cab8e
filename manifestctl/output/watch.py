"""Prints the reports of `watch` as text and as JSON, and hands them to the user's command for alerts."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from queue import SimpleQueue

from manifestctl.commands.watch.report import WatchReport
from manifestctl.errors import describe
from manifestctl.findings import Json
from manifestctl.output.console import Console, json_text
from manifestctl.output.diff import COLOURS, unified
from manifestctl.output.differences import MOST_DIFFERENCES, brief, difference_json, difference_lines
from manifestctl.output.findings import finding_json, finding_lines
from manifestctl.output.style import SEVERITY_COLOURS, Style
from manifestctl.secrets.gate import Gate

UNCERTAIN = "not certain: the kubelet may have seen this differently, until its next rescan"
MOST_WAITING = 200
# Seconds for one run, and for all those that are still waiting when the watch ends.
TIMEOUT, CLOSING_TIMEOUT = 30.0, 3.0


def report_json(report: WatchReport, time: datetime, gate: Gate) -> Json:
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
        "differences": [{"pod": pod, **difference_json(difference, gate)} for pod, difference in report.differences],
        "findings": [{"file": name, **finding_json(finding, gate)} for name, finding in report.findings],
        "pods": report.pods,
    }
    diff = {"diff": _diff(report, gate) or None} if report.change == "host-file" else {}
    return line | (report.details or {}) | diff


def _diff(report: WatchReport, gate: Gate) -> str:
    if not report.contents:
        return ""
    path, before, after = report.contents
    return unified(path, before, after, (path, path), gate)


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
    diff = _diff(report, style.gate).splitlines()[2:]
    yield from (style(brief(line), COLOURS.get(line[:1], "")) for line in diff[:MOST_DIFFERENCES])
    if len(diff) > MOST_DIFFERENCES:
        yield f"  and {len(diff) - MOST_DIFFERENCES} more lines"
    # Elsewhere they would repeat what was just shown.
    if report.when == "now" and report.change != "stopped":
        for name, finding in report.findings:
            yield from finding_lines(name, finding, style)


class Alerts:
    """Runs `command` for each line. The line goes to standard input, so the shell never sees it."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._waiting: SimpleQueue[str | None] = SimpleQueue()
        self._running: subprocess.Popen[bytes] | None = None
        self._is_dropping = self._is_closed = False
        self._worker = threading.Thread(target=self._work, daemon=True)
        self._worker.start()

    def send(self, report: WatchReport, time: datetime) -> None:
        """Queues the report. An alert leaves the machine, so `--show-secrets` does not open it."""
        gate = Gate()
        line = json_text(report_json(report, time, gate), gate)
        was_dropping, self._is_dropping = self._is_dropping, self._waiting.qsize() >= MOST_WAITING
        if not self._is_dropping:
            self._waiting.put(line)
        elif not was_dropping:
            _warn("cannot keep up, so it misses some events")

    def close(self) -> None:
        self._waiting.put(None)
        self._worker.join(CLOSING_TIMEOUT)
        self._is_closed = True
        self._kill()

    def _work(self) -> None:
        while (line := self._waiting.get()) is not None and not self._is_closed:
            try:
                self._run(line)
            except OSError as error:
                _warn(f"cannot start: {describe(error)}")

    def _run(self, line: str) -> None:
        # Its output joins standard error, to keep ours clean. Its own session keeps Ctrl-C from it.
        with subprocess.Popen(
            self._command, shell=True, stdin=subprocess.PIPE, stdout=sys.stderr, start_new_session=True
        ) as self._running:
            try:
                self._running.communicate(f"{line}\n".encode(), TIMEOUT)
            except subprocess.TimeoutExpired:
                self._kill()
                _warn(f"was killed after {TIMEOUT:g} s")
            else:
                if self._running.returncode and not self._is_closed:
                    _warn(f"ended with code {self._running.returncode}")

    def _kill(self) -> None:
        if (running := self._running) and running.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(running.pid, signal.SIGKILL)


def _warn(message: str) -> None:
    with suppress(OSError):
        Console(Gate()).complain(f"the --exec command {message}")
