"""Decides which host files go back along with a revision."""

from contextlib import suppress
from typing import NamedTuple

from manifestctl.errors import ManifestctlError
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import History, Revision, digest
from manifestctl.store.timeline import Timeline

CREDENTIAL_MARKS = (b"-----BEGIN ", b"certificate-authority-data")


class Restorable(NamedTuple):
    """`contents` has None for a file to delete. `left` are the paths that differ too, but cannot go back."""

    contents: dict[str, bytes | None]
    left: list[str]


def files_to_restore(timeline: Timeline, target: Revision, with_later_writes: bool) -> Restorable:
    """Returns the files that the pod read at `target`, and those that later changes wrote, where they differ now."""
    store, wanted = timeline.history.store, dict[str, str | None]()
    for later in reversed(timeline.revisions) if with_later_writes else ():
        was_undone = later.outcome is Outcome.ROLLED_BACK or later.action is Action.AUTO_ROLLBACK
        if later.number > target.number and not was_undone:
            wanted |= later.replaced
    wanted |= {path: sha256 for path, sha256 in target.files.items() if sha256}
    contents, left = dict[str, bytes | None](), []
    for path, sha256 in sorted(wanted.items()):
        with suppress(ManifestctlError):
            if digest(ManagedFile(store, path).read()) == sha256:
                continue
        content = History(store, path).content_with(sha256) if sha256 else None
        if sha256 and content is None:
            left.append(path)
        else:
            contents[path] = content
    if not left:
        return Restorable(contents, left)
    # A renewal leaves us no copy of the old key, and the old certificate must not go back without it.
    credentials = [
        path for path, content in contents.items() if any(mark in (content or b"") for mark in CREDENTIAL_MARKS)
    ]
    return Restorable(
        {path: contents[path] for path in contents if path not in credentials}, sorted(left + credentials)
    )
