"""Works out what the kubelet will do about a set of changed files, and puts the files in a safe order."""

from collections.abc import Iterator, Mapping, Sequence

from manifestctl.checking.directory import check_directory
from manifestctl.checking.file import read_manifest
from manifestctl.checking.hosts import NodeHost, PlannedHost
from manifestctl.checking.pod_files import paths_read_by
from manifestctl.components.programs import start_order
from manifestctl.findings import Json
from manifestctl.kubelet.manifest_set import ManifestSet, PodAction, Transition
from manifestctl.node.discovery.inotify import is_watching
from manifestctl.node.logs.journal import apiserver_source_ready
from manifestctl.writing.model import Effect, FileChange, Method, Workspace
from manifestctl.writing.safeguards import safeguards_of
from manifestctl.writing.timing import LONGEST_RESCAN

# The content of each name in the manifest directory. None stands for no file.
Files = Mapping[str, bytes | None]


def arrange(workspace: Workspace, changes: Sequence[FileChange]) -> tuple[FileChange, ...]:
    """Returns the changes that are not idle, with their effects, in an order in which every state can start.

    A host file is in place before a manifest names it, and stays as it is until no manifest names it any more.
    """
    manifests = [change for change in changes if change.is_manifest and not change.is_idle]
    manifests.sort(key=lambda change: (change.after is None, start_order(accepted_pod(workspace, change.after))))
    host_files = [change for change in changes if not change.is_manifest and change.writes]
    before = workspace.manifests(workspace.files() | {change.name: change.before for change in manifests})
    for index, change in enumerate(manifests):
        after = before.with_files({change.name: change.after})
        manifests[index] = _with_effects(workspace, change._replace(host_files=tuple(host_files)), before, after)
        before = after
    manifests = [change._replace(pauses=_paused_for(workspace, change, manifests)) for change in manifests]
    effects = [effect for change in manifests for effect in change.effects]
    given_up = _given_up(effects, host_files) if host_files else set()
    # One host file may name another, so those that are new come first, and those that go come last.
    host_files.sort(key=lambda change: (change.before is not None, change.after is None))
    last = [change for change in host_files if change.after is None or change.name in given_up]
    return (*(change for change in host_files if change not in last), *manifests, *last)


def _paused_for(workspace: Workspace, change: FileChange, changes: Sequence[FileChange]) -> FileChange | None:
    """Returns the restart of a pod that is useless meanwhile. It is only stopped if it should start again."""
    kubelet = workspace.site.owner
    if not (kubelet and change.method is Method.EXCHANGE):
        return None
    restart = next(filter(None, (safeguard.dependent() for safeguard in safeguards_of(workspace, change))), None)
    if restart is None or any(other.name == restart.name and other.writes for other in changes):
        return None
    if apiserver_source_ready(kubelet) is False:
        return None
    # An error on only one side of the change is about the changed pod, and not the dependent one's own.
    sides = ({change.name: content} for content in (change.before, change.after))
    return None if all(_has_error(workspace, restart.name, pending) for pending in sides) else restart


def _has_error(workspace: Workspace, name: str, pending: Files) -> bool:
    reports = check_directory(workspace.site.directory, workspace.policy, pending)
    return any(finding.severity == "error" for one in reports if one.name == name for finding in one.findings)


def _given_up(effects: Sequence[Effect], host_files: Sequence[FileChange]) -> set[str]:
    """Returns the paths that only the old pods read."""
    planned = PlannedHost(NodeHost(), {change.name: change.after for change in host_files})
    read_before = {path for effect in effects for path in paths_read_by(effect.old, NodeHost())}
    return read_before - {path for effect in effects for path in paths_read_by(effect.new, planned)}


def accepted_pod(workspace: Workspace, content: bytes | None) -> Json:
    """Returns the pod that a manifest defines. It is empty where the kubelet would run none."""
    manifest = read_manifest(content or b"", workspace.policy)
    return manifest.pod if manifest.verdict == "accepted" else {}


def _effects(change: FileChange, before: ManifestSet, after: ManifestSet) -> Iterator[Effect]:
    for pod in sorted({*before.running, *after.running}):
        step = Transition(pod, before.running.get(pod), after.running.get(pod))
        old, new = (side.pod if side else {} for side in (step.old, step.new))
        files = [side.name for side in (step.old, step.new) if side]
        if not (old and new):
            yield Effect(step.action, pod, files[0], old, new)
        elif change.name not in files:
            continue
        elif step.action is PodAction.RESTART or step.is_update or change.restarts:
            yield Effect(PodAction.RESTART, pod, files[1], old, new, step.keeps_uid)
        elif change.reloads:
            yield Effect(PodAction.RELOAD, pod, files[1], old, new)


def _with_effects(workspace: Workspace, change: FileChange, before: ManifestSet, after: ManifestSet) -> FileChange:
    change = change._replace(effects=tuple(_effects(change, before, after)))
    if effect := change.starting:
        # Under the same uid the kubelet would only note the new spec, and leave the old container running.
        needs_restart = effect.keeps_uid and change.after is not None
        change = change._replace(restarts=needs_restart and (change.restarts or workspace.site.is_live))
    return change._replace(method=Method.EXCHANGE if _can_exchange(workspace, change) else Method.RENAME)


def _can_exchange(workspace: Workspace, change: FileChange) -> bool:
    effect, site, options = change.starting, workspace.site, workspace.options
    if not (effect and effect.action is PodAction.RESTART and len(change.effects) == 1 and effect.file == change.name):
        return False
    if not (options.wait and options.swap == "auto" and site.rescan_seconds <= LONGEST_RESCAN):
        return False
    if read_manifest(change.before or b"", workspace.policy).name != effect.pod:
        return False
    if change.writes and (workspace.store.directory / change.name).is_symlink():
        return False
    # A kubelet whose watch is dead sees no event, and learns of either method only at its rescan.
    return site.owner is not None and site.is_live and is_watching(site.owner) is not False
