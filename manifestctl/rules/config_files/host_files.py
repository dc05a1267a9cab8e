"""Lists the host's files that a pod reads. Logs, data directories and sockets are not among them."""

from collections.abc import Iterator
from typing import NamedTuple

from manifestctl.document.document import Document
from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.pod.mounts import Mount, Mounts
from manifestctl.rules.config_files.file import SECRET_KINDS
from manifestctl.rules.config_files.kinds import ConfigKind, FileRole
from manifestctl.rules.config_files.walk import named_files
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.paths import named_paths
from manifestctl.rules.host import FileKind, Host
from manifestctl.rules.subject import Subject


class HostFile(NamedTuple):
    """A file that a container reads, whether or not it exists. `path` is the host's.

    `flag` has no dashes. It names the file, or leads to the config at the host path `named_in` that does, and
    `field` is in that config or else in the manifest. A file that is only mounted has no flag and no program.
    A file that `is_mounted_alone` keeps its old content in the container after an atomic replace.
    """

    path: str
    container_path: str
    container: str
    program: str
    flag: str
    role: FileRole
    kind: ConfigKind | None
    is_mounted_alone: bool
    named_in: str = ""
    field: FieldPath = ()

    @property
    def may_hold_secrets(self) -> bool:
        return self.kind in SECRET_KINDS or self.role in (FileRole.PRIVATE_KEY, FileRole.OTHER)


def host_files(pod: Json, host: Host) -> list[HostFile]:
    """Returns a file once for each flag or field that names it. Configs are read through `host` to find more."""
    if not pod:
        return []
    # Listing places no findings, so it needs no text.
    subject = Subject(pod, Document(b""), NEWEST_RECORDED, host)
    files: list[HostFile] = []
    outputs = set()
    for line in subject.command_lines:
        inspection = Inspection(subject, line)
        files += _named(inspection)
        outputs |= {path for _, role, path in named_paths(inspection) if role != "reads"}
    named = {(file.container, file.path) for file in files}
    for _, container in subject.containers:
        name = container.get("name", "")
        for mount in Mounts(pod, container).all():
            path = mount.source
            if path and (name, path) not in named and mount.target not in outputs and _is_input(mount, host):
                role, kind = _by_content(host.read(path) or b"")
                files.append(HostFile(path, mount.target, name, "", "", role, kind, True, "", mount.field))
    return files


def _named(inspection: Inspection) -> Iterator[HostFile]:
    container = inspection.line.container.get("name", "")
    for flag, reference, path, mount, host_path, parent, _ in named_files(inspection):
        if mount and host_path and reference.role is not FileRole.SOCKET and reference.is_path:
            yield HostFile(
                host_path,
                path,
                container,
                inspection.program,
                flag.name,
                reference.role,
                reference.kind,
                path == mount.target,
                (parent and parent.host_path) or "",
                reference.field,
            )


def _is_input(mount: Mount, host: Host) -> bool:
    """A file that the kubelet may create is a log or a lock, unless it is mounted read-only."""
    if (mount.source or "").startswith(("/dev/", "/proc/", "/sys/", "/run/", "/var/run/", "/var/log/")):
        return False
    if mount.source_type == "FileOrCreate":
        return bool(mount.entry.get("readOnly"))
    return mount.source_type == "File" or host.status(mount.source or "").kind is FileKind.FILE


def _by_content(content: bytes) -> tuple[FileRole, ConfigKind | None]:
    if b"PRIVATE KEY-----" in content:
        return FileRole.PRIVATE_KEY, None
    if content.lstrip().startswith(b"-----BEGIN CERTIFICATE-----"):
        return FileRole.CERTIFICATE, None
    if b"current-context" in content and b"clusters" in content:
        return FileRole.KUBECONFIG, ConfigKind.KUBECONFIG
    return FileRole.OTHER, None
