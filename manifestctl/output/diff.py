"""The difference between two versions of a manifest."""

import codecs
from collections.abc import Iterator

from manifestctl.document.line_diff import unified_diff
from manifestctl.output.style import Style

COLOURS = {"+": "green", "-": "red", "@": "cyan"}
NO_NEWLINE = "\n\\ No newline at end of file\n"


def unified(before: bytes | None, after: bytes | None, old_label: str, new_label: str) -> str:
    """In the form that `patch` reads. None stands for no file."""
    labels = "/dev/null" if before is None else old_label, "/dev/null" if after is None else new_label
    lines = unified_diff(_lines(before or b""), _lines(after or b""), *labels)
    return "".join(line if line.endswith("\n") else line + NO_NEWLINE for line in lines)


def diff_lines(diff: str, style: Style) -> Iterator[str]:
    """A carriage return is spelt out only where it may be what changed."""
    lines = diff.split("\n")[:-1]
    body = [line for line in lines[2:] if line.startswith(("+", "-"))]
    is_all_crlf = all(line.endswith("\r") for line in body)
    for number, line in enumerate(lines):
        text = line.removesuffix("\r") if is_all_crlf else line
        yield style(text, "bold" if number < 2 else COLOURS.get(line[:1], ""))


def _lines(content: bytes) -> list[str]:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    *ended, rest = content.decode("utf-16" if is_wide else "utf-8", "backslashreplace").split("\n")
    return [f"{line}\n" for line in ended] + ([rest] if rest else [])
