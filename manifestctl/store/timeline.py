"""A file's revisions beside what it holds now."""

import os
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

    def files_changed_by(self, revision: Revision) -> list[str]:
        """Returns the host files that were written with the revision, or have changed since the one before."""
        earlier = [one.files for one in self.revisions if one.number < revision.number and one.files]
        before = earlier[-1] if earlier else {}
        changed = {path for path, sha256 in revision.files.items() if before.get(path, sha256) != sha256}
        return sorted(changed | revision.replaced.keys())

    def numbered(self, number: int) -> Revision:
        if revision := next((one for one in self.revisions if one.number == number), None):
            return revision
        name = self.history.name
        if number in self.history.numbers() and self.history.get(number) is None:
            path = self.history.path(number, "json")
            raise ManifestctlError(f"revision {number} of {name} is damaged: {path} is not a valid record")
        raise UsageError(f"{name} has no revision {number}", f"manifestctl history {name} lists those that are kept")


class NoHistory(ManifestctlError):
    def __init__(self, name: str, hint: str = "") -> None:
        hint = hint or "revisions begin with the first change by manifestctl, or with manifestctl snapshot"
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
            if revisions := [one for one in history.revisions() if one.sha256]:
                sound = next(filter(history.has_content, reversed(revisions)), None)
                found[name] = (sound and history.content(sound)) or b""
    return found
