"""Keeps the values of env and of secret-looking flags out of output that is logged or sent on.

It works on a file's text as well as on its pod, because the files that get findings often do not decode.
"""

import re
from collections.abc import Iterator
from typing import Any

from manifestctl.document.source import Source
from manifestctl.findings import FieldPath, Finding, Json
from manifestctl.pod.difference import Difference

HIDDEN = "<hidden>"
# Shorter values would match ordinary words of a message. They are still hidden in their own place.
SHORTEST = 5
# A message cuts a long value short, so its start is enough to recognise it.
RECOGNISED_BY = 24
# A larger file is not searched: all of it counts as sensitive.
LARGEST = 256 << 10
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
HTTP_CREDENTIAL = re.compile(r"""(?P<name>Bearer|Authorization: Basic) (?P<value>[^\s"']+)""")
URL_PASSWORD = re.compile(r"(?P<name>[a-z]{1,20}://)[^\s/:@]{0,256}:(?P<value>[^\s@]{1,256})@")
KEY_AND_VALUE = re.compile(rf"""(?m)^[ \t-]*["']?(?P<name>[\w./-]{{1,300}})["']?:[ \t]+{VALUE}""")
ENV_KEY = re.compile(r"""(?i)(?<![\w/.-])(?:env\w{0,20}|httpHeaders|value)\\?["']?[ \t]*:|/last-applied""")
SECRET_FIELD = re.compile(r"\.(?:env|httpHeaders)\[.*\]\.value$|last-applied-configuration$")


def looks_secret(name: str, value: str) -> bool:
    if HARMLESS_NAME.search(name) or HARMLESS_VALUE.fullmatch(value.strip("\"'")):
        return False
    return SECRET_NAME.search(name) is not None


class Secrets:
    """The sensitive lines and values of one file."""

    def __init__(self, content: bytes, pod: Json) -> None:
        self._is_huge = len(content) > LARGEST
        source = Source(b"" if self._is_huge else content)
        # Anything can land in the directory, a key or a token file too.
        self._is_manifest = "apiVersion" in source.text
        settings = list(_settings(source.text))
        self._lines = dict.fromkeys(_env_lines(source, pod), "the line")
        names = {source.place(match.start("value")).line: match["name"] for match in (*_keys(source.text), *settings)}
        for first, name in names.items():
            self._lines.update(dict.fromkeys(_with_continuation(source, first), name))
        values = {match["value"].strip("\"'") for match in settings} | set(() if self._is_huge else _env_values(pod))
        self._values = sorted((value for value in values if len(value) >= SHORTEST and value != "false"), key=len)

    def scrub(self, text: str) -> str:
        for value in reversed(self._values):
            if (start := value[:RECOGNISED_BY]) in text:
                whole = re.escape(value) if value in text else rf"""{re.escape(start)}[^"'\n]*"""
                text = re.sub(rf"(?<!\w){whole}(?!\w)", HIDDEN, text)
        for start, end in sorted({match.span("value") for match in _settings(text)}, reverse=True):
            text = text[:start] + HIDDEN + text[end:]
        return text

    def finding(self, finding: Finding, summary: str) -> Finding:
        """Returns the finding without secrets. `summary` is its rule's, and replaces a message that may hold one."""
        place = finding.place
        field = tuple(self.scrub(step) if isinstance(step, str) else step for step in finding.field)
        if _is_in_env(field) or (place and (place.line in self._lines or (self._is_huge and field))):
            return _withheld(
                finding._replace(field=field), summary, self._lines.get(place.line if place else 0, "the line")
            )
        if place and (not self._is_manifest or self.scrub(place.source) != place.source):
            place = place._replace(source="")
        message, fix, effect = map(self.scrub, (finding.message, finding.fix, finding.effect))
        return finding._replace(message=message, fix=fix, effect=effect, field=field, place=place)

    def shown(self, difference: Difference, value: Any) -> Any:
        """One side of a difference, taken from this file."""
        if isinstance(value, list):
            return [self.shown(difference, item) for item in value]
        if not isinstance(value, str):
            return value
        name = difference.flag or difference.field.partition("metadata.annotations.")[2]
        is_secret = self._is_huge or SECRET_FIELD.search(difference.field) or looks_secret(name, value)
        return HIDDEN if is_secret else self.scrub(value)


def redacted(difference: Difference, before: Secrets, after: Secrets) -> Difference:
    # `--token abc` written as one item makes the value a part of the flag's name.
    name, _, rest = difference.flag.partition(" ")
    rest = rest and (HIDDEN if looks_secret(name, rest) else before.scrub(after.scrub(rest)))
    return difference._replace(
        before=before.shown(difference, difference.before),
        after=after.shown(difference, difference.after),
        flag=f"{name} {rest}".rstrip(),
    )


def _withheld(finding: Finding, summary: str, holder: str) -> Finding:
    """The rule's summary stands in for the message, which may quote the value or spell it otherwise."""
    return finding._replace(
        message=f"{summary[:1].lower() + summary[1:]} ({holder} may hold a secret, and is not shown)",
        fix="manifestctl validate shows the line, and how to mend it",
        effect=finding.effect if finding.rejects else "",
        field=_known_part(finding.field),
        place=finding.place and finding.place._replace(source=""),
    )


def _settings(text: str) -> Iterator[re.Match[str]]:
    """The flags, assignments and URLs with a secret `value`."""
    yield from URL_PASSWORD.finditer(text)
    yield from HTTP_CREDENTIAL.finditer(text)
    for pattern in (SETTING, SPACED_FLAG):
        yield from (match for match in pattern.finditer(text) if looks_secret(match["name"], match["value"]))


def _keys(text: str) -> Iterator[re.Match[str]]:
    # A bare `key` is Kubernetes' own, as in a toleration.
    matches = (match for match in KEY_AND_VALUE.finditer(text) if match["name"] != "key")
    return (match for match in matches if looks_secret(match["name"], match["value"]))


def _containers(pod: Json) -> list[Json]:
    return [container for group in ("initContainers", "containers") for container in pod.get("spec", {}).get(group, ())]


def _env_values(pod: Json) -> Iterator[str]:
    for container in _containers(pod):
        for entry in container.get("env", ()):
            yield from entry.get("value", "").splitlines()


def _env_lines(source: Source, pod: Json) -> Iterator[int]:
    """The lines of each `env:` block, found by indentation, and those of any stray `value:`."""
    known = {key for mapping in (pod, pod.get("spec", {}), *_containers(pod)) for key in mapping}
    reached = 0
    for match in ENV_KEY.finditer(source.text):
        if (first := source.place(match.start()).line) > reached:
            lines = _with_continuation(source, first)
            reached = lines[-1]
            yield from lines
            # A slip in the indentation puts a value just below its block.
            if (
                reached < len(source.line_starts)
                and source.line(reached + 1).partition(":")[0].strip(" -") not in known
            ):
                yield reached + 1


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
