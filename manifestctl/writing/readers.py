"""Finds the pods that a change to host files concerns, and gives a new file to the user who must read it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from manifestctl.checking.hosts import PlannedHost
from manifestctl.findings import Json
from manifestctl.kubelet.manifest_set import PodAction, PodFile
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.node import Node
from manifestctl.pod.command_line import read_command_line
from manifestctl.pod.containers import containers_of
from manifestctl.pod.mounts import Mounts
from manifestctl.rules.config_files.host_files import host_files, is_shared_folder
from manifestctl.rules.host import Host
from manifestctl.store.managed_file import readable_by
from manifestctl.writing.model import Effect, FileChange, Workspace
from manifestctl.writing.rehearsal.images import running_containers, unpacked_image
from manifestctl.writing.rehearsal.model import CannotRehearse
from manifestctl.writing.safeguards import safeguards_of

# The containers that read a file, by their pod.
Readers = dict[str, list[Json]]


def with_readers(workspace: Workspace, changes: Sequence[FileChange]) -> list[FileChange]:
    """Adds a restart or a reload for each pod that reads a host file which changes."""
    written = [change for change in changes if change.writes and not change.is_manifest]
    if not (written and (node := workspace.node)):
        return list(changes)
    by_name = {change.name: change for change in changes}
    planned = PlannedHost(workspace.policy.host, {change.name: change.after for change in written})
    files = workspace.files() | {change.name: change.after for change in changes if change.is_manifest}
    running = workspace.manifests(files).running
    # What comes with a manifest is meant for that pod.
    requested = {pod: file for pod, file in running.items() if file.name in by_name}
    read: dict[str, list[FileChange]] = {}
    for change in written:
        readers = _named_by(running, change.name, planned if change.after is not None else workspace.policy.host)
        if not readers and change.after is not None:
            readers = _mounted_by(requested or running, change.name, is_meant=bool(requested))
            change = change._replace(put_for=tuple(readers))
        if change.before is None and change.metadata is None:
            users = (_user_id(running[pod].pod, one, node) for pod, containers in readers.items() for one in containers)
            change = change._replace(metadata=readable_by(workspace.store.directory / change.name, filter(None, users)))
        by_name[change.name] = change
        for pod in readers:
            read.setdefault(pod, []).append(change)
    for pod, its_files in read.items():
        file = running[pod]
        change = by_name.get(file.name, FileChange(file.name, files[file.name], files[file.name]))
        reload = Effect(PodAction.RELOAD, pod, file.name, file.pod, file.pod)
        reloads = _reloaded_flags(workspace, change._replace(effects=(reload,), host_files=tuple(its_files)))
        by_name[file.name] = change._replace(reloads=reloads or (), restarts=reloads is None)
    return list(by_name.values())


def _named_by(running: Mapping[str, PodFile], path: str, host: Host) -> Readers:
    readers = {}
    for pod, file in running.items():
        names = {one.container for one in host_files(file.pod, host) if host.resolve(one.path) == path}
        if names:
            readers[pod] = [spec for _, spec in containers_of(file.pod) if spec["name"] in names]
    return readers


def _mounted_by(running: Mapping[str, PodFile], path: str, is_meant: bool) -> Readers:
    """Finds who sees a file that nothing names. Unless it `is_meant` for these pods, a shared folder does not count."""
    found = {pod: list(_containers_with(file.pod, path, is_meant)) for pod, file in running.items()}
    return {pod: containers for pod, containers in found.items() if containers}


def _containers_with(pod: Json, path: str, is_meant: bool) -> Iterator[Json]:
    """Leaves out the control plane's programs, which read only what they name."""
    for field, container in containers_of(pod):
        mounts = Mounts(pod, container)
        inside = None if read_command_line(field, container) else mounts.container_path(path, os.path.realpath)
        if inside and (mount := mounts.covering(inside)) and (is_meant or not is_shared_folder(mount.source or "")):
            yield container


def _user_id(pod: Json, container: Json, node: Node) -> int | None:
    """Returns None where the image decides, and the runtime cannot show it."""
    security = pod["spec"].get("securityContext", {}) | container.get("securityContext", {})
    if "runAsUser" in security:
        return int(security["runAsUser"])
    with suppress(CannotRehearse, RuntimeUnavailable):
        image = unpacked_image(container["image"], node.kubelet, running_containers(node.kubelet))
        return int(image.user(security)["uid"])
    return None


def _reloaded_flags(workspace: Workspace, change: FileChange) -> tuple[str, ...] | None:
    """Returns None where the pod has to restart."""
    safeguards = safeguards_of(workspace, change) if change.is_idle else []
    return safeguards[0].reloaded_flags() if len(safeguards) == 1 else None
