"""The difference between two versions of a manifest or a host file, and all that differs on a node."""

from collections.abc import Iterator, Sequence

from manifestctl.commands.diff import FileComparison, NodeDiff, PodDiff
from manifestctl.document.line_diff import unified_diff
from manifestctl.findings import Json
from manifestctl.output.differences import difference_json, difference_lines
from manifestctl.output.style import Style
from manifestctl.pod.difference import Difference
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


def revision_diff_lines(differences: Sequence[Difference], diffs: Sequence[str], style: Style) -> Iterator[str]:
    yield from (f"  {line}" for line in difference_lines(differences, style))
    if differences:
        yield ""
    yield from (line for diff in diffs for line in diff_lines(diff, style))


def node_diff_lines(node: NodeDiff, style: Style) -> Iterator[str]:
    """Sums up every pod before any text, and gives the text of a file that several pods read once."""
    for change, _, differences in node.pods:
        record = f"revision {one.number} ({one.action}, {one.time})" if (one := change.revision) else "the snapshot"
        yield style(f"{change.name}, since {record}:", "bold")
        for file in change.files:
            yield style(f"  {file.name} was {file.kind}{f' at {file.time}' if file.time else ''}")
            if file.name == change.name:
                yield from (f"    {line}" for line in difference_lines(differences, style))
    texts = {file: _text(pod, file, style.gate) for pod in node.pods for file in pod.files}
    for text in filter(None, texts.values()):
        yield ""
        yield from diff_lines(text, style)


def node_diff_json(node: NodeDiff, gate: Gate) -> Json:
    return {
        "version": 1,
        "pods": [_pod_json(pod, gate) for pod in node.pods],
        "notCompared": [{"file": name, "reason": reason} for name, reason in node.unknown],
    }


def _pod_json(pod: PodDiff, gate: Gate) -> Json:
    change = pod.change
    return {
        "file": change.name,
        "change": next((file.kind for file in change.files if file.name == change.name), "changed"),
        "time": change.time,
        "from": change.revision.number if change.revision else None,
        "files": [file.name for file in change.files if file.name != change.name],
        "differences": [difference_json(one, gate) for one in pod.differences],
        "diff": "".join(_text(pod, file, gate) for file in pod.files),
    }


def _text(pod: PodDiff, file: FileComparison, gate: Gate) -> str:
    revision = pod.change.revision if file.name == pod.change.name else None
    return comparison_diff(file, f"revision {revision.number}" if revision else "on record", "now", gate)
