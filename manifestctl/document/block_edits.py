"""Computes the text edits for a mapping or a list that is written with indentation."""

from typing import Any

from manifestctl.document import lines
from manifestctl.document.layout import Node
from manifestctl.document.lines import Splice
from manifestctl.document.spelling import Formatting, block_item, block_lines, flow_text, lines_under_key


class Block:
    """Edits one indented collection. An entry is a key with its value, or a dash with its item."""

    def __init__(self, text: str, node: Node, formatting: Formatting) -> None:
        self.text, self.node, self.formatting = text, node, formatting
        if node.kind == "mapping":
            self.spans = [(key.start, value.end) for key, value in node.pairs()]
        else:
            ends = [item.end for item in node.children]
            starts = [lines.skip_filler(text, offset) for offset in (node.start, *ends[:-1])]
            self.spans = list(zip(starts, ends, strict=True))
        self.indent = " " * lines.column(text, self.spans[0][0])

    def add_pair(self, index: int, key: str, value: Any) -> list[Splice]:
        return [self._entry(index, block_lines({key: value}, self.formatting))]

    def add_item(self, index: int, value: Any) -> list[Splice]:
        near = max(index - 1, 0)
        neighbour, formatting = self.node.children[near], self.formatting.among(self.node.children)
        dash = self.text[self.spans[near][0] : neighbour.start]
        formatting = formatting._replace(dash=dash) if dash.rstrip(" ") == "-" and dash != "-" else formatting
        in_braces = neighbour.style == "{" and isinstance(value, dict)
        new = [flow_text(value, formatting)] if in_braces else block_lines(value, formatting)
        return [self._entry(index, block_item(new, formatting))]

    def fill(self, index: int, value: Any) -> list[Splice]:
        """Puts a list or a mapping under the key at `index`, whose value is null or empty."""
        old = self.node.children[2 * index + 1]
        below = self._below(old.end, lines_under_key(value, self.formatting))
        return [Splice(len(self.text[: old.start].rstrip(" \t")), old.end), below]

    def remove(self, index: int) -> list[Splice]:
        """Removes the entry's lines, with a comment at their end. Comments above it stay."""
        text, (start, end) = self.text, self.spans[index]
        if not lines.starts_line(text, start) and index + 1 < len(self.spans):
            # The entry shares its line with the dash of the item that it opens; the next one moves up.
            return [Splice(start, self.spans[index + 1][0])]
        start, end = lines.line_start(text, start), lines.next_line(text, lines.content_end(text, end))
        if text[end - 1] not in "\r\n" and not self._follows_block_scalar(index):
            start = len(text[:start].removesuffix("\n").removesuffix("\r"))
        emptied = [] if len(self.spans) > 1 else [self._empty_brackets()]
        return [*emptied, Splice(start, end)]

    def _follows_block_scalar(self, index: int) -> bool:
        """Tells whether the line break before the entry belongs to the value above it."""
        return index > 0 and self.text[self.spans[index - 1][1] - 1] in "\r\n"

    def _empty_brackets(self) -> Splice:
        """Gives the block's key `[]` or `{}` as its value, for when its last entry is removed."""
        text = self.text
        end = lines.line_start(text, self.spans[0][0])
        while not (content := text[(start := lines.line_start(text, end - 1)) : end].split("#")[0].rstrip()):
            end = start
        return Splice(start + len(content), start + len(content), " {}" if self.node.kind == "mapping" else " []")

    def _entry(self, index: int, new: list[str]) -> Splice:
        if index:
            return self._below(self.spans[index - 1][1], new)
        start = self.spans[0][0]
        margin = lines.line_break(self.text, start) + self.indent
        return Splice(start, start, "".join(line + margin for line in new))

    def _below(self, end: int, new: list[str]) -> Splice:
        """Inserts lines after the one on which a value ends. A file without a final line break gets none."""
        last = len(self.text[:end].removesuffix("\n").removesuffix("\r"))
        offset = lines.line_end(self.text, last)
        margin = lines.line_break(self.text, offset) + self.indent
        return Splice(offset, offset, "".join(margin + line for line in new))
