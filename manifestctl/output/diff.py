"""The difference between two versions of a manifest or a host file."""

from collections.abc import Iterator

from manifestctl.commands.diff import FileComparison
from manifestctl.document.line_diff import unified_diff
from manifestctl.output.style import Style
from manifestctl.secrets.gate import Gate
from manifestctl.store.state import is_host_file

COLOURS = {"+": "green", "-": "red", "@": "cyan"}
NO_NEWLINE = "\n\\ No newline at end of file\n"


def unified(name: str, before: bytes | None, after: bytes | None, labels: tuple[str, str], gate: Gate) -> str:
    """Compares two versions of the file `name`, as the gate shows them. None stands for no file."""
    old, new = map(_lines, gate.versions(is_host_file(name), before or b"", after or b""))
    lines = unified_diff(
        old, new, "/dev/null" if before is None else labels[0], "/dev/null" if after is None else labels[1]
    )
    return "".join(line if line.endswith("\n") else line + NO_NEWLINE for line in lines)


def diff_lines(diff: str, style: Style) -> Iterator[str]:
    """A carriage return is spelt out only where it may be what changed."""
    lines = diff.split("\n")[:-1]
    body = [line for line in lines[2:] if line.startswith(("+", "-"))]
    is_all_crlf = all(line.endswith("\r") for line in body)
    for number, line in enumerate(lines):
        text = line.removesuffix("\r") if is_all_crlf else line
        yield style(text, "bold" if number < 2 else COLOURS.get(line[:1], ""))


def _lines(text: str) -> list[str]:
    *ended, rest = text.split("\n")
    return [f"{line}\n" for line in ended] + ([rest] if rest else [])


def comparison_diff(file: FileComparison, old_state: str, new_state: str, gate: Gate) -> str:
    labels = f"{file.name} ({old_state})", f"{file.name} ({new_state})"
    if file.is_digest_only:
        return f"--- {labels[0]}\n+++ {labels[1]}\nThe two differ. Only a digest of one of them is kept.\n"
    return unified(file.name, file.old, file.new, labels, gate)
