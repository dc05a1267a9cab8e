"""Masks a template's placeholders, cuts texts out of a file, and traces a place in them back to the user's line."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from manifestctl.document.source import Source
from manifestctl.findings import FieldPath, Finding, Place

# A macro of Jinja writes nothing where it is defined.
MACRO_BLOCK = r"\{%-?\ *macro\b (?: (?!\{%-?\ *(?:end)?macro) [\s\S] ){0,20000} \{%-?\ *endmacro\ *-?%\}"
PLACEHOLDER = re.compile(
    rf"(?=[{{<$%@_\#A-Z]) (?: {MACRO_BLOCK}"
    r"""
    | \{\{ (?: (?!\{\{|\}\}) [\s\S] ){0,2000} \}\}                  # Go, Jinja
    | \{% (?: (?!\{%|%\}) [\s\S] ){0,2000} %\}  |  \{\#\s [^{}]{0,2000} \#\}
    | <% (?: (?!<%|%>) . ){0,2000} %>                               # ERB
    | [$%]\{ (?: [^{}\n] | \{ [^{}\n]* \} )+ \}                     # envsubst, Terraform
    | \$ (?!patch|setElementOrder|retainKeys|deleteFrom) [A-Za-z_]\w{2,}  # not the directives of a merge
    | \{ [A-Z]\w{1,80} \}
    | ENC\[AES256_GCM, [^\[\]\s]{1,100000} \]                       # SOPS
    | @[A-Z]\w{1,80}@  |  __[A-Z]\w{0,80}__  |  <[A-Za-z][\w-]{1,80}>  # sed, and the reader
    | \#@ (?<=[:-]\ \#@) \ .+                                       # ytt
    | (?<=[a-z]=) (?!TLS_) [A-Z]+ (?:_[A-Z0-9]+){1,10} (?=\r?$)
    )""",
    re.MULTILINE | re.VERBOSE,
)
# What a shell fills into a here-document besides: a command's output, and a short variable.
SHELL = re.compile(
    r"\$\((?:[^()]|\([^()]{0,200}\)){1,2000}\)|`[^`\n]{1,300}`|\$\w{1,2}\b|" + PLACEHOLDER.pattern, PLACEHOLDER.flags
)
# Each distinct placeholder is spelt with a private-use character of its own.
FIRST_CODE, CODES = 0x100000, 0xFFFE
CODE = "[\U00100000-\U0010fffd]"
MASK = re.compile(rf"\$\(({CODE})\1*\)?|({CODE})\2*")
STATEMENT = re.compile(rf"(?m)^(?:[ \t]*(?:\$\({CODE}+\)|{CODE}{{1,3}}(?!{CODE})))+[ \t]*(?=\r?$)")
# The rules take the kubelet's own form of a variable for a value that cannot be known.
UNKNOWN = "$(unknown)"
SEPARATOR = re.compile(r"\n(?=---(?:\s|$))")
# How far escapes and folding may push a line of a quoted scalar from where the one before it ended.
SLACK = 200


class Placeholders:
    """The placeholders of one file."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._codes: dict[str, str] = {}
        self._originals: dict[str, str] = {}

    def mask(self, text: str) -> tuple[str, list[int]]:
        """Returns a text of the same length, and the offsets of the lines that were only a statement, such as an `if`.

        Statements become empty lines, so every branch is kept and each loop runs once.
        """
        masked, count = self._pattern.subn(lambda match: re.sub(r"\S(?:.*\S)?", self._mask_line, match[0]), text)
        if not count:
            return text, []
        statements = [match.start() for match in STATEMENT.finditer(masked)]
        # Spaces would set the indentation of a block scalar that starts with such a line.
        return STATEMENT.sub(lambda match: "\n" * len(match[0]), masked), statements

    def _mask_line(self, match: re.Match[str]) -> str:
        original = match[0]
        code = self._codes.setdefault(original, chr(FIRST_CODE + len(self._codes) % CODES))
        self._originals[code] = original
        if len(original) < len("$(x)"):
            return code * len(original)
        return f"$({code * (len(original) - len('$()'))})"

    def unmask(self, text: str) -> str:
        return MASK.sub(lambda match: self._originals.get(match[1] or match[2], match[0]), text)

    def unmask_all(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.unmask(key): self.unmask_all(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.unmask_all, value))
        return self.unmask(value) if isinstance(value, str) else value


def is_unknown(value: object) -> bool:
    """Whether `value` is text with a masked placeholder in it."""
    return isinstance(value, str) and (UNKNOWN in value or MASK.search(value) is not None)


class Excerpt:
    """A text inside a file.

    `text` has its placeholders masked. `offset_in_file` translates an offset in it, and `field` leads to it.
    """

    def __init__(
        self, text: str, file: "WrapperFile", offset_in_file: Callable[[int], int], field: FieldPath = ()
    ) -> None:
        self.text, self.file, self.offset_in_file, self.field = text, file, offset_in_file, field
        self.has_statements = self.is_fragment = False

    @cached_property
    def source(self) -> Source:
        return Source(self.content)

    @property
    def content(self) -> bytes:
        return self.text.encode(errors="replace")

    def cut(self, start: int, end: int) -> "Excerpt":
        part = Excerpt(self.text[start:end], self.file, lambda offset: self.offset_in_file(start + offset), self.field)
        part.has_statements = self.has_statements and self._has_statement(start, end)
        return part.as_fragment() if self.is_fragment else part

    def documents(self) -> Iterator["Excerpt"]:
        starts = [0, *(match.end() for match in SEPARATOR.finditer(self.text))]
        for start, end in zip(starts, [*starts[1:], len(self.text)], strict=True):
            if re.search(r"(?m)^[ \t]*(?!---\s)[^\s#%]|^--- +[^\s#]", self.text[start:end]):
                yield self.cut(start, end)

    def scalar(self, value: str, start: int, end: int, field: FieldPath) -> "Excerpt":
        """Returns the text of the scalar that is written from `start` to `end`."""
        lines = _ScalarLines(value, self.text, start, end)
        inner = Excerpt(value, self.file, lambda offset: self.offset_in_file(lines.outer(offset)), field)
        inner.has_statements = self.has_statements and self._has_statement(start, end)
        return inner

    def decoded(self, text: str) -> "Excerpt":
        """Returns what this text stands for in base64 or the like. All of that lies at this text's start."""
        masked, statements = self.file.placeholders.mask(text)
        inner = Excerpt(masked, self.file, lambda _: self.offset_in_file(0), self.field)
        inner.has_statements = bool(statements)
        return inner

    def as_fragment(self) -> "Excerpt":
        """Returns the same text as one that something else may add to, so that each item counts only by itself."""
        fragment = Excerpt(self.text, self.file, self.offset_in_file, self.field)
        fragment.has_statements = fragment.is_fragment = True
        return fragment

    def _has_statement(self, start: int, end: int) -> bool:
        statements = self.file.statements
        first, last = self.offset_in_file(start), self.offset_in_file(end)
        return first == last or bisect_left(statements, first) < bisect_right(statements, last)

    def place(self, inner: Place) -> Place:
        starts = self.source.line_starts
        offset = starts[min(inner.line, len(starts)) - 1] + inner.column - 1
        outer = self.file.source.place(self.offset_in_file(offset), self.offset_in_file(offset + inner.width))
        return outer.quoting(*inner.provenance.texts)

    def moved(self, finding: Finding) -> Finding:
        """Returns a finding about this text as one about the file. That includes the lines that it speaks of."""

        def renumbered(text: str) -> str:
            return re.sub(r"(?<=\bline )[1-9]\d{0,8}", lambda line: str(self.place(Place(int(line[0]), 1)).line), text)

        return finding._replace(
            message=renumbered(finding.message),
            fix=renumbered(finding.fix),
            effect=renumbered(finding.effect),
            field=self.field + finding.field,
            place=self.place(finding.place or Place(1, 1)),
        )


class WrapperFile:
    """A file as it is written, and with its placeholders masked."""

    def __init__(self, content: bytes) -> None:
        self.source = Source(content)
        self.placeholders = Placeholders(SHELL if self.source.text.startswith("#!") else PLACEHOLDER)
        self.statements: list[int] = []
        self.written = Excerpt(re.sub(r"\r(?!\n)", "\n", self.source.text), self, lambda offset: offset)

    @cached_property
    def masked(self) -> Excerpt:
        text, self.statements = self.placeholders.mask(self.written.text)
        masked = Excerpt(text, self, lambda offset: offset)
        masked.has_statements = bool(self.statements)
        return masked


class _ScalarLines:
    """Finds each line of a scalar's value in its written form, in turn. That is exact for a literal block."""

    def __init__(self, value: str, written: str, start: int, end: int) -> None:
        self._value, self._written, self._start, self._end = value, written, start, end

    @cached_property
    def _anchors(self) -> Sequence[tuple[int, int, int]]:
        """The offset in the value, the written offset and the length of each line that was found."""
        anchors, reached = [(0, self._start, 0)], self._start
        blank = re.compile(r"\s*")
        for line in re.finditer(r"\S(?:.*\S)?", self._value):
            reached = gap.end() if (gap := blank.match(self._written, reached, self._end)) else reached
            found = self._written.find(line[0], reached, min(reached + len(line[0]) + SLACK, self._end))
            if found >= 0:
                anchors.append((line.start(), found, len(line[0])))
                reached = found + len(line[0])
        return anchors

    def outer(self, offset: int) -> int:
        index = bisect_right(self._anchors, offset, key=lambda anchor: anchor[0]) - 1
        inner, written, length = self._anchors[index]
        following = self._anchors[index + 1 : index + 2]
        # An offset in a line's indentation belongs to that line.
        if following and offset > inner + length and "\n" not in self._value[offset : following[0][0]]:
            return following[0][1]
        return written + min(offset - inner, length)
