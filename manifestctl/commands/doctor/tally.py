"""Follows each sign through a log: when it began, how often it came, and whether it cleared."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from manifestctl.commands.doctor.search import Hit, hits
from manifestctl.commands.doctor.signs import SIGNS, VERSION, Pattern, Sign
from manifestctl.node import klog
from manifestctl.writing.timing import QUICK_STOP_SECONDS

MOST_SUBJECTS = 100
OTHERS = "others"
POD_IN_LIST = re.compile(r"/([a-z0-9][-a-z0-9.]*)|([a-z0-9][-a-z0-9.]*)_[-a-z0-9]+\(")
COMPILED = {
    pattern: re.compile(pattern.regex, re.DOTALL)
    for pattern in (VERSION, *(each for sign in SIGNS for each in (sign.pattern, *sign.remedies)))
}


class Sighting(NamedTuple):
    line: int
    entry: klog.KlogEntry


@dataclass
class Tally:
    """`first` is the first sighting since it last cleared."""

    first: Sighting
    last: Sighting
    detail: str
    count: int = 0
    remedy: Sighting | None = None


class Tallies:
    """Entries before `since`, a klog moment, are passed over."""

    def __init__(self, since: float | None = None) -> None:
        self.by_sign: list[dict[str, Tally]] = [{} for _ in SIGNS]
        self.version = ""
        self.minor: int | None = None
        self.lines = 0
        self._since = since
        self._recent: dict[str, tuple[float | None, float | None]] = {}
        self._signs_of, self._cured_by = defaultdict(list), defaultdict(list)
        for index, sign in enumerate(SIGNS):
            for marker in sign.pattern.markers:
                self._signs_of[marker].append(index)
            for remedy in sign.remedies:
                for marker in remedy.markers:
                    self._cured_by[marker].append((index, remedy))

    def read(self, block: bytes) -> None:
        searched = {*self._signs_of, *VERSION.markers}
        found = list(hits(block, searched))
        found += hits(block, self._remedy_markers(found) - searched)
        offset = 0
        for hit in sorted(found):
            self.lines += block.count(b"\n", offset, hit.start)
            offset = hit.start
            self._take(hit, Sighting(self.lines + 1, klog.parse(hit.line)))
        self.lines += block.count(b"\n", offset)

    def _remedy_markers(self, found: Iterable[Hit]) -> set[str]:
        """Only those that could clear something: each costs a pass over the block."""
        at_stake = {index for marker in {hit.marker for hit in found} for index in self._signs_of.get(marker, ())}
        at_stake |= {index for index, each in enumerate(self.by_sign) if any(not one.remedy for one in each.values())}
        return {marker for index in at_stake for remedy in SIGNS[index].remedies for marker in remedy.markers}

    def _take(self, hit: Hit, sighting: Sighting) -> None:
        text = sighting.entry.text
        if hit.marker in VERSION.markers and (match := COMPILED[VERSION].search(text)):
            self.version, self.minor = match["version"], int(match[2])
        if (klog.elapsed(self._since, sighting.entry.moment) or 0) < 0:
            return
        for index, remedy in self._cured_by.get(hit.marker, ()):
            if self.by_sign[index]:
                self._clear(self.by_sign[index], remedy, sighting)
        for index in self._signs_of.get(hit.marker, ()):
            sign = SIGNS[index]
            if (not sign.minors or self.minor in sign.minors) and (match := _match(sign.pattern, text)):
                for subject in _subjects(match):
                    if not sign.burst or self._is_burst(sign, subject, sighting):
                        _count(self.by_sign[index], subject, sighting, match, hit.weight)

    def _is_burst(self, sign: Sign, subject: str, sighting: Sighting) -> bool:
        before_last, last = self._recent.get(subject, (None, None))
        if len(self._recent) > MOST_SUBJECTS:
            self._recent.clear()
        self._recent[subject] = last, sighting.entry.moment
        gap = klog.elapsed(last, sighting.entry.moment)
        # Where a rescan falls between the two exchanges of our own swap, the second is logged like a save.
        is_our_swap = -0.5 < (klog.elapsed(before_last, last) or 0) - QUICK_STOP_SECONDS < 1
        return gap is not None and abs(gap) <= sign.burst and not is_our_swap

    def _clear(self, tallies: dict[str, Tally], remedy: Pattern, sighting: Sighting) -> None:
        if not (match := _match(remedy, sighting.entry.text)):
            return
        cured = list(_subjects(match))
        for subject, tally in tallies.items():
            if not tally.remedy and any(_covers(name, subject) for name in cured):
                # `journalctl -r` prints the newest line first.
                is_later = (klog.elapsed(tally.last.entry.moment, sighting.entry.moment) or 0) > -1
                tally.remedy = sighting if is_later else None


def _match(pattern: Pattern, text: str) -> re.Match[str] | None:
    """A regex that begins with a group looks ahead from the start; trying it elsewhere would only cost time."""
    regex = COMPILED[pattern]
    return regex.match(text) if pattern.regex.startswith(("(?=", "(?!", "(?:.*")) else regex.search(text)


def _subjects(match: re.Match[str]) -> Iterator[str]:
    groups = match.groupdict()
    if "pods" in groups:
        yield from (new or old for new, old in POD_IN_LIST.findall(groups["pods"]))
    else:
        yield (groups.get("subject") or "")[:300]


def _covers(cured: str, subject: str) -> bool:
    """A file is taken to be mended when a pod named after it is added: the log links the two in no other way."""
    if not cured or cured == subject:
        return True
    folder, _, file = subject.replace("\\", "/").rpartition("/")
    return bool(folder) and cured.startswith(f"{file.rpartition('.')[0] or file}-")


def _count(tallies: dict[str, Tally], subject: str, sighting: Sighting, match: re.Match[str], weight: int) -> None:
    if subject not in tallies and len(tallies) >= MOST_SUBJECTS:
        cleared = next((name for name, tally in tallies.items() if tally.remedy), None)
        if cleared is None:
            subject = OTHERS
        else:
            del tallies[cleared]
    tally = tallies.setdefault(subject, Tally(sighting, sighting, ""))
    if tally.remedy:
        tally.first, tally.remedy = sighting, None
    tally.last, tally.detail = sighting, match.groupdict().get("detail") or ""
    tally.count += weight
