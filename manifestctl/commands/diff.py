"""`diff`: chooses the two contents to compare."""

from typing import NamedTuple

from manifestctl.store.revisions import digest
from manifestctl.store.timeline import NoHistory, Timeline


class Comparison(NamedTuple):
    old_number: int
    old: bytes | None
    new: bytes | None


def compare(timeline: Timeline, old: int | None, new: int | None) -> Comparison:
    """By default it takes the last change: from the newest revision that differs to the file as it is now."""
    content = timeline.content if new is None else timeline.history.content(timeline.numbered(new))
    if old is None:
        if not timeline.revisions:
            raise NoHistory(timeline.history.name)
        newest = new or timeline.revisions[-1].number
        differing = (one.number for one in timeline.revisions if one.number <= newest and one.sha256 != digest(content))
        old = max(differing, default=newest)
    return Comparison(old, timeline.history.content(timeline.numbered(old)), content)
