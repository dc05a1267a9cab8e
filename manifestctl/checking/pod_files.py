"""Finds the host files that pods read, by their real paths, and those that they read again by themselves."""

import os

from manifestctl.checking.directory import Pending
from manifestctl.checking.file import CheckSettings, read_manifest
from manifestctl.checking.names import contents
from manifestctl.components.programs import component_of
from manifestctl.findings import Json
from manifestctl.pod.command_line import command_lines_of
from manifestctl.pod.containers import containers_of
from manifestctl.rules.config_files.host_files import HostFile, host_files
from manifestctl.rules.host import FileKind, Host


def paths_read_by(pod: Json, host: Host) -> set[str]:
    return {os.path.realpath(file.path) for file in host_files(pod, host) if "\0" not in file.path}


def files_of(content: bytes | None, policy: CheckSettings) -> dict[str, bytes | None]:
    """Returns what each file holds that the manifest's pod reads, or None for one that is absent.

    It leaves out what cannot be read, which away from a node is everything.
    """
    manifest, host = read_manifest(content or b"", policy), policy.host
    files: dict[str, bytes | None] = {}
    for path in sorted(paths_read_by(manifest.pod, host)) if manifest.name and host.is_node else ():
        if (found := host.read(path)) is not None or host.status(path).kind is FileKind.ABSENT:
            files[path] = found
    return files


def is_read_by_a_pod(directory: str, policy: CheckSettings, path: str, pending: Pending) -> bool:
    """Whether the check of the directory, as `pending` leaves it, covers the host file."""
    manifests = {**dict(contents(directory)), **pending}.values()
    return any(path in files_of(content, policy) for content in manifests)


def reloads(pod: Json, path: str, host: Host) -> bool:
    """Whether the pod takes up a new file that is renamed to the host's `path`, wherever it reads that file.

    It is false for a file that the pod does not read.
    """
    real = host.resolve(path)
    uses = [file for file in host_files(pod, host) if host.resolve(file.path) == real]
    return bool(uses) and all(is_reread(pod, file) and not file.is_mounted_alone for file in uses)


def is_reread(pod: Json, file: HostFile) -> bool:
    """Whether the program reads the file again while it runs. One that is mounted alone may still show old content."""
    lines = command_lines_of(containers_of(pod))
    line = next((line for line in lines if line.container.get("name", "") == file.container), None)
    if line is None or not file.flag:
        return False
    component = component_of(pod, line)
    return component.rereads_in_kubeconfig(str(file.field[-1])) if file.named_in else component.rereads(file.flag)
