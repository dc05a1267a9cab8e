"""Computes the text edits for a mapping or a list in brackets, which is all there is in JSON."""

from itertools import count
from typing import Any

from manifestctl.document import lines
from manifestctl.document.layout import Node
from manifestctl.document.lines import Splice
from manifestctl.document.spelling import Formatting, flow_pair, flow_text


class Flow:
    """Edits one bracketed collection that is not empty. An entry is a key with its value, or an item."""

    def __init__(self, text: str, node: Node, formatting: Formatting) -> None:
        self.text, self.node, self.formatting = text, node, formatting
        if node.kind == "mapping":
            self.spans = [(key.start, value.end) for key, value in node.pairs()]
        else:
            self.spans = [(item.start, item.end) for item in node.children]

    def add_pair(self, index: int, key: str, value: Any) -> list[Splice]:
        return self._entry(index, flow_pair(key, value, self.formatting, self._margin(max(index - 1, 0))))

    def add_item(self, index: int, value: Any) -> list[Splice]:
        start, end = self.spans[near := max(index - 1, 0)]
        margin = self._line_margin(start) if lines.line_end(self.text, start) < end else ""
        siblings = self.node.children[: near + 1]
        return self._entry(index, flow_text(value, self.formatting.among(siblings), margin))

    def fill(self, index: int, value: Any) -> list[Splice]:
        """Puts a list or a mapping under the key at `index`, whose value is null or empty."""
        old = self.node.children[2 * index + 1]
        space = " " if old.start == old.end else ""
        return [Splice(old.start, old.end, space + flow_text(value, self.formatting, self._margin(index)))]

    def remove(self, index: int) -> list[Splice]:
        text, (start, end) = self.text, self.spans[index]
        comma = self._comma(index)
        inside = lines.skip_filler(text, self.node.start) + 1, self.node.end - 1
        if len(self.spans) == 1 and "#" not in text[inside[0] : start] + text[end : inside[1]]:
            return [Splice(*inside)]
        # The last entry has no comma of its own, so the one before it goes.
        before = self._comma(index - 1) if comma is None and index else None
        end = end if comma is None else comma + 1
        if lines.starts_line(text, start) and lines.ends_line(text, end):
            gone = Splice(lines.line_start(text, start), lines.next_line(text, end))
        elif before is not None and "#" not in text[before:start]:
            return [Splice(before, end)]
        elif lines.ends_line(text, end):
            gone = Splice(lines.skip_back(text, start), end)
        else:
            gone = Splice(start, next(at for at in count(end) if text[at] not in " \t"))
        return [gone] if before is None else [Splice(before, before + 1), gone]

    def _entry(self, index: int, new: str) -> list[Splice]:
        start, end = self.spans[near := max(index - 1, 0)]
        margin, comma = self._margin(near), self._comma(near)
        separator = f",{margin}" if margin else self.formatting.comma
        if not index:
            return [Splice(start, start, new + separator)]
        if not margin or not lines.ends_line(self.text, end if comma is None else comma + 1):
            is_last = index == len(self.spans)
            return [Splice(end, end, (separator if is_last else self.formatting.comma) + new)]
        # The new line goes below a comment that ends its neighbour's.
        below = lines.line_end(self.text, end if comma is None else comma)
        if comma is None:
            return [Splice(end, end, ","), Splice(below, below, margin + new)]
        return [Splice(below, below, f"{margin}{new},")]

    def _comma(self, index: int) -> int | None:
        offset = lines.skip_filler(self.text, self.spans[index][1])
        return offset if self.text.startswith(",", offset) else None

    def _margin(self, index: int) -> str:
        """Returns the line break and indentation before an entry, or nothing if it shares its line."""
        start = self.spans[index][0]
        return self._line_margin(start) if lines.starts_line(self.text, start) else ""

    def _line_margin(self, offset: int) -> str:
        return lines.line_break(self.text, offset) + lines.indentation(self.text, offset)
