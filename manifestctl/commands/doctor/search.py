"""Finds the few lines of a log that matter, at the speed of `bytes.find`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

EXAMINED = 100
REACH = 4096
CONTINUATION_LINES = 20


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
