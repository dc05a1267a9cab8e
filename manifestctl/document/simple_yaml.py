"""A short cut for the YAML that kubeadm and most people write: blocks of one-line keys and values.

libyaml's events cost most of a run, in the objects that PyYAML makes for them. This reader gives up on anything
else, faults included, so it decides nothing: where it has a result, the event reader has the same one.
"""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from manifestctl.document.limits import MAX_DEPTH, MAX_VALUES
from manifestctl.document.scalars import WORDS, as_json, resolve

PRINTABLE = bytes([ord("\n"), *range(32, 127)])
# Repeats are bounded because the regex engine keeps memory for each.
PLAIN = r"(?:[\w/.~$+(]|-(?![ \n]))[^ :\n]*(?:(?::(?![ \n])| +(?![ #\n]))[^ :\n]*){0,200}"
# No boolean or null starts with one of these.
NO_WORD_START = "[a-eg-mp-su-xzA-EG-MP-SU-XZ]"
# A value is surely text, surely an integer, or needs a closer look.
# The last group takes whatever the others could not, so a match never fails and never backtracks far.
LINE = re.compile(
    r"( *)(- +|)"
    r"(?:([A-Za-z][\w./-]{0,200}):(?: +|(?=\n))|)"
    rf"(?:(?=--|/|{NO_WORD_START})({PLAIN})|([1-9][0-9]{{0,17}})(?=\n)"
    rf"""|({PLAIN}|"[^"\\\n]*"|'[^'\n]*'|\{{\}}|\[\])|)"""
    r" *(?:\n|(?<![^ \n])#.*\n|(.+\n))",
    re.ASCII,
)
LARGE = 1 << 20
GIVE_UP = object()


def read_simple(text: str) -> dict[str, Any] | None:
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if not text.isascii() or text.encode().translate(None, PRINTABLE):
        return None
    text = text.removeprefix("---\n") + "\n"
    if len(text) < LARGE:
        return _build(LINE.findall(text)) or None
    if text.count("\n") + 2 * text.count(":") > MAX_VALUES:
        return None
    return _build(line.groups("") for line in LINE.finditer(text)) or None


def _build(lines: Iterable[Sequence[str]]) -> dict[str, Any] | None:
    """A level is twice the column, plus one for a list, which may stand in its key's own column."""
    root: dict[str, Any] = {}
    current: Any = root
    outer: list[tuple[int, Any]] = []
    here, open_key = 0, ""
    for indent, dash, key, text, digits, other, unknown in lines:
        value: Any
        if unknown:
            return None
        if text:
            value = text
        elif digits:
            value = int(digits)
        elif other:
            if (value := _value(other)) is GIVE_UP:
                return None
        elif key:
            value = None
        elif dash:
            return None
        else:
            continue

        level = 2 * len(indent) + 1 if dash else 2 * len(indent)
        if level != here:
            if open_key and level > here and len(outer) < MAX_DEPTH - 2:
                outer.append((here, current))
                current[open_key] = current = [] if dash else {}
                here = level
            while level < here:
                here, current = outer.pop()
            if level != here:
                return None

        if dash and not key:
            current.append(value)
            open_key = ""
            continue
        if dash:
            outer.append((here, current))
            current.append(current := {})
            here += 2 * len(dash) - 1
        if not key or key in current or key in WORDS:
            return None
        current[key] = value
        open_key = "" if text or digits or other else key
    return root


def _value(word: str) -> object:
    if word[0] in "\"'{[":
        return {} if word == "{}" else [] if word == "[]" else word[1:-1]
    if type(value := resolve(word)) is not float:
        return value
    return as_json(value) if math.isfinite(value) else GIVE_UP
