"""libyaml's events, bent to the few places where Go's port of it reads differently.

Only the event API is used: PyYAML's loaders have other scalar rules, and its C loader crashes on deep input.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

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

# Inside brackets Go lets a word end in a colon, as in [a:, b]; libyaml does not.
COLON_IN_BRACKETS = r"(?<=[^\s\"'\]}]):(?=[,\]}])"
STAND_IN = "\U000f003a"


class Malformed(Exception):
    """libyaml's complaint at `offset`, about a construct that began at `opened`."""

    def __init__(self, problem: str, offset: int, context: str = "", opened: int | None = None) -> None:
        super().__init__(problem)
        self.problem, self.offset, self.context = problem, offset, context
        self.opened = offset if opened is None else opened


def events(text: str) -> Iterator[Event]:
    """Parse lazily. Marks are offsets into `text`."""
    masked = re.sub(COLON_IN_BRACKETS, STAND_IN, text) if ":," in text or ":]" in text or ":}" in text else text
    try:
        stream = iter(yaml.cyaml.CParser(masked).get_event, None)  # type: ignore[attr-defined]
        yield from stream if masked == text else map(_unmasked, stream)
    except yaml.MarkedYAMLError as error:
        offset = error.problem_mark.index if error.problem_mark else 0
        opened = error.context_mark.index if error.context_mark else None
        raise Malformed(error.problem or "", offset, error.context or "", opened) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise Malformed(str(error).partition("\n")[0], 0) from None


def _unmasked(event: Event) -> Event:
    if type(event) is SCALAR:
        event.value = event.value.replace(STAND_IN, ":")
    return event
