"""Picks the line that says why a program ended, out of the usage text, stack traces and other noise around it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from manifestctl.node import klog
from manifestctl.node.logs import last_lines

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
    lines = [line for line in lines if line.strip()]
    newest_first = range(len(lines) - 1, -1, -1)
    for index in newest_first:
        if FATAL.search(lines[index]):
            return _message(lines[index:])
    if lines and not STRUCTURED.match(lines[-1]) and not lines[-1].startswith(("\t", " >")):
        return lines[-1].strip()[:LONGEST]
    for index in newest_first[:NEAR_THE_END]:
        if ERROR.search(lines[index]):
            return _message(lines[index:])
    return ""


def fatal_line_in(log_path: str) -> str:
    return fatal_line(last_lines(log_path, SEARCHED_LINES))


def _message(lines: Sequence[str]) -> str:
    text = lines[0]
    if text.startswith("{"):
        with suppress(ValueError, KeyError, RecursionError):
            fields = json.loads(text)
            cause = fields.get("error") or fields.get("err")
            text = f"{fields['msg']}: {cause}" if cause else str(fields["msg"])
    elif klog.HEADER.match(text):
        text = klog.parse(text).message
    # klog writes a value of several lines between `=<` and `>`, each of them after a tab.
    if text.endswith("=<"):
        end = next((index for index, line in enumerate(lines) if index and line[0] != "\t"), len(lines))
        text = f'{text[:-1]}"{" ".join(line.strip() for line in lines[1:end])}"'
    text = re.sub(r'^"command failed" err="(.*)"$|^command failed: |^[-\d]+ [:.\d]+ [CE] \| ', r"\1", text)
    return text.strip()[:LONGEST]
