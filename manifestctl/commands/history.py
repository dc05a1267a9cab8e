"""Looks back: a file's revisions, the difference between two, and the change that returns to one."""

import os
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.file import read_manifest
from manifestctl.checking.names import resolve
from manifestctl.errors import ManifestctlError, UsageError
from manifestctl.node.site import Site
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.revisions import BAD, History, Revision, digest, recorded_names
from manifestctl.store.state import Store
from manifestctl.writing.model import Change, Workspace
from manifestctl.writing.plan import is_stalled


class Past(NamedTuple):
    """One file's revisions, and what it holds now."""

    history: History
    revisions: list[Revision]
    content: bytes | None

    @property
    def current(self) -> Revision | None:
        """None where another program has changed the file since the last revision."""
        return next((one for one in self.revisions[-1:] if one.sha256 == digest(self.content)), None)

    def numbered(self, number: int) -> Revision:
        if revision := next((one for one in self.revisions if one.number == number), None):
            return revision
        name = self.history.name
        raise UsageError(f"{name} has no revision {number}", f"manifestctl history {name} lists those that are kept")

    def earlier(self) -> list[Revision]:
        """Those with other content than the file has now, newest first."""
        return [one for one in reversed(self.revisions) if one.sha256 != digest(self.content)]


class Comparison(NamedTuple):
    old_number: int
    old: bytes | None
    new: bytes | None


def past_of(site: Site, store: Store, name: str) -> Past:
    file = resolve(site, name, departed(store))
    history = History(store, file)
    content = ManagedFile(store, file).read()
    # A writer that was killed before its swap leaves a revision that never was.
    revisions = [one for one in history.revisions() if one.outcome != "writing" or one.sha256 == digest(content)]
    return Past(history, revisions, content)


def departed(store: Store) -> dict[str, bytes]:
    """The files that have a history and are no longer in the directory, with their last content."""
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


def compare(past: Past, old: int | None, new: int | None) -> Comparison:
    """By default, the last change: from the newest revision that differs to the file as it is now."""
    content = past.content if new is None else past.history.content(past.numbered(new))
    candidates = [one for one in past.revisions if (new is None or one.number < new) and one.sha256 != digest(content)]
    if old is None and not past.revisions:
        raise _no_history(past)
    base = (
        past.numbered(old) if old is not None else (candidates or [past.numbered(new or past.revisions[-1].number)])[-1]
    )
    return Comparison(base.number, past.history.content(base), content)


def rollback(workspace: Workspace, name: str, number: int | None) -> Change:
    past = past_of(workspace.site, workspace.store, name)
    target = past.numbered(number) if number is not None else _last_sound(workspace, past)
    content = past.history.content(target)
    return Change(past.history.name, lambda _: content, "rollback", f"back to revision {target.number}")


def _last_sound(workspace: Workspace, past: Past) -> Revision:
    """The newest other content that the kubelet would run, and whose last trial did not fail."""
    if past.current and past.current.action == "rollback" and is_stalled(workspace, past.history.name, past.content):
        return past.current
    last_trials = {one.sha256: one for one in reversed(past.earlier()) if one.sha256}
    runnable = [
        revision
        for revision in sorted(last_trials.values(), key=lambda revision: -revision.number)
        if read_manifest(past.history.content(revision) or b"", workspace.policy).verdict == "accepted"
    ]
    sound = [revision for revision in runnable if revision.outcome not in BAD or revision.stalled]
    # What was only found failing may have suffered from something else, such as etcd being down.
    if candidates := sound or [revision for revision in runnable if revision.action == "found"]:
        return candidates[0]
    if not past.earlier():
        raise _no_history(past)
    name = past.history.name
    hint = f"see manifestctl history {name}, and choose one with --to"
    raise ManifestctlError(f"every earlier revision of {name} has failed or holds no pod; nothing was changed", hint)


def _no_history(past: Past) -> ManifestctlError:
    hint = "revisions are recorded from the first change that manifestctl makes to a file"
    return ManifestctlError(f"{past.history.name} has no earlier revision", hint)
