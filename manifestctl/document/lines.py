"""Finds the lines around an offset, with any kind of line end, and applies edits to a text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

BREAK = re.compile(r"\r\n?|\n")
LINE_REST = re.compile(r"[^\S\r\n]*(?:[#\r\n]|\Z)")


class Splice(NamedTuple):
    """One edit: `text` replaces `[start:end]`."""

    start: int
    end: int
    text: str = ""


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Applies the edits, whose offsets all refer to the given text. Insertions at one offset keep their order."""
    parts, done = [], 0
    for splice in sorted(splices, key=lambda splice: splice.start):
        parts += [text[done : splice.start], splice.text]
        done = splice.end
    return "".join(parts) + text[done:]


def line_start(text: str, offset: int) -> int:
    after_newline = text.rfind("\n", 0, offset) + 1
    return max(after_newline, text.rfind("\r", after_newline, offset) + 1)


def line_end(text: str, offset: int) -> int:
    """Returns the offset of the line's break."""
    match = BREAK.search(text, offset)
    return match.start() if match else len(text)


def next_line(text: str, offset: int) -> int:
    match = BREAK.search(text, offset)
    return match.end() if match else len(text)


def line_break(text: str, offset: int) -> str:
    """Returns this line's break, or the first line's if this is a last line without one."""
    match = BREAK.search(text, offset) or BREAK.search(text)
    return match[0] if match else "\n"


def column(text: str, offset: int) -> int:
    return offset - line_start(text, offset)


def indentation(text: str, offset: int) -> str:
    line = text[line_start(text, offset) : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]


def starts_line(text: str, offset: int) -> bool:
    start = skip_back(text, offset)
    return start == 0 or text[start - 1] in "\r\n"


def ends_line(text: str, offset: int) -> bool:
    """Tells whether only spaces or a comment follow on the line."""
    return LINE_REST.match(text, offset) is not None


def content_end(text: str, offset: int) -> int:
    """Moves `offset` back over white space, since a block scalar's end includes the breaks after it."""
    return skip_back(text, offset, " \t\r\n")


def skip_back(text: str, offset: int, characters: str = " \t") -> int:
    """Moves the offset back over these characters."""
    while offset and text[offset - 1] in characters:
        offset -= 1
    return offset


def skip_filler(text: str, offset: int) -> int:
    """Moves the offset past white space, comments, anchors and tags."""
    match = re.compile(r"(?:\s+|#[^\r\n]*|[&!][^\s,\[\]{}]*)*").match(text, offset)
    return match.end() if match else offset
