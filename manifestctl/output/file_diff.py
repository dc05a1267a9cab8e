"""The difference between two versions of a manifest or a host file."""

from manifestctl.commands.diff import FileComparison
from manifestctl.output.diff import unified
from manifestctl.secrets.file_text import displayable
from manifestctl.store.state import is_host_file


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
