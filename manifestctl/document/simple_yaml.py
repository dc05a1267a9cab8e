"""Parses quickly the YAML that kubeadm and most people write: blocks of one-line keys and values.

libyaml's events cost most of a run, in the objects that PyYAML makes for them. This reader gives up on anything
else, faults included, so it decides nothing: where it has a result, the event reader has the same one.
"""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from manifestctl.document.limits import MAX_DEPTH, MAX_VALUES
from manifestctl.document.scalars import WORDS, as_json, resolve

PRINTABLE = bytes([ord("\n"), *range(32, 127)])
IN_KEYS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-"
# No number, boolean or null starts with one of these.
TEXT_STARTS = frozenset(IN_KEYS).difference("0123456789.-", (word[:1] for word in WORDS))
PLAIN_STARTS = frozenset(IN_KEYS + "~$+(")
# Finds the comment of a line with at most one pair of quotes. Any other " #" is left for `_value` to judge.
BEFORE_COMMENT = r"""[^"'#]*(?:(?:"[^"\\]*"|'[^']*') *)?(?<![^ ])(?=#)"""
LONGEST_HEAD, LONGEST_CACHED = 400, 16 << 10
# The line's level and the key's, the key, the value, and the key again if a block may follow. An empty collection is
# given as its type, so that each document gets one of its own.
Line = tuple[int, int, str, Any, str]


class _NotSimple(Exception):
    pass


def read_simple(text: str) -> dict[str, Any] | None:
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if not text.isascii() or text.encode().translate(None, PRINTABLE):
        return None
    if len(text) > MAX_VALUES and text.count("\n") + 2 * text.count(":") > MAX_VALUES:
        return None
    lines = text.removeprefix("---\n").split("\n")
    if "#" in text:
        lines = [kept[0] if "#" in line and (kept := re.match(BEFORE_COMMENT, line)) else line for line in lines]
    try:
        read_line = _read_short_line if len(text) < LONGEST_CACHED else _read_line
        return _build(filter(None, map(read_line, lines))) or None
    except _NotSimple:
        return None


def _build(lines: Iterable[Line]) -> dict[str, Any]:
    """Nests the lines by level: twice the column, plus one for a list, which may be in its key's column."""
    root: dict[str, Any] = {}
    current: Any = root
    outer: list[tuple[int, Any]] = []
    here, open_key = 0, ""
    for level, key_level, key, value, opens in lines:
        if level != here:
            if open_key and level > here and len(outer) < MAX_DEPTH - 2:
                outer.append((here, current))
                current[open_key] = current = [] if level & 1 else {}
                here = level
            while level < here:
                here, current = outer.pop()
            if level != here:
                raise _NotSimple

        if type(value) is type:
            value = value()
        if not key:
            current.append(value)
            open_key = ""
            continue
        if key_level != here:
            outer.append((here, current))
            current.append(current := {})
            here = key_level
        if key in current:
            raise _NotSimple
        current[key] = value
        open_key = opens
    return root


def _read_line(line: str) -> Line | None:
    if not (line := line.rstrip()):
        return None
    if line[-1] == ":":
        level, key_level, key = _read_head(line[:-1])
        return level, key_level, key, None, key
    head, colon, word = line.partition(": ")
    if colon:
        level, key_level, key = _read_head(head)
    else:
        indent, _, word = line.partition("- ")
        if indent.lstrip() or not word:
            raise _NotSimple
        level, key_level, key = 2 * len(indent) + 1, 0, ""
    is_text = " " not in word and (word[0] in TEXT_STARTS or word[:2] == "--")
    return level, key_level, key, word if is_text else _value(word), ""


# Most lines of a manifest also stand in the others.
_read_short_line = lru_cache(maxsize=2048)(_read_line)


@lru_cache(maxsize=1024)
def _read_head(head: str) -> tuple[int, int, str]:
    """Parses the text before a colon into the line's level, the key's level and the key."""
    rest = head.lstrip()
    key = rest.removeprefix("- ").lstrip()
    if not key[:1].isalpha() or key.strip(IN_KEYS) or key in WORDS or len(head) > LONGEST_HEAD:
        raise _NotSimple
    return 2 * (len(head) - len(rest)) + (key != rest), 2 * (len(head) - len(key)), key


def _value(word: str) -> object:
    if word.isdecimal() and word[0] != "0" and len(word) < 19:
        return int(word)
    if word.isalpha():
        return WORDS.get(word, word)
    word = word.lstrip()
    first = word[0]
    if first in PLAIN_STARTS and not (": " in word or " #" in word or word[:2] in ("-", "- ")):
        value = resolve(word)
        if type(value) is not float or math.isfinite(value):
            return as_json(value)
    elif first in "\"'" and word.find(first, 1) == len(word) - 1 and "\\" not in word:
        return word[1:-1]
    elif word in ("{}", "[]"):
        return dict if word == "{}" else list
    raise _NotSimple
