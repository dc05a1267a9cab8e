"""Parses YAML into libyaml's events, adjusted where Go's port of libyaml reads differently.

Only the event API is used: PyYAML's loaders have other scalar rules, and its C loader crashes on deep input.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from manifestctl.document.limits import MAX_DEPTH
from manifestctl.errors import ManifestctlError

if not yaml.__with_libyaml__:
    raise ManifestctlError(
        "PyYAML was built without libyaml", "install its wheel: pip install --only-binary :all: PyYAML"
    )

# Events are told apart by `type(event) is SCALAR`; each has the attributes of its PyYAML class.
Event = Any
SCALAR, ALIAS = yaml.ScalarEvent, yaml.AliasEvent
MAPPING, MAPPING_END = yaml.MappingStartEvent, yaml.MappingEndEvent
SEQUENCE, SEQUENCE_END = yaml.SequenceStartEvent, yaml.SequenceEndEvent
DOCUMENT, DOCUMENT_END = yaml.DocumentStartEvent, yaml.DocumentEndEvent

# What Go reads as ordinary text and libyaml does not is hidden behind a private-use character: a colon that ends
# a word inside brackets, as in [a:, b]; a byte order mark within the text; and the backslash of \' in double quotes.
COLON_IN_BRACKETS = r"(?<=[^\s\"'\]}]):(?=[,\]}])"
COLON, MARK, BACKSLASH = "\U000f003a", "\U000ffeff", "\U000f005c"
UNMASK = str.maketrans({COLON: ":", MARK: "\ufeff", BACKSLASH: None})
# Only a failed parse shows that a \' is inside double quotes, so each such string costs another one.
MAX_ATTEMPTS = 20


class Malformed(Exception):
    """libyaml found an error at `offset`, in a construct that began at `opened`."""

    def __init__(self, problem: str, offset: int, opened: int | None = None) -> None:
        super().__init__(problem)
        self.problem, self.offset = problem, offset
        self.opened = offset if opened is None else opened


def events(text: str) -> Iterator[Event]:
    """Parses lazily. Marks are offsets into `text`."""
    masked = re.sub(COLON_IN_BRACKETS, COLON, text) if ":," in text or ":]" in text or ":}" in text else text
    masked = masked.replace("\ufeff", MARK)
    if "\\'" in masked:
        masked = _mask_escaped_quotes(masked)
    return _parse(text) if masked == text else map(_unmasked, _parse(masked))


def _parse(text: str) -> Iterator[Event]:
    try:
        yield from iter(yaml.cyaml.CParser(text).get_event, None)  # type: ignore[attr-defined]
    except yaml.MarkedYAMLError as error:
        offset = error.problem_mark.index if error.problem_mark else 0
        opened = error.context_mark.index if error.context_mark else None
        raise Malformed(error.problem or "", offset, opened) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise Malformed(str(error).partition("\n")[0], 0) from None


def _mask_escaped_quotes(text: str) -> str:
    for _ in range(MAX_ATTEMPTS):
        if (start := _first_complaint(text)) is None or not text.startswith("\\'", start):
            break
        end = start + len(re.split(r'''(?<!\\)(?:\\\\)*"''', text[start:], maxsplit=1)[0])
        string = re.sub(r"\\[\\']", lambda escape: escape[0].replace("\\'", f"{BACKSLASH}'"), text[start:end])
        text = text[:start] + string + text[end:]
    return text


def _first_complaint(text: str) -> int | None:
    depth = 0
    try:
        for event in _parse(text):
            depth += (type(event) in (MAPPING, SEQUENCE)) - (type(event) in (MAPPING_END, SEQUENCE_END))
            if depth > MAX_DEPTH or type(event) is DOCUMENT_END:
                break
    except Malformed as malformed:
        return malformed.offset
    return None


def _unmasked(event: Event) -> Event:
    if type(event) is SCALAR:
        event.value = event.value.translate(UNMASK)
    return event
