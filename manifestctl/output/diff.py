"""The difference between two versions of a manifest or a host file."""

import codecs
from collections.abc import Iterator

from manifestctl.commands.diff import FileComparison
from manifestctl.document.line_diff import unified_diff
from manifestctl.output.style import Style
from manifestctl.secrets.file_text import displayable
from manifestctl.store.state import is_host_file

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


def file_diff(name: str, before: bytes | None, after: bytes | None, old_label: str, new_label: str) -> str:
    """Hides the secrets of a host file. One that changes still shows as a change."""
    if is_host_file(name):
        old, new = (text.encode(errors="replace") for text in displayable(before or b"", after or b""))
        before, after = before and old, after and new
    return unified(before, after, old_label, new_label)


def comparison_diff(file: FileComparison, old_state: str, new_state: str) -> str:
    labels = f"{file.name} ({old_state})", f"{file.name} ({new_state})"
    if file.is_digest_only:
        return f"--- {labels[0]}\n+++ {labels[1]}\nThe two differ. Only a digest of one of them is kept.\n"
    return file_diff(file.name, file.old, file.new, *labels)
