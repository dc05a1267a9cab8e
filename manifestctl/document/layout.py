"""Finds where each value stands in the text. This is done only when a finding or an edit needs it."""

import json
import re
from collections.abc import Iterator
from functools import cached_property

from manifestctl.document import scalars
from manifestctl.document.json_reader import TOKEN
from manifestctl.document.libyaml import ALIAS, MAPPING, MAPPING_END, SCALAR, SEQUENCE_END, Event, events
from manifestctl.findings import FieldPath


class Node:
    """A value at `text[start:end]`, its anchor and tag included.

    `style` is a scalar's first character (a quote, | or >) or empty, and `[` or `{` for a collection in brackets.
    """

    def __init__(self, kind: str, start: int, end: int, style: str = "", word: str = "") -> None:
        self.kind = kind  # scalar, mapping, sequence or alias
        self.start, self.end, self.style, self.word = start, end, style, word
        self.anchor: str | None = None
        self.target: Node = self
        # A mapping's keys and values alternate.
        self.children: list[Node] = []

    @property
    def key(self) -> str:
        """Returns the JSON key that this node becomes."""
        node = self.target
        return node.word if node.style else scalars.as_key(scalars.resolve(node.word)) or ""

    def pairs(self) -> Iterator[tuple["Node", "Node"]]:
        return zip(self.children[::2], self.children[1::2], strict=True)

    @cached_property
    def entries(self) -> dict[str, tuple["Node", "Node"]]:
        """Returns the key node and value node that count for each name, merges included."""
        entries: dict[str, tuple[Node, Node]] = {}
        for key, value in self.pairs():
            if key.word == "<<" and not key.style:
                for part in reversed(value.children) if value.kind == "sequence" else [value]:
                    entries.update(part.target.entries if part.target.kind == "mapping" else {})
            else:
                entries[key.key] = key, value
        return entries

    def descend(self, field: FieldPath) -> Iterator[tuple["Node | None", "Node"]]:
        """Follows `field` as far as it exists, and gives the key (None in a list) and value at each step."""
        node = self
        for step in field:
            parent, key = node.target, None
            if parent.kind == "mapping" and isinstance(step, str) and step in parent.entries:
                key, node = parent.entries[step]
            elif parent.kind == "sequence" and isinstance(step, int) and step < len(parent.children):
                node = parent.children[step]
            else:
                return
            yield key, node

    def walk(self, field: FieldPath = ()) -> Iterator[tuple[FieldPath, "Node"]]:
        """Yields every value as it is written, without following aliases."""
        yield field, self
        if self.kind == "mapping":
            for key, value in self.pairs():
                yield from value.walk((*field, key.key))
        else:
            for index, item in enumerate(self.children):
                yield from item.walk((*field, index))


def yaml_layout(text: str) -> Node:
    """Returns the root node of a YAML document that the reader has already accepted."""
    stream = events(text)
    next(stream)
    next(stream)
    return _yaml_node(next(stream), stream, {})


def _yaml_node(event: Event, stream: Iterator[Event], anchors: dict[str, Node]) -> Node:
    start, end = event.start_mark.index, event.end_mark.index
    if type(event) is ALIAS:
        node = Node("alias", start, end)
        node.target = anchors[str(event.anchor)]
        return node
    if type(event) is SCALAR:
        node = Node("scalar", start, end, event.style or "", event.value)
    elif type(event) is MAPPING:
        node = Node("mapping", start, end, "{" if event.flow_style else "")
    else:
        node = Node("sequence", start, end, "[" if event.flow_style else "")
    if event.anchor:
        node.anchor, anchors[event.anchor] = event.anchor, node
    if node.kind != "scalar":
        while type(event := next(stream)) not in (MAPPING_END, SEQUENCE_END):
            node.children.append(_yaml_node(event, stream, anchors))
        # A block ends with its last value, not at the next token after comments and blank lines.
        node.end = event.end_mark.index if node.style else node.children[-1].end
    return node


def json_layout(text: str) -> Node:
    """Returns the root node of valid JSON."""
    open_nodes = [Node("sequence", 0, 0)]
    for match in re.finditer(TOKEN, text):
        token = match[0]
        if token in "]}":
            open_nodes.pop().end = match.end()
            continue
        if token in "[{":
            node = Node("mapping" if token == "{" else "sequence", *match.span(), token)
        elif token[0] == '"':
            node = Node("scalar", *match.span(), '"', json.loads(token))
        else:
            node = Node("scalar", *match.span(), "", token)
        open_nodes[-1].children.append(node)
        if node.kind != "scalar":
            open_nodes.append(node)
    return open_nodes[0].children[0]
