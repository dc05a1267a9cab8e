"""Picks the line that says why a program ended, out of the usage text, stack traces and other noise around it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from manifestctl.node.logs import klog
from manifestctl.node.logs.container import last_lines

# A Go program that panics may print thousands of lines after the cause.
SEARCHED_LINES = 5000
# An error that is not marked as fatal counts only this close to the end.
NEAR_THE_END = 30
LONGEST = 500
FATAL = re.compile(
    r"^(panic: |fatal error: |F\d{4} |Error: unknown |flag provided but not defined|invalid (boolean )?value .* for )"
    r'|"command failed"|"level":"(fatal|panic)"|^[-\d]+ [:.\d]+ C \| '
)
ERROR = re.compile(r'^(E\d{4} |[-\d]+ [:.\d]+ E \| )|"level":"error"|^\{"ts".*"err":')
STRUCTURED = re.compile(r'[IWEF]\d{4} |\{"|[-\d]+ [:.\d]+ [A-Z] \| ')


def fatal_line(lines: Sequence[str]) -> str:
    """Returns the cause without its log header. It is empty if the log ends in routine lines only."""
    if entry := fatal_entry(lines):
        return _message(entry)
    last = next((line for line in reversed(lines) if line.strip()), "")
    return last.strip()[:LONGEST] if _is_plain(last) else ""


def fatal_entry(lines: Sequence[str]) -> Sequence[str]:
    """Returns the lines of the log entry that is marked as the cause, if there is one."""
    lines = [line for line in lines if line.strip()]
    newest_first = range(len(lines) - 1, -1, -1)
    found = next((index for index in newest_first if FATAL.search(lines[index])), None)
    if found is None and lines and not _is_plain(lines[-1]):
        found = next((index for index in newest_first[:NEAR_THE_END] if ERROR.search(lines[index])), None)
    if found is None:
        return []
    # klog writes a value of several lines between `=<` and `>`, each of them after a tab.
    value = takewhile(lambda line: line[0] == "\t", lines[found + 1 :]) if lines[found].endswith("=<") else ()
    return [lines[found], *value]


def fatal_line_in(log_path: str) -> str:
    return fatal_line(last_lines(log_path, SEARCHED_LINES))


def _is_plain(line: str) -> bool:
    return not STRUCTURED.match(line) and not line.startswith(("\t", " >"))


def _message(lines: Sequence[str]) -> str:
    text = lines[0]
    if text.startswith("{"):
        with suppress(ValueError, KeyError, RecursionError):
            fields = json.loads(text)
            cause = fields.get("error") or fields.get("err")
            text = f"{fields['msg']}: {cause}" if cause else str(fields["msg"])
    elif klog.HEADER.match(text):
        text = klog.parse(text).message
    if text.endswith("=<"):
        text = f'{text[:-1]}"{" ".join(line.strip() for line in lines[1:])}"'
    text = re.sub(r'^"command failed" err="(.*)"$|^command failed: |^[-\d]+ [:.\d]+ [CE] \| ', r"\1", text)
    return text.strip()[:LONGEST]
