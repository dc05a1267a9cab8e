"""Finds the host files that the pods of a directory read. A host file goes by its real path."""

import os

from manifestctl.checking.directory import Pending
from manifestctl.checking.file import CheckSettings, read_manifest
from manifestctl.checking.names import contents
from manifestctl.findings import Json
from manifestctl.rules.config_files.host_files import host_files
from manifestctl.rules.host import FileKind, Host

PRIVATE_MARKS = (b"PRIVATE KEY-----", b"client-key-data")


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


def holds_private_key(content: bytes | None) -> bool:
    return content is not None and any(mark in content for mark in PRIVATE_MARKS)
