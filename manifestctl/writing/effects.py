"""Works out what the kubelet will do about a set of changed files, and puts the files in a safe order."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from manifestctl.checking.directory import check_directory
from manifestctl.checking.file import read_manifest
from manifestctl.checking.hosts import NodeHost, PlannedHost
from manifestctl.checking.names import contents
from manifestctl.checking.pod_files import paths_read_by
from manifestctl.findings import Json
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.discovery.inotify import is_watching
from manifestctl.node.etcd_access import uses_only
from manifestctl.node.logs.journal import has_heard
from manifestctl.pod.command_line import programs_of
from manifestctl.pod.containers import containers_of
from manifestctl.writing.model import Effect, FileChange, Method, Verb, Workspace
from manifestctl.writing.reloads import reloaded_flags
from manifestctl.writing.timing import LONGEST_RESCAN

# The content of each name in the manifest directory. None stands for no file.
Files = Mapping[str, bytes | None]
# A pod starts only after those that it depends on.
FIRST_PROGRAMS = ("etcd", "kube-apiserver")


class PodFile(NamedTuple):
    name: str
    manifest: Manifest


def with_readers(workspace: Workspace, changes: Sequence[FileChange]) -> list[FileChange]:
    """Adds a restart or a reload for each pod that reads a host file which changes."""
    written = [change for change in changes if change.writes and not change.is_manifest]
    by_name = {change.name: change for change in changes}
    if not (written and workspace.site.is_live):
        return list(changes)
    planned = PlannedHost(workspace.policy.host, {change.name: change.after for change in written})
    files = _directory(workspace) | {change.name: change.after for change in changes if change.is_manifest}
    for name, manifest in _running(workspace, files).values():
        paths = paths_read_by(manifest.pod, planned)
        if read := [change for change in written if change.name in paths]:
            change = by_name.get(name, FileChange(name, files[name], files[name]))
            reloads = reloaded_flags(workspace, manifest.pod, read) if change.is_idle else None
            by_name[name] = change._replace(reloads=reloads or (), restarts=reloads is None)
    return list(by_name.values())


def arrange(workspace: Workspace, changes: Sequence[FileChange]) -> tuple[FileChange, ...]:
    """Returns the changes that are not idle, with their effects, in an order in which every state can start.

    A host file is in place before a manifest names it, and stays as it is until no manifest names it any more.
    """
    manifests = [change for change in changes if change.is_manifest and not change.is_idle]
    manifests.sort(key=lambda change: (change.after is None, start_order(accepted_pod(workspace, change.after))))
    files = _directory(workspace) | {change.name: change.before for change in manifests}
    for index, change in enumerate(manifests):
        manifests[index] = _with_effects(workspace, change, files)
        files[change.name] = change.after
    manifests = [change._replace(pauses=_paused_for(workspace, change, manifests)) for change in manifests]
    effects = [effect for change in manifests for effect in change.effects]
    host_files = [change for change in changes if not change.is_manifest and change.writes]
    given_up = _given_up(effects, host_files) if host_files else set()
    # One host file may name another, so those that are new come first, and those that go come last.
    host_files.sort(key=lambda change: (change.before is not None, change.after is None))
    last = [change for change in host_files if change.after is None or change.name in given_up]
    return (*(change for change in host_files if change not in last), *manifests, *last)


def api_server_restart(workspace: Workspace) -> FileChange | None:
    """Returns the change that would restart this node's API server, if it has one."""
    files = _directory(workspace)
    for pod, (name, manifest) in _running(workspace, files).items():
        if "kube-apiserver" in programs_of(manifest.pod):
            effect = Effect(Verb.RESTART, pod, name, manifest.pod, manifest.pod, keeps_uid=True)
            return FileChange(name, files[name], files[name], (effect,), Method.EXCHANGE, restarts=True)
    return None


def _paused_for(workspace: Workspace, change: FileChange, changes: Sequence[FileChange]) -> FileChange | None:
    """An API server that has no other etcd is useless meanwhile. It is only stopped if it should start again."""
    kubelet = workspace.site.owner
    if not (kubelet and change.method is Method.EXCHANGE):
        return None
    members = change.effects[0].old, change.effects[0].new
    if not all("etcd" in programs_of(pod) for pod in members):
        return None
    restart = api_server_restart(workspace)
    if restart is None or any(other.name == restart.name and other.writes for other in changes):
        return None
    if not any(uses_only(restart.effects[0].old, pod) for pod in members) or has_heard(kubelet) is False:
        return None
    # An error on only one side of the change is about etcd, and not the API server's own.
    sides = ({change.name: content} for content in (change.before, change.after))
    return None if all(_has_error(workspace, restart.name, pending) for pending in sides) else restart


def _has_error(workspace: Workspace, name: str, pending: Files) -> bool:
    reports = check_directory(workspace.site.directory, workspace.policy, pending)
    return any(finding.severity == "error" for one in reports if one.name == name for finding in one.findings)


def _directory(workspace: Workspace) -> dict[str, bytes | None]:
    return dict(contents(workspace.site.directory))


def _given_up(effects: Sequence[Effect], host_files: Sequence[FileChange]) -> set[str]:
    """Returns the paths that only the old pods read."""
    planned = PlannedHost(NodeHost(), {change.name: change.after for change in host_files})
    read_before = {path for effect in effects for path in paths_read_by(effect.old, NodeHost())}
    return read_before - {path for effect in effects for path in paths_read_by(effect.new, planned)}


def accepted_pod(workspace: Workspace, content: bytes | None) -> Json:
    """Returns the pod that a manifest defines. It is empty where the kubelet would run none."""
    manifest = read_manifest(content or b"", workspace.policy)
    return manifest.pod if manifest.verdict == "accepted" else {}


def start_order(pod: Json) -> int:
    programs = programs_of(pod)
    return next((index for index, name in enumerate(FIRST_PROGRAMS) if name in programs), len(FIRST_PROGRAMS))


def _running(workspace: Workspace, files: Files) -> dict[str, PodFile]:
    """Returns the file from which each pod runs. Of several that define one pod, the kubelet takes the last."""
    winners = {}
    for name in sorted(files, key=os.fsencode):
        if (content := files[name]) and (manifest := read_manifest(content, workspace.policy)).name:
            winners[manifest.name] = PodFile(name, manifest)
    return {pod: file for pod, file in winners.items() if pod and file.manifest.verdict == "accepted"}


def _with_effects(workspace: Workspace, change: FileChange, files: Files) -> FileChange:
    before, after = _running(workspace, files), _running(workspace, {**files, change.name: change.after})
    change = change._replace(effects=tuple(_effects(change, before, after)))
    if effect := change.starting:
        # Under the same uid the kubelet would only note the new spec, and leave the old container running.
        needs_restart = effect.keeps_uid and change.after is not None
        change = change._replace(restarts=needs_restart and (change.restarts or workspace.site.is_live))
    return change._replace(method=Method.EXCHANGE if _can_exchange(workspace, change) else Method.RENAME)


def _effects(change: FileChange, before: Mapping[str, PodFile], after: Mapping[str, PodFile]) -> Iterator[Effect]:
    for pod in sorted({*before, *after}):
        if pod not in before:
            yield Effect(Verb.START, pod, after[pod].name, {}, after[pod].manifest.pod)
        elif pod not in after:
            yield Effect(Verb.STOP, pod, before[pod].name, before[pod].manifest.pod, {})
        elif change.name in (before[pod].name, after[pod].name):
            old, new = before[pod], after[pod]
            restart = Effect(Verb.RESTART, pod, new.name, old.manifest.pod, new.manifest.pod)
            if _changes_uid(old, new):
                yield restart
            elif change.restarts or old.name != new.name or _is_update(restart.old, restart.new):
                yield restart._replace(keeps_uid=True)
            elif change.reloads:
                yield restart._replace(verb=Verb.RELOAD)


def _changes_uid(old: PodFile, new: PodFile) -> bool:
    """The file's name is part of a uid that the kubelet computes."""
    if old.manifest.fingerprint != new.manifest.fingerprint:
        return True
    return old.name != new.name and not new.manifest.pod["metadata"].get("uid")


def _is_update(old: Json, new: Json) -> bool:
    """Besides a fixed uid, the kubelet's hash misses where the items of a list are split: `a b` or `a`, `b`."""
    return old != new if new["metadata"].get("uid") else _words(old) != _words(new)


def _words(pod: Json) -> list[tuple[object, object]]:
    return [(spec.get("command"), spec.get("args")) for _, spec in containers_of(pod)]


def _can_exchange(workspace: Workspace, change: FileChange) -> bool:
    effect, site, options = change.starting, workspace.site, workspace.options
    if not (effect and effect.verb is Verb.RESTART and len(change.effects) == 1 and effect.file == change.name):
        return False
    if not (options.wait and options.swap == "auto" and site.rescan_seconds <= LONGEST_RESCAN):
        return False
    if read_manifest(change.before or b"", workspace.policy).name != effect.pod:
        return False
    if change.writes and (workspace.store.directory / change.name).is_symlink():
        return False
    # A kubelet whose watch is dead sees no event, and learns of either method only at its rescan.
    return site.owner is not None and site.is_live and is_watching(site.owner) is not False
