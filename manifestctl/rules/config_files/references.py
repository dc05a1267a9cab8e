"""The files and sockets that a config names, and the plugin configs that it holds."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from manifestctl.findings import FieldPath
from manifestctl.rules.config_files import admission, kubeconfig
from manifestctl.rules.config_files.config import ConfigValue
from manifestctl.rules.config_files.kinds import ConfigKind, FileRole, role_of_kind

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


class Reference(NamedTuple):
    """A relative path starts at the config's own directory if `is_beside`, and else at the working directory."""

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
