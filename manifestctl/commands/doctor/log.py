"""Explains a kubelet's log. Nothing here or below is POSIX-only, so a Windows node can read its own."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from manifestctl.commands.doctor.diagnosis import Diagnosis, Examination, diagnose, worst_first
from manifestctl.commands.doctor.occurrences import MatchedLine, Occurrences, SymptomCounter
from manifestctl.commands.doctor.symptoms import SYMPTOMS, Symptom
from manifestctl.errors import ManifestctlError, describe
from manifestctl.findings import Place, Severity
from manifestctl.node.logs import klog
from manifestctl.node.logs.logfile import LogFile

# The kubelet repeats a lasting fault at least every two minutes or so.
QUIET_SECONDS = 300
MOST_NAMED = 4
LONGEST_QUOTE = 500
SOURCE_LINE = re.compile(rb"\.go:[0-9]")


class SeenSymptom(NamedTuple):
    symptom: Symptom
    subject: str
    occurrences: Occurrences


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
    counter, end, is_klog = SymptomCounter(since), None, False
    for block in blocks:
        counter.read(block)
        end = _last_moment(block) or end
        is_klog = is_klog or SOURCE_LINE.search(block) is not None
    diagnoses = worst_first(_diagnosis(name, group, end) for group in _folded(counter))
    writer = f" of kubelet {counter.version}" if counter.version else ""
    notes = [] if is_klog or diagnoses else [f"no line of {name} looks like a kubelet's"]
    return Examination(f"{counter.lines:,} line{'s' * (counter.lines != 1)}{writer}", diagnoses, notes)


def _last_moment(block: bytes) -> float | None:
    lines = block[-16384:].decode(errors="replace").split("\n")
    return next(filter(None, (klog.parse(line).moment for line in reversed(lines))), None)


def _folded(counter: SymptomCounter) -> Iterable[list[SeenSymptom]]:
    groups = defaultdict(list)
    for symptom, subjects in zip(SYMPTOMS, counter.by_symptom, strict=True):
        for subject, occurrences in subjects.items():
            if not (symptom.routine and occurrences.cleared_at):
                groups[symptom.rule, subject if symptom.per_subject else ""].append(
                    SeenSymptom(symptom, subject, occurrences)
                )
    # A kubelet that has retried a socket goes on to log that it ignores it, which is the same fault.
    dead = {subject for rule, subject in groups if rule == "plugin-socket-dead"}
    return (group for (rule, name), group in groups.items() if rule != "plugin-socket-slow" or name not in dead)


def _diagnosis(name: str, group: Sequence[SeenSymptom], end: float | None) -> Diagnosis:
    standing = [seen for seen in group if not seen.occurrences.cleared_at]
    shown = standing or group
    symptom, _, occurrences = shown[0]
    subjects = _listed([seen.subject for seen in shown if seen.symptom is symptom])
    message = symptom.message.format(subject=subjects, detail=_cut(occurrences.detail))
    severity: Severity = "error" if any(_persists(seen, end) for seen in standing) else "warning"
    if not standing:
        severity, message = "note", f"cleared later: {message}"
    elif (quiet := min(_quiet_for(seen.occurrences, end) for seen in standing)) > QUIET_SECONDS:
        message += f" (not in the log's last {quiet // 60:,.0f} minutes)"
    diagnosis = diagnose(name, symptom.rule, severity, message, *_evidence(shown), name=shown[0].subject)
    finding = diagnosis.finding._replace(place=Place(occurrences.first.line, 1))
    last = max((seen.occurrences.last for seen in shown), key=lambda one: one.line)
    lines = sum(seen.occurrences.count for seen in group)
    return diagnosis._replace(finding=finding, lines=lines, cleared=not standing, moment=last.entry.moment)


def _persists(seen: SeenSymptom, end: float | None) -> bool:
    span = klog.elapsed(seen.occurrences.first.entry.moment, seen.occurrences.last.entry.moment)
    return abs(span or 0) >= seen.symptom.error_after and _quiet_for(seen.occurrences, end) <= QUIET_SECONDS


def _quiet_for(occurrences: Occurrences, end: float | None) -> float:
    return klog.elapsed(occurrences.last.entry.moment, end) or 0


def _listed(subjects: Sequence[str]) -> str:
    names = [subject for subject in subjects if subject] or ["a pod"]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def _evidence(group: Sequence[SeenSymptom]) -> Iterator[str]:
    """Quotes the latest line of each wording, and the line that cleared the first."""
    wordings = list({seen.symptom: seen.occurrences for seen in reversed(group)}.values())
    lines = {
        one.line: one
        for one in (*(occurrences.last for occurrences in wordings), group[0].occurrences.cleared_at)
        if one
    }
    return (_quote(lines[line]) for line in sorted(lines))


def _quote(line: MatchedLine) -> str:
    return f"line {line.line}: {_cut(line.entry.text)}"


def _cut(text: str) -> str:
    half = LONGEST_QUOTE // 2
    return text if len(text) <= LONGEST_QUOTE else f"{text[:half]} ... {text[-half:]}"
