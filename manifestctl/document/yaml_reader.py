"""Builds plain values from the events of the first YAML document, by Go's rules."""

import base64
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

from manifestctl.document import limits, scalars
from manifestctl.document.libyaml import (
    ALIAS,
    DOCUMENT,
    DOCUMENT_END,
    MAPPING,
    MAPPING_END,
    SCALAR,
    SEQUENCE,
    SEQUENCE_END,
    Event,
    Malformed,
    events,
)
from manifestctl.document.source import Refused, Source
from manifestctl.document.syntax import explain_malformed, forbidden_character
from manifestctl.document.values import Parsed
from manifestctl.findings import Place, quoted, rejection

TAG = "tag:yaml.org,2002:"
TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
ESCAPE = re.compile(r"\\.")
# Go checks characters a block at a time, so it never sees a bad one well past the first document.
GO_READ_BLOCK = 512


class Anchored(NamedTuple):
    value: Any
    values: int
    characters: int
    height: int


def read_yaml(source: Source) -> Parsed:
    text = source.text
    if bad := forbidden_character(source):
        offset, finding = bad
        seen = source.encode(text[:offset])
        text = Source(seen[: len(seen) - len(seen) % GO_READ_BLOCK]).text
        content = re.search(r"^[ \t]*[^\s#%-]", text, re.MULTILINE)
        if not content or not re.search(r"\n(?:---|\.\.\.)\s", text[content.start() :]):
            raise Refused(finding)
    try:
        if sum(map(text.count, ",:\n")) > limits.MAX_VALUES:
            _count_values(source, text)
        return _Reader(source, events(text)).document(text)
    except Malformed as malformed:
        raise Refused(explain_malformed(source, malformed)) from None


def _count_values(source: Source, text: str) -> None:
    """Refuses too many values in half the time that building them would take."""
    values, depth = -2, 0  # The starts of the stream and of the document are no values.
    for event in events(text):
        if (kind := type(event)) is not SCALAR:
            if kind in (MAPPING_END, SEQUENCE_END):
                depth -= 1
                continue
            depth += kind in (MAPPING, SEQUENCE)
            if kind is DOCUMENT_END or depth > limits.MAX_DEPTH:
                return
        if (values := values + 1) > limits.MAX_VALUES:
            raise Refused(limits.too_many(source.place(event.start_mark.index, event.end_mark.index)))


class _Reader:
    def __init__(self, source: Source, stream: Iterator[Event]) -> None:
        self.source, self.stream = source, stream
        self.anchors: dict[str, Anchored | None] = {}
        self.values = self.characters = self.aliased_values = self.aliased_characters = 0
        self.flow_depth = self.deepest = 0
        self.repeats_keys = False
        self.not_finite: Event = None

    def document(self, text: str) -> Parsed:
        next(self.stream)
        if type(start := next(self.stream)) is not DOCUMENT:
            return Parsed(None, text)
        if start.version not in (None, (1, 1)):
            self.refuse("the kubelet reads only YAML 1.1", start, "remove the %YAML line")
        value = self.value(next(self.stream), 0)
        end = next(self.stream).start_mark.index
        if self.not_finite and not _finite(value):
            self.refuse(f"{self.not_finite.value} is a number that JSON cannot hold", self.not_finite, "quote it")
        return Parsed(value, text[:end], self.repeats_keys)

    def value(self, event: Event, depth: int) -> Any:
        value = self.node(event, depth)
        if type(value) is float:
            self.not_finite = self.not_finite if math.isfinite(value) else event
            return scalars.as_json(value)
        return value

    def node(self, event: Event, depth: int) -> Any:
        self.values += 1
        if self.values > limits.MAX_VALUES:
            raise Refused(limits.too_many(self.place(event)))
        if type(event) is ALIAS:
            return self.alias(event, depth)
        if event.anchor is None:
            return self.scalar(event) if type(event) is SCALAR else self.collection(event, depth + 1)
        self.anchors[event.anchor] = None
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = depth
        value = self.scalar(event) if type(event) is SCALAR else self.collection(event, depth + 1)
        if self.anchors[event.anchor] is None:
            size = self.values - values + 1, self.characters - characters, self.deepest - depth
            self.anchors[event.anchor] = Anchored(value, *size)
        self.deepest = max(self.deepest, deepest)
        return value

    def reach(self, depth: int, event: Event) -> None:
        self.deepest = max(self.deepest, depth)
        if depth > limits.MAX_DEPTH:
            raise Refused(limits.too_deep(self.place(event)))

    def collection(self, start: Event, depth: int) -> Any:
        self.reach(depth, start)
        self.flow_depth += bool(start.flow_style)
        value = self.mapping(depth) if type(start) is MAPPING else self.sequence(depth)
        self.flow_depth -= bool(start.flow_style)
        return value

    def sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := next(self.stream)) is not SEQUENCE_END:
            items.append(self.value(event, depth))
        return items

    def mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        written = set()
        while type(event := next(self.stream)) is not MAPPING_END:
            key = self.node(event, depth)
            if type(key) is not str:
                key = self.odd_key(key, event)
            value = self.value(start := next(self.stream), depth)
            if key == "<<" and type(event) is SCALAR and (event.implicit[0] or event.tag == f"{TAG}merge"):
                self.merge(mapping, reversed(value) if type(start) is SEQUENCE else [value], event)
                continue
            self.repeats_keys = self.repeats_keys or key in written
            written.add(key)
            mapping[key] = value
        return mapping

    def merge(self, mapping: dict[str, Any], parts: Iterable[Any], event: Event) -> None:
        """Applies a merge key. Unlike the YAML standard, Go lets it overwrite the keys written above it."""
        for part in parts:
            if type(part) is not dict:
                self.refuse("<< can merge only mappings", event)
            mapping.update(part)

    def odd_key(self, key: Any, event: Event) -> str:
        if type(event) in (MAPPING, SEQUENCE) and self.source.text.startswith("{{", event.start_mark.index - 1):
            place = self.source.place(event.start_mark.index - 1, event.end_mark.index)
            message = "this template marker was never filled in, and YAML reads it as a mapping used as a key"
            raise Refused(rejection("unrendered-template", message, fix="render the template first", place=place))
        if type(key) in (dict, list):
            self.refuse("a key cannot be a list or a mapping", event, "quote the key")
        text = scalars.as_key(key)
        if text is None:
            self.refuse("this key is not text to the kubelet", event, "quote the key")
        return text

    def alias(self, event: Event, depth: int) -> Any:
        if event.anchor not in self.anchors:
            self.refuse(
                f"no anchor &{event.anchor} comes before this alias", event, "if the * is text, quote the value"
            )
        if (anchored := self.anchors[event.anchor]) is None:
            self.refuse(f"the anchor &{event.anchor} contains itself", event)
        self.reach(depth + anchored.height, event)
        self.values += anchored.values
        self.characters += anchored.characters
        self.aliased_values += anchored.values
        self.aliased_characters += anchored.characters
        if self.values > 1000 and self.aliased_values > 0.99 * self.values:
            self.refuse("over 99% of the document comes from aliases, which the kubelet takes for an attack", event)
        if self.aliased_values > limits.MAX_ALIASED_VALUES or self.aliased_characters > limits.MAX_ALIASED_CHARACTERS:
            what = f"aliases expand to more than {limits.MAX_ALIASED_VALUES:,} values or 20 MiB"
            raise Refused(limits.too_complex(what, self.place(event)))
        return anchored.value

    def scalar(self, event: Event) -> scalars.Scalar:
        word: str = event.value
        self.characters += len(word)
        if self.flow_depth and not event.style and "?" in word:
            self.refuse(
                "inside [ ] or { } the kubelet ends an unquoted value at ?", event, f"write {quoted(word, 200)}"
            )
        if event.style == '"' and "/" in word:
            self.check_escapes(event)
        if event.tag is not None:
            return self.tagged(event)
        return word if event.style else scalars.resolve(word)

    def check_escapes(self, event: Event) -> None:
        for escape in ESCAPE.finditer(self.source.text, event.start_mark.index, event.end_mark.index):
            if escape[0] == "\\/":
                message, place = "the kubelet's YAML has no escape \\/", self.source.place(*escape.span())
                raise Refused(rejection("yaml-syntax", message, fix="remove the backslash", place=place))

    def tagged(self, event: Event) -> scalars.Scalar:
        word: str = event.value
        name = event.tag.removeprefix(TAG) if event.tag.startswith(TAG) else ""
        if name == "binary":
            try:
                return base64.b64decode(re.sub("[\r\n]", "", word), validate=True).decode(errors="replace")
            except ValueError:
                self.refuse("this !!binary value is not base64", event)
        if name == "timestamp" and not re.match(r"\d{4}-\d\d?-\d\d?($|[Tt ]\d\d?:)", word):
            self.refuse(f"{quoted(word)} is not a !!timestamp", event, "remove the tag")
        if name not in TAGGED_TYPES:
            return word
        value = scalars.resolve(word)
        if type(value) not in TAGGED_TYPES[name]:
            self.refuse(f"{quoted(word)} is not a !!{name}", event, "remove the tag")
        return value

    def place(self, event: Event) -> Place:
        return self.source.place(event.start_mark.index, event.end_mark.index)

    def refuse(self, message: str, event: Event, fix: str = "") -> NoReturn:
        raise Refused(rejection("yaml-syntax", message, fix=fix, place=self.place(event)))


def _finite(root: Any) -> bool:
    pending = [root]
    while pending:
        value = pending.pop()
        if type(value) is float and not math.isfinite(value):
            return False
        if type(value) in (dict, list):
            pending.extend(value.values() if type(value) is dict else value)
    return True
