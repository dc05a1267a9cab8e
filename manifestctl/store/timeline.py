"""A file's revisions beside what it holds now."""

import os
from contextlib import suppress
from typing import NamedTuple

from manifestctl.errors import ManifestctlError, UsageError
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import History, Revision, digest, recorded_names
from manifestctl.store.state import Store


class Timeline(NamedTuple):
    history: History
    revisions: list[Revision]
    content: bytes | None

    @property
    def current(self) -> Revision | None:
        """The last revision, or None where another program has changed the file since."""
        return next((one for one in self.revisions[-1:] if one.sha256 == digest(self.content)), None)

    def numbered(self, number: int) -> Revision:
        if revision := next((one for one in self.revisions if one.number == number), None):
            return revision
        name = self.history.name
        raise UsageError(f"{name} has no revision {number}", f"manifestctl history {name} lists those that are kept")

    def earlier(self) -> list[Revision]:
        """Returns those with other content than the file has now, newest first."""
        return [one for one in reversed(self.revisions) if one.sha256 != digest(self.content)]


class NoHistory(ManifestctlError):
    def __init__(self, name: str) -> None:
        hint = "revisions are recorded from the first change that manifestctl makes to a file"
        super().__init__(f"{name} has no earlier revision", hint)


def timeline_of(store: Store, name: str) -> Timeline:
    history, content = History(store, name), ManagedFile(store, name).read()
    # A writer that was killed before its swap leaves a revision that never was.
    revisions = [one for one in history.revisions() if one.outcome != Outcome.WRITING or one.sha256 == digest(content)]
    return Timeline(history, revisions, content)


def removed_manifests(store: Store) -> dict[str, bytes]:
    """Returns the last content of each manifest that has a history and is no longer in the directory."""
    store.check()
    found = {}
    for name in recorded_names(store):
        if not os.path.lexists(store.directory / name):
            history = History(store, name)
            for revision in [one for one in history.revisions() if one.sha256][-1:]:
                found[name] = b""
                with suppress(ManifestctlError):
                    found[name] = history.content(revision) or b""
    return found
