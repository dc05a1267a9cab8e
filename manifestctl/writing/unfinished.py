"""Finishes a change whose files are in place already, as after a killed guard or a copy by hand.

A pod that does not run with the files that a request asks for is restarted, and so verified like any other change.
"""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from manifestctl.checking.pod_files import paths_read_by
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.health.judge import STEADY_SECONDS, UP, HealthState
from manifestctl.node.kube_api.users import api_users
from manifestctl.node.node import Node
from manifestctl.status.pod_status import PodStatus, with_runtime
from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import GOOD, History, Revision, digest, removed_manifests
from manifestctl.writing.model import Effect, FileChange, Workspace


def with_unfinished(workspace: Workspace, changes: Sequence[FileChange]) -> tuple[list[FileChange], list[str]]:
    """Adds the restarts that the unchanged files among `changes` still need, and returns the reasons too."""
    by_name, reasons = {change.name: change for change in changes}, []
    in_place = {change.name: change.after for change in changes if change.is_idle and change.after is not None}
    if not (in_place and workspace.site.is_live and workspace.options.wait and (node := workspace.node)):
        return list(changes), []
    files = workspace.files()
    for pod, file in workspace.manifests(files).running.items():
        change = by_name.get(file.name, FileChange(file.name, files[file.name], files[file.name]))
        asked = in_place.keys() & {file.name, *paths_read_by(file.pod, workspace.policy.host)}
        if not (asked and change.is_idle):
            continue
        effect = Effect(PodAction.RESTART, pod, file.name, file.pod, file.pod)
        revisions = [_revision_with(workspace, name, in_place[name]) for name in asked]
        with suppress(RuntimeUnavailable):
            if reason := _why_restart(workspace, node, effect, asked, revisions):
                by_name[file.name] = change._replace(restarts=True)
                reasons.append(f"this is on disk already, but {pod} {reason}")
    return list(by_name.values()), reasons


def lingering_pod(workspace: Workspace, change: FileChange) -> str | None:
    """Names the pod of a manifest that is out of the directory already, if it still runs."""
    if change.after is not None or not (change.is_manifest and workspace.options.wait and (node := workspace.node)):
        return None
    last = workspace.manifests({change.name: removed_manifests(workspace.store).get(change.name)})
    with suppress(RuntimeUnavailable):
        for pod in last.running.keys() - workspace.manifests().running.keys():
            if any(instance.is_running for instance in node.instances(pod)):
                return pod
    return None


def _revision_with(workspace: Workspace, name: str, content: bytes | None) -> Revision | None:
    latest = History(workspace.store, name).latest()
    return latest if latest and latest.sha256 == digest(content) else None


def _why_restart(
    workspace: Workspace, node: Node, effect: Effect, asked: Collection[str], revisions: Sequence[Revision | None]
) -> str | None:
    unseen = PodStatus(effect.pod, effect.file, HealthState.UNKNOWN)
    pod = with_runtime(unseen, effect.new, node.instances(effect.pod), node, api_users(node))
    if pod.differences:
        return f"runs with another {', '.join(pod.differences)}"
    if stale := [path for path in pod.stale if os.path.realpath(path) in asked]:
        return f"runs with an older {', '.join(stale)}"
    # A pod that was seen to work with these files is down for another reason.
    if all(revision and revision.outcome in GOOD for revision in revisions):
        return None
    if pod.state not in (*UP, HealthState.UNKNOWN) and not pod.has_lost_lease:
        return f"is {pod.state}: {pod.reason}"
    # A running container proves a file only once it has lasted, and only if it began after the file was written.
    starts = [one.latest.started for one in pod.containers if one.latest]
    is_proven = max(starts, default=0) < node.clock.time() - STEADY_SECONDS and all(
        os.stat(workspace.path_of(name)).st_mtime < min(starts, default=0) for name in asked if name != effect.file
    )
    was_cut_off = any(
        one and not one.is_observed and one.state in (Outcome.UNKNOWN, Outcome.FAILED) for one in revisions
    )
    return "has not been seen to work with it" if was_cut_off and not is_proven else None
