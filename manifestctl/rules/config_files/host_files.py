"""Finds the host's files that a pod reads: those that its flags name, and those that its configs name in turn.

Logs and data directories are not among them.
"""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from manifestctl.document.document import Document
from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.pod.command_line import Flag
from manifestctl.pod.mounts import Mount, Mounts, clean
from manifestctl.rules import load_balancers
from manifestctl.rules.config_files import admission, kubeconfig
from manifestctl.rules.config_files.config import ConfigReader, ConfigValue
from manifestctl.rules.config_files.file import SECRET_KINDS, ConfigFile
from manifestctl.rules.config_files.kinds import ConfigKind, FileRole, kind_of_flag, role_of_flag, role_of_kind
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.paths import MOST_PATHS, PATH_MAX, follow_links, named_paths
from manifestctl.rules.host import FileKind, Host
from manifestctl.rules.subject import Subject

TRANSPORT = "egressSelections.*.connection.transport"
PATHS: dict[ConfigKind, dict[str, FileRole]] = {
    ConfigKind.AUTHORIZATION: {"authorizers.*.webhook.connectionInfo.kubeConfigFile": FileRole.KUBECONFIG},
    ConfigKind.IMAGE_POLICY: {"imagePolicy.kubeConfigFile": FileRole.KUBECONFIG},
    ConfigKind.WEBHOOK_ADMISSION: {"kubeConfigFile": FileRole.KUBECONFIG},
    ConfigKind.EGRESS: {
        f"{TRANSPORT}.uds.udsName": FileRole.SOCKET,
        f"{TRANSPORT}.tcp.tlsConfig.caBundle": FileRole.CERTIFICATE,
        f"{TRANSPORT}.tcp.tlsConfig.clientCert": FileRole.CERTIFICATE,
        f"{TRANSPORT}.tcp.tlsConfig.clientKey": FileRole.PRIVATE_KEY,
    },
    ConfigKind.SCHEDULER: {
        "clientConnection.kubeconfig": FileRole.KUBECONFIG,
        "extenders.*.tlsConfig.caFile": FileRole.CERTIFICATE,
        "extenders.*.tlsConfig.certFile": FileRole.CERTIFICATE,
        "extenders.*.tlsConfig.keyFile": FileRole.PRIVATE_KEY,
    },
}
SOCKET_URLS = {ConfigKind.ENCRYPTION: "resources.*.providers.*.kms.endpoint", ConfigKind.TRACING: "endpoint"}


CONFIG_ENDINGS = (".cfg", ".conf", ".ini", ".toml", ".yaml", ".yml")
INPUT_ENDINGS = (*CONFIG_ENDINGS, ".crt", ".key", ".pem")
SHARED_FOLDERS = ("/etc/kubernetes", "/etc/kubernetes/manifests", "/etc/kubernetes/pki", "/usr/local", "/var/lib")
NEVER_INPUT = ("/dev/", "/proc/", "/sys/", "/run/", "/var/run/", "/var/log/")
# An absolute path in a word of a command: alone, after = or :, or inside a script.
PATH_IN_WORD = re.compile(r"(?<![\w./-])/[\w.@+/-]+")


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
        inspection = Inspection(subject, line).with_variables()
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
        if all(line.container is not container for line in subject.command_lines):
            files += _below_mounts(pod, container, host)
    return files


def _below_mounts(pod: Json, container: Json, host: Host) -> Iterator[HostFile]:
    """Yields the files in mounted folders that another program's command names, or that we put there for the pod."""
    mounts, metadata = Mounts(pod, container), pod.get("metadata", {})
    if not any(mount.source for mount in mounts.all()):
        return
    found = list(_named_inputs(container, mounts, host))
    for path in host.put_for(f"{metadata.get('namespace') or 'default'}/{metadata.get('name')}"):
        if (inside := mounts.container_path(path, host.resolve)) and host.status(path).kind is FileKind.FILE:
            found.append(inside)
    for path in dict.fromkeys(found):
        if (mount := mounts.covering(path)) and path != mount.target and (source := mount.on_host(path)):
            role, kind = _by_content(host.read(source) or b"")
            yield HostFile(source, path, container.get("name", ""), "", "", role, kind, False, "", mount.field)


def _named_inputs(container: Json, mounts: Mounts, host: Host) -> Iterator[str]:
    """Leaves out what the program may write: where it can, a file has to be named like a config or a certificate."""
    words = [*container.get("command", ()), *container.get("args", ())]
    words += [entry.get("value", "") for entry in container.get("env", ())]
    words += filter(None, [load_balancers.config_path(container)])
    named = dict.fromkeys(mounts.absolute(path) for word in words for path in PATH_IN_WORD.findall(word))
    for path in islice(named, MOST_PATHS):
        mount = mounts.covering(path)
        if not (mount and (source := mount.on_host(path))) or source.startswith(NEVER_INPUT):
            continue
        kind, is_read_only = host.status(source).kind, bool(mount.entry.get("readOnly"))
        if kind is FileKind.DIRECTORY and is_read_only and not is_shared_folder(source):
            names = (name for name in host.names(source) or () if name.endswith(CONFIG_ENDINGS) and name[0] != ".")
            yield from (f"{path}/{name}" for name in islice(names, MOST_PATHS))
        elif (kind is FileKind.FILE and is_read_only) or (
            kind is not FileKind.DIRECTORY and path.endswith(INPUT_ENDINGS)
        ):
            yield path


def is_shared_folder(path: str) -> bool:
    """Whether so many programs keep files in the host's folder that a pod which mounts it may read none of them."""
    return path.count("/") < 2 or path in SHARED_FOLDERS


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
    if (mount.source or "").startswith(NEVER_INPUT):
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


class Reference(NamedTuple):
    """A path as a flag or a config gives it.

    A relative path starts at the config's own directory if `is_beside`, and else at the working directory.
    """

    field: FieldPath
    path: str
    role: FileRole
    kind: ConfigKind | None = None
    is_beside: bool = False
    is_in_use: bool = True

    @property
    def is_path(self) -> bool:
        """False where a key or a token seems to have been pasted in place of a path. It must not be shown."""
        return len(self.path) <= 300 and not re.search(r"[\n\0]|^[^/]*[\w+=-]{40}|^LS0t|^eyJ|=$", self.path)


def references(config: ConfigValue) -> Iterator[Reference]:
    """Yields what the program opens. A config of any shape is safe here, and no schema is needed."""
    for path, role in PATHS.get(config.kind, {}).items():
        kind = ConfigKind.KUBECONFIG if role is FileRole.KUBECONFIG else None
        # Admission webhooks look their user up at each call, and need no cluster.
        is_in_use = config.kind is not ConfigKind.WEBHOOK_ADMISSION
        for field, value in config.select(path):
            if isinstance(value, str) and not (role is FileRole.SOCKET and value.startswith("@")):
                yield Reference(field, value, role, kind, is_in_use=is_in_use)
    for field, value in config.select(SOCKET_URLS[config.kind]) if config.kind in SOCKET_URLS else ():
        # A name with @ in front is an abstract socket, which is no file.
        if socket := re.fullmatch(r"unix:(?://[^/]*|(?!//))(/[^@].*)", str(value)):
            yield Reference(field, socket[1], FileRole.SOCKET)
    if config.kind is ConfigKind.KUBECONFIG:
        for field, path, role in kubeconfig.named_files(config):
            yield Reference(field, path, role, is_beside=True, is_in_use=config.is_in_use)
    if config.kind is ConfigKind.ADMISSION:
        for field, path, kind in admission.plugin_files(config):
            yield Reference(field, path, role_of_kind(kind) if kind else FileRole.OTHER, kind, is_beside=True)


class NamedFile(NamedTuple):
    """A file that a flag or a config names.

    `path` is the container's, after any links. `parent` names it; without one, `flag` itself does. `host_path` is None
    where no hostPath volume covers it, and `file` is set for a config that could be read.
    """

    flag: Flag
    reference: Reference
    path: str
    mount: Mount | None
    host_path: str | None
    parent: "NamedFile | None"
    file: ConfigFile | None


def named_files(inspection: Inspection) -> Iterator[NamedFile]:
    """Yields each file before those that it names. A config names only later kinds, so no loop can form."""
    walk = _Walk(inspection)
    found = (
        file
        for flag, role, written in named_paths(inspection)
        if role == "reads"
        for file in walk.follow(flag, _reference(inspection, flag, written), None)
    )
    return islice(found, MOST_PATHS)


def _reference(inspection: Inspection, flag: Flag, written: str) -> Reference:
    kind = kind_of_flag(inspection.program, flag.name)
    if kind:
        return Reference(flag.value_field, written, role_of_kind(kind), kind)
    is_sni_certificate = flag.name == "tls-sni-cert-key" and (flag.value or "").lstrip().startswith(written)
    return Reference(flag.value_field, written, role_of_flag("cert" if is_sni_certificate else flag.name))


class _Walk:
    def __init__(self, inspection: Inspection) -> None:
        line, version = inspection.line, inspection.table.version
        self.host, self.mounts = inspection.subject.host, Mounts(inspection.subject.pod, line.container)
        minor = version[1] if version else inspection.subject.release.minor
        self.reader = ConfigReader(line.program, minor, line, bool(line.build and not line.build.suffix))
        self.parsed: dict[tuple[object, ...], ConfigFile | None] = {}

    def follow(
        self, flag: Flag, reference: Reference, parent: NamedFile | None, folder: str = ""
    ) -> Iterator[NamedFile]:
        written = posixpath.join(folder, reference.path) if reference.is_beside else reference.path
        written = self.mounts.absolute(written[:PATH_MAX])
        path = clean(follow_links(self.host, written, self.mounts))
        mount = self.mounts.covering(path)
        host_path = mount.on_host(path) if mount else None
        named = NamedFile(flag, reference, path, mount, host_path, parent, self._parse(host_path, reference))
        yield named
        for _, config in named.file.configs() if named.file else ():
            for inner in references(config):
                yield from self.follow(flag, inner, named, posixpath.dirname(written))

    def _parse(self, host_path: str | None, reference: Reference) -> ConfigFile | None:
        if host_path is None or reference.kind is None:
            return None
        key = (host_path, reference.kind, reference.is_in_use)
        if key not in self.parsed:
            content = self.host.read(host_path)
            is_read = content is not None
            self.parsed[key] = ConfigFile(content or b"", reference.kind, self.reader, key[2]) if is_read else None
        return self.parsed[key]
