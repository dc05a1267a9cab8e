"""Decides which host files go back along with a revision.

A rollback neither overwrites what somebody else has edited since, nor brings back a credential, unless that is the very
thing that it was asked to undo.
"""

import re
import shlex
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from manifestctl.checking.file import check_content
from manifestctl.errors import ManifestctlError
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.rules.config_files.host_files import host_files
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import History, Revision, Timeline, digest
from manifestctl.writing.effects import accepted_pod
from manifestctl.writing.model import Effect, FileChange, Workspace
from manifestctl.writing.observer import PodObserver

CREDENTIAL_MARKS = (b"-----BEGIN ", b"certificate-authority-data")
# The flags and the file names that speak of who may get in.
CREDENTIAL_NAME = re.compile(r"(?i)token|passw|secret|credential|auth|kubeconfig|encryption|\bkeys?\b")


class DifferingFiles(NamedTuple):
    """`contents` has None for a file to delete. `uncopied` are the paths that differ too, but cannot go back."""

    contents: dict[str, bytes | None]
    uncopied: list[str]


def differing_files(timeline: Timeline, target: Revision, with_later_writes: bool) -> DifferingFiles:
    """Returns the files that the pod read at `target`, and those that later changes wrote, where they differ now."""
    store, wanted = timeline.history.store, dict[str, str | None]()
    for later in reversed(timeline.revisions) if with_later_writes else ():
        if later.number > target.number and not _was_undone(later):
            wanted |= later.replaced
    wanted |= {path: sha256 for path, sha256 in target.files.items() if sha256}
    contents, uncopied = dict[str, bytes | None](), []
    for path, sha256 in sorted(wanted.items()):
        with suppress(ManifestctlError):
            if digest(ManagedFile(store, path).read()) == sha256:
                continue
        content = History(store, path).content_with(sha256) if sha256 else None
        if sha256 and content is None:
            uncopied.append(path)
        else:
            contents[path] = content
    # A renewal leaves us no copy of the old key, and the old certificate must not go back without it.
    orphans = [path for path, content in contents.items() if uncopied and _has_credential_mark(content)]
    return DifferingFiles(
        {path: contents[path] for path in contents if path not in orphans}, sorted(uncopied + orphans)
    )


def files_to_restore(
    workspace: Workspace, timeline: Timeline, target: Revision, is_chosen: bool
) -> tuple[dict[str, bytes | None], list[str]]:
    """Returns the files that go back, and a notice about each that stays. `is_chosen` is set for --to.

    Raises where only a guess could tell whether the user means somebody's edit to a file, or our last change.
    """
    contents, uncopied = differing_files(timeline, target, with_later_writes=True)
    edited = [path for path in contents if _is_edited_outside(timeline, path)]
    credentials = credential_files(workspace, timeline, target, contents)
    staying: dict[str, str] = {}
    if target.sha256 != digest(timeline.content) or len(edited) < len(contents):
        for path in contents:
            if path in edited and (path in credentials or not _is_worthless(workspace, timeline, target, path)):
                staying[path] = "somebody has changed it since"
            elif path in credentials and not _is_part_of_change(timeline, target, path):
                staying[path] = "going back could let a retired credential in again"
    elif edited and not is_chosen and (credentials or not _is_only_suspect(workspace, timeline, target)):
        raise _ambiguity(timeline, target, edited)
    notices = [
        f"{path} stays, as {why}; manifestctl rollback {shlex.quote(path)} undoes that" for path, why in staying.items()
    ]
    if uncopied:
        notices.append(f"these have changed since, and stay, as there is no copy of them all: {', '.join(uncopied)}")
    return {path: content for path, content in contents.items() if path not in staying}, notices


def _has_credential_mark(content: bytes | None) -> bool:
    return any(mark in (content or b"") for mark in CREDENTIAL_MARKS)


def credential_files(
    workspace: Workspace, timeline: Timeline, target: Revision, contents: dict[str, bytes | None]
) -> set[str]:
    host, pod = workspace.policy.host, accepted_pod(workspace, timeline.history.content(target))
    flags = {host.resolve(file.path): file.flag for file in host_files(pod, host)}
    return {
        path
        for path, content in contents.items()
        if content is not None
        and (
            _has_credential_mark(content) or CREDENTIAL_NAME.search(f"{flags.get(path, '')} {path.rpartition('/')[2]}")
        )
    }


def _present_digest(timeline: Timeline, path: str) -> str | None:
    with suppress(ManifestctlError):
        return digest(ManagedFile(timeline.history.store, path).read())
    return None


def _is_edited_outside(timeline: Timeline, path: str) -> bool:
    """Tells whether the file's content came from another program. Our restoring it later does not make it ours."""
    present, revisions = _present_digest(timeline, path), History(timeline.history.store, path).revisions()
    origins = [one for one in revisions if one.sha256 == present and one.action is not Action.AUTO_ROLLBACK]
    return not origins or origins[-1].is_observed or revisions[-1].sha256 != present


def _is_worthless(workspace: Workspace, timeline: Timeline, target: Revision, path: str) -> bool:
    """Tells whether the file is gone, or the target's own manifest cannot start or has failed with what it holds."""
    policy, history = workspace.policy, timeline.history
    findings = check_content(history.name, history.content(target) or b"", policy).findings
    if any(one.prevents_start and one.path and policy.host.resolve(one.path) == path for one in findings):
        return True
    present = _present_digest(timeline, path)
    trials = (one for one in timeline.revisions if one.sha256 == target.sha256 and one.files.get(path) == present)
    return present is None or any(one.outcome is Outcome.FAILED for one in trials)


def _is_part_of_change(timeline: Timeline, target: Revision, path: str) -> bool:
    """Tells whether each write of the file came with a change of the manifest, or was the one change since."""
    steps = [
        (old, new)
        for old, new in pairwise(one for one in timeline.revisions if one.number >= target.number)
        if (new.replaced or old.sha256 != new.sha256) and not _was_undone(new)
    ]
    is_alone = len(steps) == 1 and steps[0][1].sha256 == digest(timeline.content)
    return is_alone or all(old.sha256 != new.sha256 for old, new in steps if path in new.replaced)


def _was_undone(revision: Revision) -> bool:
    return revision.outcome is Outcome.ROLLED_BACK or revision.action is Action.AUTO_ROLLBACK


def _is_only_suspect(workspace: Workspace, timeline: Timeline, target: Revision) -> bool:
    """Tells whether an edit is all that can be meant: the pod has gone down with it, or there is no other change."""
    if all(one.sha256 == target.sha256 and not one.replaced for one in timeline.revisions):
        return True
    name, node = timeline.history.name, workspace.node
    for pod, file in workspace.manifests({name: timeline.content}).running.items():
        change = FileChange(name, None, None, (Effect(PodAction.RESTART, pod, name, file.pod, file.pod),))
        with suppress(RuntimeUnavailable):
            return node is not None and PodObserver(node, change).old_trouble() is not None
    return False


def _ambiguity(timeline: Timeline, target: Revision, edited: list[str]) -> ManifestctlError:
    name = timeline.history.name
    message = f"the last change to this pod is an edit of {', '.join(edited)} by another program; nothing was changed"
    hint = f"to undo that edit: manifestctl rollback {shlex.quote(edited[0])}"
    if earlier := [
        one.number for one in timeline.revisions if one.number < target.number and one.sha256 != target.sha256
    ]:
        hint += (
            f"; to keep it, and undo the last change of the manifest: manifestctl rollback {name} --to {earlier[-1]}"
        )
    return ManifestctlError(message, hint)
