"""Keeps the values of env and of secret-looking flags out of output that is logged or sent on.

It works on a file's text as well as on its pod, because the files that get findings often do not decode.
"""

import re
from collections.abc import Iterator
from typing import Any

from manifestctl.document.source import Source
from manifestctl.findings import FieldPath, Finding, Json
from manifestctl.rules.catalog import pages
from manifestctl.workflows.differences import Difference

HIDDEN = "<hidden>"
# Shorter values would match ordinary words of a message. They are still hidden in their own place.
SHORTEST = 5
# A message cuts a long value short, so its start is enough to recognise it.
RECOGNISED_BY = 24
SECRET_NAME = re.compile(
    r"(?i)token|secret|passw|passphrase|credential|bearer|apikey|(?<![a-z])(?:key|pass|pwd|dsn|auth|headers?)(?![a-z])"
)
HARMLESS_NAME = re.compile(r"(?i)(?:file|path|dir|ttl|expiration|timeout|mode|name)$")
HARMLESS_VALUE = re.compile(r"true|false|/[\w./-]+\.(?:key|pem|crt|pub|conf|ya?ml|json|csv)")
VALUE = r"""(?P<value>"[^"\n]+"|'[^'\n]+'|["']?[^\s"']+)"""
# NAME=VALUE, and a flag whose value is the next word or the next item of a list.
SETTING = re.compile(rf"""(?<![\w.-])(?P<name>[\w.-]{{1,100}})[ \t]?=[ \t]?(?={VALUE})""")
GAP = r"""(?:["']?\s*\n\s*-\s+|["']?,\s*|:?[ \t]+)"""
SPACED_FLAG = re.compile(rf"""(?<![\w.-])(?P<name>(?:--?|[\u2013\u2014])\w[\w.-]{{0,100}}){GAP}(?!["']?-)(?={VALUE})""")
URL_PASSWORD = re.compile(r"(?<=://)[^\s/:@]*:(?P<value>[^\s@]{1,256})@")
ENV_KEY = re.compile(r"""(?i)(?<![\w/.-])(?:env|httpHeaders|value)\\?["']?\s*:|/last-applied""")
SECRET_FIELD = re.compile(r"\.(?:env|httpHeaders)\[.*\]\.value$|last-applied-configuration$")


def looks_secret(name: str, value: str) -> bool:
    if HARMLESS_NAME.search(name) or HARMLESS_VALUE.fullmatch(value.strip("\"'")):
        return False
    return SECRET_NAME.search(name) is not None


class Secrets:
    """The sensitive lines and values of one file."""

    def __init__(self, content: bytes, pod: Json) -> None:
        source = Source(content)
        self._lines: set[int] = set()
        values = set(_env_values(pod))
        for start, end in _settings(source.text):
            values.add(source.text[start:end].strip("\"'"))
            self._lines.update(_with_continuation(source, source.place(start).line))
        self._lines.update(_env_lines(source))
        self._values = sorted((value for value in values if len(value) >= SHORTEST and value != "false"), key=len)

    def scrub(self, text: str) -> str:
        for value in reversed(self._values):
            if value[:RECOGNISED_BY] in text:
                rest = r"""[^\s"']*""" if len(value) > RECOGNISED_BY else r"(?!\w)"
                text = re.sub(
                    rf"(?<!\w)(?:{re.escape(value[:999])}|{re.escape(value[:RECOGNISED_BY])}){rest}", HIDDEN, text
                )
        for start, end in sorted(_settings(text), reverse=True):
            text = text[:start] + HIDDEN + text[end:]
        return text

    def finding(self, finding: Finding) -> Finding:
        """On a sensitive line, the rule's summary stands in for the message, which may quote or respell the value."""
        place = finding.place
        field = tuple(self.scrub(step) if isinstance(step, str) else step for step in finding.field)
        if not (_is_in_env(field) or (place and place.line in self._lines)):
            message, fix, effect = (self.scrub(text) for text in (finding.message, finding.fix, finding.effect))
            if place and self.scrub(place.source) != place.source:
                place = place._replace(source="")
            return finding._replace(message=message, fix=fix, effect=effect, field=field, place=place)
        page = pages().get(finding.rule)
        return finding._replace(
            message=f"{page.summary.rstrip('.') if page else 'a fault'} (the line may hold a secret)",
            fix="manifestctl validate shows the line, and how to mend it",
            effect=finding.effect if finding.rejects else "",
            field=_known_part(field),
            place=place and place._replace(source=""),
        )

    def shown(self, difference: Difference, value: Any) -> Any:
        """One side of a difference, taken from this file."""
        if isinstance(value, list):
            return [self.shown(difference, item) for item in value]
        if not isinstance(value, str):
            return value
        name = difference.flag or difference.field.partition("metadata.annotations.")[2]
        return HIDDEN if SECRET_FIELD.search(difference.field) or looks_secret(name, value) else self.scrub(value)


def _settings(text: str) -> set[tuple[int, int]]:
    """Where the secret values of flags, assignments and URLs stand. No two spans overlap."""
    spans = [match.span("value") for match in URL_PASSWORD.finditer(text)]
    for pattern in (SETTING, SPACED_FLAG):
        spans += [
            match.span("value") for match in pattern.finditer(text) if looks_secret(match["name"], match["value"])
        ]
    apart, reached = set(), 0
    for start, end in sorted(spans):
        if end > reached:
            apart.add((max(start, reached), end))
            reached = end
    return apart


def _env_values(pod: Json) -> Iterator[str]:
    for group in ("initContainers", "containers"):
        for container in pod.get("spec", {}).get(group) or ():
            for entry in container.get("env") or ():
                yield from entry.get("value", "").splitlines()


def _env_lines(source: Source) -> Iterator[int]:
    """The lines of each `env:` block, found by indentation, and those of any stray `value:`."""
    reached = 0
    for match in ENV_KEY.finditer(source.text):
        if (first := source.place(match.start()).line) > reached:
            lines = _with_continuation(source, first)
            reached = lines[-1]
            yield from lines


def _with_continuation(source: Source, first: int) -> range:
    """A line and all that belongs under it: deeper lines, and a list that starts at its own depth."""
    line = source.line(first)
    depth = len(line) - len(line.lstrip(" \t"))
    opens_list = line.partition("#")[0].rstrip().endswith(":")
    last = first
    while last < len(source.line_starts):
        line = source.line(last + 1)
        text = line.lstrip(" \t")
        is_item = opens_list and text.startswith("-") and len(line) - len(text) == depth
        if text and not text.startswith("#") and len(line) - len(text) <= depth and not is_item:
            break
        last += 1
    return range(first, last + 1)


def _is_in_env(field: FieldPath) -> bool:
    return "env" in field or "httpHeaders" in field


def _known_part(field: FieldPath) -> FieldPath:
    """A slip can turn a value into a key, so the path ends at the last index."""
    return field[: max((at + 1 for at, step in enumerate(field) if isinstance(step, int)), default=2)]
