"""Explains a kubelet's log: when each symptom began, how often it came, and whether it cleared.

Nothing here or below is POSIX-only, so a Windows node can read its own.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from manifestctl.commands.doctor.diagnosis import Diagnosis, Examination, diagnose, worst_first
from manifestctl.commands.doctor.symptoms import QUIET_SECONDS, SYMPTOMS, VERSION, LinePattern, Symptom
from manifestctl.components.programs import COMPONENTS
from manifestctl.errors import ManifestctlError, describe
from manifestctl.findings import Place, Severity
from manifestctl.node.logs import klog
from manifestctl.node.logs.logfile import LogFile

EXAMINED = 100
REACH = 4096
CONTINUATION_LINES = 20
MOST_SUBJECTS = 100
REMEMBERED, SWAP_SECONDS, INSTANT_SECONDS = 16, 120, 0.01
OTHERS = "others"
POD_IN_LIST = re.compile(r"/([a-z0-9][-a-z0-9.]*)|([a-z0-9][-a-z0-9.]*)_[-a-z0-9]+\(")
COMPILED = {
    pattern: re.compile(pattern.regex, re.DOTALL)
    for pattern in (VERSION, *(each for symptom in SYMPTOMS for each in (symptom.pattern, *symptom.cleared_by)))
}
MOST_NAMED = 4
LONGEST_QUOTE = 500
SOURCE_LINE = re.compile(rb"\.go:[0-9]")
# Only a Windows kubelet ignores a socket for not being one.
WINDOWS_SIGN = re.compile(r"\b[A-Za-z]:\\|_windows\.go|Only one usage of each socket|Ignoring non socket file")


class Hit(NamedTuple):
    """A line at `start` of its block that holds `marker`. It stands for `weight` lines."""

    start: int
    marker: str
    weight: int
    line: str


def hits(block: bytes, markers: Iterable[str]) -> Iterator[Hit]:
    for marker in markers:
        for position, weight in _positions(block, marker.encode()):
            start = block.rfind(b"\n", 0, position) + 1
            yield Hit(start, marker, weight, _entry(block, max(start, position - REACH), position))


def _positions(block: bytes, marker: bytes) -> Iterator[tuple[int, int]]:
    """In a flood, lines that are alike from the marker on are represented by the first and the last of them."""
    alike: dict[bytes, list[int]] = {}
    position, seen = block.find(marker), 0
    while position >= 0:
        end = block.find(b"\n", position)
        if (seen := seen + 1) <= EXAMINED:
            yield position, 1
        else:
            alike.setdefault(_signature(block, position, end), []).append(position)
        position = block.find(marker, end) if end >= 0 else -1
    for first, *others in alike.values():
        yield first, 1
        yield from ((last, len(others)) for last in others[-1:])


def _signature(block: bytes, position: int, end: int) -> bytes:
    """A wrapper's own fields, which follow the entry, differ from line to line."""
    return block[position:end].partition(b'","_')[0]


def _entry(block: bytes, start: int, position: int) -> str:
    """klog writes a value of several lines between `=<` and `>`, each of them after a tab."""
    first, _, rest = block[start : position + REACH].partition(b"\n")
    parts = [first.rstrip()]
    for line in rest.split(b"\n")[:CONTINUATION_LINES] if parts[0].endswith(b"=<") else ():
        _, tab, value = line.replace(b"#011", b"\t").partition(b"\t")
        _, mark, others = line.partition(b" >")
        parts.append((value if tab else mark + others or line).strip())
        if mark and not tab:
            break
    return b" ".join(parts).decode(errors="replace")


class MatchedLine(NamedTuple):
    line: int
    entry: klog.KlogEntry


@dataclass
class Occurrences:
    """The lines of one symptom about one subject. `first` is the first of them since it last cleared."""

    first: MatchedLine
    last: MatchedLine
    detail: str
    count: int = 0
    cleared_at: MatchedLine | None = None


class SymptomCounter:
    """Counts the symptoms in a log, and passes over entries before `since`, a klog moment."""

    def __init__(self, since: float | None = None) -> None:
        self.by_symptom: list[dict[str, Occurrences]] = [{} for _ in SYMPTOMS]
        self.version = ""
        self.minor: int | None = None
        self.lines = 0
        self._since = since
        self._recent: dict[str, list[float | None]] = {}
        self._symptoms_of, self._clears = defaultdict(list), defaultdict(list)
        for index, symptom in enumerate(SYMPTOMS):
            for marker in symptom.pattern.markers:
                self._symptoms_of[marker].append(index)
            for remedy in symptom.cleared_by:
                for marker in remedy.markers:
                    self._clears[marker].append((index, remedy))

    def read(self, block: bytes) -> None:
        searched = {*self._symptoms_of, *VERSION.markers}
        found = list(hits(block, searched))
        found += hits(block, self._remedy_markers(found) - searched)
        offset = 0
        for hit in sorted(found):
            self.lines += block.count(b"\n", offset, hit.start)
            offset = hit.start
            self._take(hit, MatchedLine(self.lines + 1, klog.parse(hit.line)))
        self.lines += block.count(b"\n", offset)

    def _remedy_markers(self, found: Iterable[Hit]) -> set[str]:
        """Returns only those that could clear something, since each costs a pass over the block."""
        at_stake = {index for marker in {hit.marker for hit in found} for index in self._symptoms_of.get(marker, ())}
        at_stake |= {
            index for index, each in enumerate(self.by_symptom) if any(not one.cleared_at for one in each.values())
        }
        return {marker for index in at_stake for remedy in SYMPTOMS[index].cleared_by for marker in remedy.markers}

    def _take(self, hit: Hit, line: MatchedLine) -> None:
        text = line.entry.text
        if hit.marker in VERSION.markers and (match := COMPILED[VERSION].search(text)):
            self.version, self.minor = match["version"], int(match[2])
        if (klog.elapsed(self._since, line.entry.moment) or 0) < 0:
            return
        for index, remedy in self._clears.get(hit.marker, ()):
            if self.by_symptom[index]:
                self._clear(self.by_symptom[index], remedy, line)
        for index in self._symptoms_of.get(hit.marker, ()):
            symptom = SYMPTOMS[index]
            if (not symptom.minors or self.minor in symptom.minors) and (match := _match(symptom.pattern, text)):
                for subject in _subjects(match):
                    if not symptom.burst or self._is_burst(symptom, subject, line):
                        _count(self.by_symptom[index], subject, line, match, hit.weight)

    def _is_burst(self, symptom: Symptom, subject: str, line: MatchedLine) -> bool:
        earlier = self._recent.get(subject, [])
        if len(self._recent) > MOST_SUBJECTS:
            self._recent.clear()
        self._recent[subject] = [*earlier[-REMEMBERED:], line.entry.moment]
        gaps = (klog.elapsed(moment, line.entry.moment) for moment in earlier)
        ages = sorted(abs(gap) for gap in gaps if gap is not None)
        if not ages or ages[0] > symptom.burst:
            return False
        # Our own swap begins with a removal that stands alone. Each later exchange logs up to two more at once.
        alone = [age for age in ages if sum(abs(age - other) <= symptom.burst for other in ages) == 1]
        if any(symptom.burst < age <= SWAP_SECONDS for age in alone):
            return sum(age <= INSTANT_SECONDS for age in ages) > 1
        return True

    def _clear(self, by_subject: dict[str, Occurrences], remedy: LinePattern, line: MatchedLine) -> None:
        if not (match := _match(remedy, line.entry.text)):
            return
        cleared = list(_subjects(match))
        for subject, occurrences in by_subject.items():
            if not occurrences.cleared_at and any(_covers(name, subject) for name in cleared):
                # `journalctl -r` prints the newest line first.
                is_later = (klog.elapsed(occurrences.last.entry.moment, line.entry.moment) or 0) > -1
                occurrences.cleared_at = line if is_later else None


def _match(pattern: LinePattern, text: str) -> re.Match[str] | None:
    """A regex that begins with a group looks ahead from the start; trying it elsewhere would only cost time."""
    regex = COMPILED[pattern]
    return regex.match(text) if pattern.regex.startswith(("(?=", "(?!", "(?:.*")) else regex.search(text)


def _subjects(match: re.Match[str]) -> Iterator[str]:
    groups = match.groupdict()
    if "pods" in groups:
        yield from (new or old for new, old in POD_IN_LIST.findall(groups["pods"]))
    else:
        yield (groups.get("subject") or "")[:300]


def _covers(cleared: str, subject: str) -> bool:
    """A file is taken to be mended when a pod named after it is added: the log links the two in no other way."""
    if not cleared or cleared == subject:
        return True
    folder, _, file = subject.replace("\\", "/").rpartition("/")
    return bool(folder) and cleared.startswith(f"{file.rpartition('.')[0] or file}-")


def _count(
    by_subject: dict[str, Occurrences], subject: str, line: MatchedLine, match: re.Match[str], weight: int
) -> None:
    if subject not in by_subject and len(by_subject) >= MOST_SUBJECTS:
        cleared = next((name for name, occurrences in by_subject.items() if occurrences.cleared_at), None)
        if cleared is None:
            subject = OTHERS
        else:
            del by_subject[cleared]
    occurrences = by_subject.setdefault(subject, Occurrences(line, line, ""))
    if occurrences.cleared_at:
        occurrences.first, occurrences.cleared_at = line, None
    occurrences.last, occurrences.detail = line, match.groupdict().get("detail") or ""
    occurrences.count += weight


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
    groups = list(_folded(counter))
    is_windows = any(WINDOWS_SIGN.search(seen.occurrences.last.entry.text) for group in groups for seen in group)
    found = [(_shown(group)[0], _diagnosis(name, group, end, is_windows)) for group in groups]
    diagnoses = worst_first(_with_cause(seen, diagnosis, found) for seen, diagnosis in found)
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


def _with_cause(effect: SeenSymptom, diagnosis: Diagnosis, found: Sequence[tuple[SeenSymptom, Diagnosis]]) -> Diagnosis:
    """A cause is at least as bad as its effect. Of several pods that are down, it is the one that the others need."""
    worse = [
        (seen, one.finding) for seen, one in found if one.finding.severity in ("error", diagnosis.finding.severity)
    ]
    causes = [finding for _, finding in worse if finding.rule == effect.symptom.follows]
    if effect.symptom.rule == "pod-down":
        down = [(seen, finding) for seen, finding in worse if finding.rule in ("pod-down", "pod-not-admitted")]
        causes = [finding for pod in _needed_by(effect.subject) for seen, finding in down if seen.subject == pod]
    return diagnosis._replace(caused_by=causes[0]) if causes and not diagnosis.cleared else diagnosis


def _needed_by(pod: str) -> list[str]:
    """Returns the pods of the same node without which a control-plane pod cannot work, the most basic first."""
    for program, kind in COMPONENTS.items():
        if kind.needs and pod.startswith(f"{program}-"):
            needed = kind.needs.program + pod.removeprefix(program)
            return [*_needed_by(needed), needed]
    return []


def _shown(group: Sequence[SeenSymptom]) -> Sequence[SeenSymptom]:
    return [seen for seen in group if not seen.occurrences.cleared_at] or group


def _diagnosis(name: str, group: Sequence[SeenSymptom], end: float | None, is_windows: bool) -> Diagnosis:
    shown = _shown(group)
    standing = [seen for seen in shown if not seen.occurrences.cleared_at]
    symptom, _, occurrences = shown[0]
    subjects = _listed([seen.subject for seen in shown if seen.symptom is symptom])
    message = symptom.message.format(subject=subjects, detail=_cut(occurrences.detail))
    severity: Severity = "error" if any(_persists(seen, end) for seen in standing) else "warning"
    quiet = min(_quiet_for(seen.occurrences, end) for seen in shown)
    if not standing:
        severity, message = "note", f"cleared later: {message}"
    elif quiet > QUIET_SECONDS and not symptom.is_final:
        message += f" (not in the log's last {quiet // 60:,.0f} minutes)"
    diagnosis = diagnose(
        name, symptom.rule, severity, message, *_evidence(shown), name=shown[0].subject, is_windows=is_windows
    )
    finding = diagnosis.finding._replace(place=Place(occurrences.first.line, 1))
    last = max((seen.occurrences.last for seen in shown), key=lambda one: one.line)
    lines = sum(seen.occurrences.count for seen in group)
    return diagnosis._replace(finding=finding, lines=lines, cleared=not standing, moment=last.entry.moment)


def _persists(seen: SeenSymptom, end: float | None) -> bool:
    span = klog.elapsed(seen.occurrences.first.entry.moment, seen.occurrences.last.entry.moment)
    is_repeated = abs(span or 0) >= seen.symptom.error_after
    return seen.symptom.is_final or (is_repeated and _quiet_for(seen.occurrences, end) <= seen.symptom.quiet)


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
