"""The lines around an offset, whatever ends them, and the splices that change a text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

BREAK = re.compile(r"\r\n?|\n")


class Splice(NamedTuple):
    """`text` takes the place of `[start:end]`."""

    start: int
    end: int
    text: str = ""


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """All offsets are in the given text. Insertions at one offset keep their order."""
    parts, done = [], 0
    for splice in sorted(splices, key=lambda splice: splice.start):
        parts += [text[done : splice.start], splice.text]
        done = splice.end
    return "".join(parts) + text[done:]


def line_start(text: str, offset: int) -> int:
    return max(text.rfind("\n", 0, offset), text.rfind("\r", 0, offset)) + 1


def line_end(text: str, offset: int) -> int:
    """Where the line's break begins."""
    match = BREAK.search(text, offset)
    return match.start() if match else len(text)


def next_line(text: str, offset: int) -> int:
    match = BREAK.search(text, offset)
    return match.end() if match else len(text)


def line_break(text: str, offset: int) -> str:
    """What ends this line, or the first one where this is a last line without an end."""
    match = BREAK.search(text, offset) or BREAK.search(text)
    return match[0] if match else "\n"


def column(text: str, offset: int) -> int:
    return offset - line_start(text, offset)


def indentation(text: str, offset: int) -> str:
    line = text[line_start(text, offset) : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]


def starts_line(text: str, offset: int) -> bool:
    return len(indentation(text, offset)) == column(text, offset)


def ends_line(text: str, offset: int) -> bool:
    """Whether only spaces or a comment follow."""
    return text[offset : line_end(text, offset)].strip()[:1] in ("", "#")


def content_end(text: str, offset: int) -> int:
    """`offset` moved back over white space, as a block scalar's end takes in the breaks after it."""
    return len(text[:offset].rstrip(" \t\r\n"))


def skip_filler(text: str, offset: int) -> int:
    """Past white space, comments, anchors and tags."""
    match = re.compile(r"(?:\s+|#[^\r\n]*|[&!][^\s,\[\]{}]*)*").match(text, offset)
    return match.end() if match else offset
