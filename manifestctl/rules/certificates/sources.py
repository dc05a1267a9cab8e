"""Collects the certificates and keys that a container reads, from its flags and its kubeconfigs. It parses none."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from manifestctl.components.component import mapping_in
from manifestctl.components.kubeconfig import Entry, current_context
from manifestctl.findings import FieldPath
from manifestctl.rules.config_files.file import MAX_CONFIG_BYTES
from manifestctl.rules.config_files.host_files import HostFile
from manifestctl.rules.config_files.kinds import FileRole
from manifestctl.rules.endpoints import PemFile
from manifestctl.rules.host import Host

# The end of a certificate's flag or field, and what stands in its place for the key.
KEY_NAMES = {
    "tls-cert-file": "tls-private-key-file",
    "cert-file": "key-file",
    "certfile": "keyfile",
    "client-certificate": "client-key",
    "tls-sni-cert-key": "tls-sni-cert-key",
    "discovery-cert": "discovery-key",
    "clientCert": "clientKey",
    "certFile": "keyFile",
}


class Connection(NamedTuple):
    """The current context of a kubeconfig. `ca` is None where the server is not verified, or by the system's CAs."""

    server: str
    server_name: str
    ca: PemFile | None
    certificate: PemFile | None
    key: PemFile | None


class CertificateUse(NamedTuple):
    """A certificate as one flag or field uses it.

    `file` leads to the certificate. It is a bundle of CAs unless it `is_identity`, which has a `key`.
    """

    file: HostFile
    certificate: PemFile
    is_identity: bool = False
    key: PemFile | None = None
    key_flag: str = ""


def certificate_uses(files: Sequence[HostFile], host: Host) -> Iterator[CertificateUse]:
    """Yields each certificate file that can be read. `files` are those of one pod."""
    kubeconfigs = {file.path for file in files if file.role is FileRole.KUBECONFIG}
    for index, file in enumerate(files):
        if file.role is FileRole.KUBECONFIG and (connection := read_connection(file.path, files, host)):
            if connection.ca:
                yield CertificateUse(file, connection.ca)
            if connection.certificate:
                yield CertificateUse(file, connection.certificate, True, connection.key)
        elif file.role is FileRole.CERTIFICATE and file.named_in not in kubeconfigs and (pem := read_pem(file, host)):
            key = _key_of(file, files[index:] if file.flag == "tls-sni-cert-key" else files)
            if key is None:
                yield CertificateUse(file, pem)
            else:
                yield CertificateUse(file, pem, True, read_pem(key, host), "" if key.named_in else key.flag)


def _key_of(certificate: HostFile, files: Sequence[HostFile]) -> HostFile | None:
    """Finds the key in the same container, or in the same block of a config."""

    def address(file: HostFile) -> tuple[object, str]:
        if file.named_in:
            return (file.container, file.named_in, file.field[:-1]), str(file.field[-1])
        return file.container, file.flag

    scope, name = address(certificate)
    names = (name.removesuffix(end) + other for end, other in KEY_NAMES.items() if name.endswith(end))
    wanted = scope, next(names, None)
    return next((file for file in files if file.role is FileRole.PRIVATE_KEY and address(file) == wanted), None)


def read_pem(file: HostFile, host: Host) -> PemFile | None:
    content = host.read(file.path)
    return None if content is None else PemFile(file.path, content)


def flag_pem(files: Sequence[HostFile], flag: str, host: Host) -> PemFile | None:
    file = next((file for file in files if file.flag == flag and not file.named_in), None)
    return file and read_pem(file, host)


def read_connection(path: str, files: Sequence[HostFile], host: Host) -> Connection | None:
    """Reads a kubeconfig. The files that it names are looked up in `files`, since their paths are a container's."""
    content = host.read(path)
    config = mapping_in(content) if content and len(content) <= MAX_CONFIG_BYTES else None
    _, cluster, user = (entry or Entry((), {}) for entry in current_context(config or {}))
    server = cluster.settings.get("server")
    if not isinstance(server, str) or server.startswith("http://"):
        return None

    def pem(entry: Entry, key: str) -> PemFile | None:
        if data := entry.settings.get(f"{key}-data"):
            return _embedded(path, data, (*entry.field, f"{key}-data"))
        file = next((file for file in files if (file.named_in, file.field) == (path, (*entry.field, key))), None)
        return file and read_pem(file, host)

    ca = None if cluster.settings.get("insecure-skip-tls-verify") else pem(cluster, "certificate-authority")
    name = str(cluster.settings.get("tls-server-name") or "")
    return Connection(server, name, ca, pem(user, "client-certificate"), pem(user, "client-key"))


def _embedded(path: str, data: Any, field: FieldPath) -> PemFile | None:
    """What is not PEM in base64 has a finding among those of the kubeconfig's shape."""
    try:
        content = base64.b64decode(data)
    except (ValueError, TypeError):
        return None
    return PemFile(path, content, field) if b"\n-----END " in content else None
