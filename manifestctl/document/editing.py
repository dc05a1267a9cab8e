"""Changes a document's value and keeps the rest of its text.

No splice is trusted: the result of each is read again, and counts only if its value is the old one with that change.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from manifestctl.document import lines
from manifestctl.document.block_edits import Block
from manifestctl.document.document import Document
from manifestctl.document.flow_edits import Flow
from manifestctl.document.layout import Node
from manifestctl.document.lines import Splice
from manifestctl.document.source import Refused
from manifestctl.document.spelling import Formatting, formatting_of, quote_of, spell
from manifestctl.errors import Exit, ManifestctlError
from manifestctl.findings import FieldPath, dotted

ABSENT: Any = object()


class Uneditable(ManifestctlError):
    """The change cannot be made without another that was not asked for."""

    exit_code = Exit.FAULTS

    def __init__(self, message: str, hint: str = "make the change with manifestctl edit") -> None:
        super().__init__(message, hint)


class DocumentEditor:
    """Changes values in a document's text.

    Creating one raises Refused where `content` has no value. A method raises Uneditable rather than change anything
    that was not asked for.
    """

    def __init__(self, content: bytes) -> None:
        self.content, self.document = content, Document(content)

    @cached_property
    def _formatting(self) -> Formatting:
        return formatting_of(self.document.text, self.document.layout)

    def get(self, field: FieldPath) -> Any:
        """Returns the value as written, or None."""
        value = self.document.value
        for step in field:
            if isinstance(step, int):
                value = value[step] if isinstance(value, list) and step < len(value) else None
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return value

    def put(self, field: FieldPath, value: Any) -> None:
        """Replaces a scalar, fills a null or an empty collection, or adds a key to a mapping that has others."""
        if _same(self.get(field), value):
            return
        parent, step = self._collection(field[:-1]), field[-1]
        index = self._index(parent.node, step)
        if index is None:
            attempts = [parent.add_pair(place, str(step), value) for place in _places(parent.node, str(step))]
        elif isinstance(value, dict | list):
            attempts = [parent.fill(index, value)]
        else:
            attempts = [[self._scalar(parent, index, value)]]
        self._commit(field, _changed(self.document.value, field, value), attempts)

    def insert(self, field: FieldPath, index: int, value: Any) -> None:
        """Adds an item to a list, which need not exist yet."""
        items = self.get(field)
        if items is None or items == []:
            return self.put(field, [value])
        if not isinstance(items, list):
            raise Uneditable(f"{dotted(field)} is not a list")
        expected = _changed(self.document.value, field, [*items[:index], value, *items[index:]])
        return self._commit(field, expected, [self._collection(field).add_item(index, value)])

    def append(self, field: FieldPath, value: Any) -> None:
        items = self.get(field)
        self.insert(field, len(items) if isinstance(items, list) else 0, value)

    def delete(self, field: FieldPath) -> None:
        """Removes a key or an item. The key of an emptied list goes too, unless another line would have to change."""
        parent = self._collection(field[:-1])
        index = self._index(parent.node, field[-1])
        attempts = [] if index is None else [parent.remove(index)]
        self._commit(field, _changed(self.document.value, field, ABSENT), attempts)
        if self.get(field[:-1]) == [] and self._is_loose(field[:-1]):
            self.delete(field[:-1])

    def change_items(self, changes: Mapping[FieldPath, str | None]) -> None:
        """Replaces list items, or with None deletes them. The text is read again once a list, not once an item."""
        for field in dict.fromkeys(item[:-1] for item in changes):
            items = self.get(field)
            new = {int(item[-1]): value for item, value in changes.items() if item[:-1] == field}
            new = {index: value for index, value in new.items() if value is None or value != items[index]}
            # Deleting the last item can change the one before it or the list's key, so that is done apart.
            deletes_last = new.get(len(items) - 1, "") is None
            if deletes_last:
                del new[len(items) - 1]
            if new:
                self._change_items(field, new)
            if deletes_last:
                self.delete((*field, len(self.get(field)) - 1))

    def _change_items(self, field: FieldPath, new: Mapping[int, str | None]) -> None:
        parent, splices = self._collection(field), []
        for index, value in new.items():
            splices += parent.remove(index) if value is None else [self._scalar(parent, index, value)]
        kept = [new.get(index, item) for index, item in enumerate(self.get(field)) if new.get(index, "") is not None]
        self._commit((*field, min(new)), _changed(self.document.value, field, kept), [splices])

    def _is_loose(self, field: FieldPath) -> bool:
        parent = self._collection(field[:-1])
        index = self._index(parent.node, field[-1])
        if index is None or sum(key.key == field[-1] for key in parent.node.children[::2]) != 1:
            return False
        text, (start, end) = self.document.text, parent.spans[index]
        has_comment = "#" in text[start : end if parent.node.style else lines.line_end(text, end)]
        return not has_comment and (bool(parent.node.style) or lines.starts_line(text, start))

    def _collection(self, field: FieldPath) -> Block | Flow:
        node = self.document.node(field)
        if node is None or not node.target.children:
            raise Uneditable(f"{dotted(field)} is absent, empty or of the wrong type")
        return (Flow if node.target.style else Block)(self.document.text, node.target, self._formatting)

    @staticmethod
    def _index(parent: Node, step: str | int) -> int | None:
        """Returns the index of the entry that gives the value; None for a key that is absent or merged in."""
        if isinstance(step, int):
            return step
        key = parent.entries[step][0] if step in parent.entries else None
        return next((index for index, own in enumerate(parent.children[::2]) if own is key), None)

    def _scalar(self, parent: Block | Flow, index: int, value: str | bool) -> Splice:
        text, node = self.document.text, parent.node
        old = node.children[2 * index + 1 if node.kind == "mapping" else index]
        word = spell(value, quote_of(old) or self._formatting.key_quote, in_brackets=bool(node.style))
        start = lines.skip_filler(text, old.start)
        if old.start == old.end or start >= old.end:
            return Splice(old.end, old.end, f" {word}")
        return Splice(start, lines.content_end(text, old.end), word)

    def _commit(self, field: FieldPath, expected: Any, attempts: Iterable[list[Splice]]) -> None:
        text, source = self.document.text, self.document.source
        # Later documents are carried over as bytes, since they need not even decode.
        rest = self.content[len(source.encode(text)) :]
        for splices in attempts:
            content = source.encode(lines.spliced(text, splices)) + rest
            try:
                document = Document(content)
            except Refused:
                continue
            if _same(document.value, expected):
                self.content, self.document = content, document
                return
        raise Uneditable(f"cannot change {dotted(field)} alone: {self._obstacle(field)}")

    def _obstacle(self, field: FieldPath) -> str:
        root = self.document.layout
        reached = [node.target for _, node in root.descend(field)]
        for _, alias in root.walk():
            shared = alias.target
            if alias.kind == "alias" and any(shared.start <= node.start and node.end <= shared.end for node in reached):
                return f"it is shared through the anchor &{shared.anchor}"
        return "the file repeats a key" if self.document.repeats_keys else "the text around it would change its meaning"


def _places(mapping: Node, key: str) -> list[int]:
    """Lists the positions for a new key, best first: in order where the keys are sorted, else at the end.

    The others are for a block scalar that ends the file, whose value a new line would lengthen.
    """
    keys = [node.key for node in mapping.children[::2]]
    best = max(sum(other < key for other in keys), 1) if len(keys) > 3 and keys == sorted(keys) else len(keys)
    return [best, len(keys), len(keys) - 1]


def _changed(value: Any, field: FieldPath, new: Any) -> Any:
    """Returns a copy with `new` at `field`. What an alias shares with that field keeps the old value."""
    step, copy = field[0], value.copy()
    if len(field) > 1:
        copy[step] = _changed(value[step], field[1:], new)
    elif new is ABSENT:
        del copy[step]
    else:
        copy[step] = new
    return copy


def _same(one: Any, other: Any) -> bool:
    """Compares two values like ==, but tells true from 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
