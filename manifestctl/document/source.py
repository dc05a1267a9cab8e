"""Decodes a file, and translates offsets in it into lines and columns."""

import codecs
import re
from bisect import bisect_right
from functools import cached_property

from manifestctl.findings import Finding, Place, Provenance

MARKS = ((codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"))
# A finding keeps this much of a long line, so that many findings on one line take linear space.
EXCERPT = 240


class Refused(Exception):
    """The bytes cannot be parsed at all."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class Source:
    """A decoded file. `text` has no byte order mark, and U+FFFD for bad bytes, the first at `undecodable`."""

    def __init__(self, content: bytes) -> None:
        self.mark, self.encoding = b"", "utf-8"
        if not content[:1].isascii():
            self.mark, self.encoding = next((pair for pair in MARKS if content.startswith(pair[0])), (b"", "utf-8"))
        body = content[len(self.mark) :]
        self.undecodable: int | None = None
        try:
            self.text = body.decode(self.encoding)
        except UnicodeDecodeError as error:
            self.text = body.decode(self.encoding, "replace")
            self.undecodable = len(body[: error.start].decode(self.encoding))
        # A byte order mark hides the brace from the kubelet, which then reads the JSON as YAML.
        self.is_json = not self.mark and self.text.lstrip().startswith("{")

    def encode(self, text: str) -> bytes:
        """Encodes `text` as this file is encoded, with its byte order mark."""
        return self.mark + text.encode(self.encoding)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]

    def line_span(self, line: int) -> tuple[int, int]:
        """Returns the start and end offsets of a line, without its line end."""
        start = self.line_starts[line - 1]
        if line == len(self.line_starts):
            return start, len(self.text)
        end = self.line_starts[line]
        return start, end - (2 if self.text.endswith("\r\n", start, end) else 1)

    def line(self, number: int) -> str:
        return self.text[slice(*self.line_span(number))]

    def place(self, start: int, end: int | None = None) -> Place:
        line = bisect_right(self.line_starts, start)
        first, last = self.line_span(line)
        shown = first if start - first < EXCERPT // 2 or last - first <= EXCERPT else start - EXCERPT // 4
        excerpt = self.text[shown : min(last, shown + EXCERPT)].rstrip(" \t")
        width = min(end or start, shown + len(excerpt)) - start
        return Place(
            line, start - first + 1, max(width, 1), excerpt, shown - first, None, Provenance((self.text,), shown)
        )
