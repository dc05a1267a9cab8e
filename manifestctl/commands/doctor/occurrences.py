"""Follows each symptom through a log: when it began, how often it came, and whether it cleared."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from manifestctl.commands.doctor.search import Hit, hits
from manifestctl.commands.doctor.symptoms import SYMPTOMS, VERSION, LinePattern, Symptom
from manifestctl.node.logs import klog

MOST_SUBJECTS = 100
REMEMBERED, SWAP_SECONDS, INSTANT_SECONDS = 16, 120, 0.01
OTHERS = "others"
POD_IN_LIST = re.compile(r"/([a-z0-9][-a-z0-9.]*)|([a-z0-9][-a-z0-9.]*)_[-a-z0-9]+\(")
COMPILED = {
    pattern: re.compile(pattern.regex, re.DOTALL)
    for pattern in (VERSION, *(each for symptom in SYMPTOMS for each in (symptom.pattern, *symptom.cleared_by)))
}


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
