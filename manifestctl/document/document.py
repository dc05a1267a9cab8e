"""Parses one file, and finds the line and column of any field in it."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from manifestctl.document import limits
from manifestctl.document.simple_yaml import read_simple
from manifestctl.document.source import Refused, Source
from manifestctl.document.values import Parsed
from manifestctl.findings import FieldPath, Place

if TYPE_CHECKING:
    from manifestctl.document.layout import Node


class Document:
    """A parsed file. Creating one raises Refused where the kubelet would get no value out of `content`.

    Aliases share their objects, so `value` must not be changed.
    """

    def __init__(self, content: bytes) -> None:
        if len(content) >= limits.MAX_BYTES:
            raise Refused(limits.too_large())
        self.source = Source(content)
        self.value, self.text, self.repeats_keys = _parse(self.source)

    @property
    def unread(self) -> int | None:
        """Returns the offset of any content after the first document, which the kubelet never parses."""
        if len(self.text) == len(self.source.text):
            return None
        words = re.compile(r"#[^\r\n]*|(?:---|\.\.\.)(?!\S)|(\S)").finditer(self.source.text, len(self.text))
        return next((word.start() for word in words if word[1]), None)

    @cached_property
    def layout(self) -> "Node":
        from manifestctl.document.layout import json_layout, yaml_layout

        return json_layout(self.text) if self.source.is_json else yaml_layout(self.text)

    def node(self, field: FieldPath) -> "Node | None":
        nodes = [self.layout, *(node for _, node in self.layout.descend(field))]
        return nodes[-1] if len(nodes) > len(field) else None

    def locate(self, field: FieldPath, at_key: bool = False) -> Place:
        """Returns where a value is: at its key with `at_key` or for a block, and at an ancestor if it is absent."""
        if self.value is None:
            return Place(1, 1)
        steps = list(self.layout.descend(field))
        key, node = steps[-1] if steps else (None, self.layout)
        is_block = node.kind in ("mapping", "sequence") and not node.style
        if key and (at_key or is_block or node.start == node.end or len(steps) < len(field)):
            node = key
        return self.source.place(node.start, node.end)


def _parse(source: Source) -> Parsed:
    if source.is_json:
        from manifestctl.document.json_reader import read_json

        return read_json(source)
    if (value := read_simple(source.text)) is not None:
        return Parsed(value, source.text)
    from manifestctl.document.yaml_reader import read_yaml

    return read_yaml(source)
