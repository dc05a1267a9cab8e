"""Explains a kubelet's log. Nothing here or below is POSIX-only, so a Windows node can read its own."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from manifestctl.commands.doctor.diagnosis import Diagnosis, Examination, diagnose, worst_first
from manifestctl.commands.doctor.signs import SIGNS, Sign
from manifestctl.commands.doctor.tally import Sighting, Tallies, Tally
from manifestctl.errors import ManifestctlError, describe
from manifestctl.findings import Place, Severity
from manifestctl.node import klog
from manifestctl.node.logfile import LogFile

# The kubelet repeats a lasting fault at least every two minutes or so.
QUIET_SECONDS = 300
MOST_NAMED = 4
LONGEST_QUOTE = 500
SOURCE_LINE = re.compile(rb"\.go:[0-9]")


class Trace(NamedTuple):
    sign: Sign
    subject: str
    tally: Tally


def examine_log(path: str) -> Examination:
    """`-` is standard input."""
    name = "<stdin>" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
            log = LogFile(stream, name)
            examination = examine_blocks(log, name)
    except OSError as error:
        hint = "try sudo" if isinstance(error, PermissionError) else ""
        raise ManifestctlError(f"cannot read {name}: {describe(error)}", hint) from None
    if log.damage and not examination.diagnoses:
        raise ManifestctlError(f"{name} {log.damage}; the part before that shows no known fault")
    damage = [f"{name} {log.damage}, and was read up to there"] if log.damage else []
    return examination._replace(notes=[*damage, *examination.notes])


def examine_blocks(blocks: Iterable[bytes], name: str, since: float | None = None) -> Examination:
    tallies, end, is_klog = Tallies(since), None, False
    for block in blocks:
        tallies.read(block)
        end = _last_moment(block) or end
        is_klog = is_klog or SOURCE_LINE.search(block) is not None
    diagnoses = worst_first(_diagnosis(name, traces, end) for traces in _folded(tallies))
    writer = f" of kubelet {tallies.version}" if tallies.version else ""
    notes = [] if is_klog or diagnoses else [f"no line of {name} looks like a kubelet's"]
    return Examination(f"{tallies.lines:,} line{'s' * (tallies.lines != 1)}{writer}", diagnoses, notes)


def _last_moment(block: bytes) -> float | None:
    lines = block[-16384:].decode(errors="replace").split("\n")
    return next(filter(None, (klog.parse(line).moment for line in reversed(lines))), None)


def _folded(tallies: Tallies) -> Iterable[list[Trace]]:
    groups = defaultdict(list)
    for sign, subjects in zip(SIGNS, tallies.by_sign, strict=True):
        for subject, tally in subjects.items():
            if not (sign.routine and tally.remedy):
                groups[sign.rule, subject if sign.apart else ""].append(Trace(sign, subject, tally))
    # A kubelet that has retried a socket goes on to log that it ignores it, which is the same fault.
    dead = {subject for rule, subject in groups if rule == "plugin-socket-dead"}
    return (traces for (rule, name), traces in groups.items() if rule != "plugin-socket-slow" or name not in dead)


def _diagnosis(name: str, traces: Sequence[Trace], end: float | None) -> Diagnosis:
    standing = [trace for trace in traces if not trace.tally.remedy]
    shown = standing or traces
    sign, _, tally = shown[0]
    subjects = _listed([trace.subject for trace in shown if trace.sign is sign])
    message = sign.message.format(subject=subjects, detail=_cut(tally.detail))
    severity: Severity = "error" if any(_persists(trace, end) for trace in standing) else "warning"
    if not standing:
        severity, message = "note", f"cleared later: {message}"
    elif (quiet := min(_quiet_for(trace.tally, end) for trace in standing)) > QUIET_SECONDS:
        message += f" (not in the log's last {quiet // 60:,.0f} minutes)"
    diagnosis = diagnose(name, sign.rule, severity, message, *_evidence(shown))
    finding = diagnosis.finding._replace(place=Place(tally.first.line, 1))
    return diagnosis._replace(finding=finding, lines=sum(trace.tally.count for trace in traces), cleared=not standing)


def _persists(trace: Trace, end: float | None) -> bool:
    span = klog.elapsed(trace.tally.first.entry.moment, trace.tally.last.entry.moment)
    return abs(span or 0) >= trace.sign.lasting and _quiet_for(trace.tally, end) <= QUIET_SECONDS


def _quiet_for(tally: Tally, end: float | None) -> float:
    return klog.elapsed(tally.last.entry.moment, end) or 0


def _listed(subjects: Sequence[str]) -> str:
    names = [subject for subject in subjects if subject] or ["a pod"]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def _evidence(traces: Sequence[Trace]) -> Iterator[str]:
    """The latest line of each wording, and what cleared the first."""
    tallies = list({trace.sign: trace.tally for trace in reversed(traces)}.values())
    sightings = {one.line: one for one in (*(tally.last for tally in tallies), traces[0].tally.remedy) if one}
    return (_quote(sightings[line]) for line in sorted(sightings))


def _quote(sighting: Sighting) -> str:
    return f"line {sighting.line}: {_cut(sighting.entry.text)}"


def _cut(text: str) -> str:
    half = LONGEST_QUOTE // 2
    return text if len(text) <= LONGEST_QUOTE else f"{text[:half]} ... {text[-half:]}"
