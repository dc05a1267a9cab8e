"""Describes where a pod listens and what it connects to, so that pods can be checked against each other."""

from typing import NamedTuple

from manifestctl.components.addresses import Listener
from manifestctl.findings import FieldPath


class PemFile(NamedTuple):
    """Certificates or a key in the host's file `path`, or at `field` in it if that is a kubeconfig."""

    path: str
    content: bytes
    field: FieldPath = ()

    def __str__(self) -> str:
        return f"{self.field[-1]} in {self.path}" if self.field else self.path

    def __repr__(self) -> str:
        return f"PemFile({self})"


class ServerEndpoint(NamedTuple):
    """A server in the node's network. `names` are the hosts that it advertises, and `field` is its container's.

    `certificate` is what all its clients are shown, and `client_ca` is what it checks theirs against. It has no
    `listeners` where they cannot be known.
    """

    program: str
    field: FieldPath
    listeners: tuple[Listener, ...]
    names: tuple[str, ...] = ()
    certificate: PemFile | None = None
    client_ca: PemFile | None = None
    needs_client_certificate: bool = False
    shares_ports: bool = False


class ClientEndpoint(NamedTuple):
    """A connection that a pod makes.

    `program` connects to a `target` program at any of `urls`, as `source` says. `field` is in the manifest.
    """

    program: str
    target: str
    urls: tuple[str, ...]
    source: str
    field: FieldPath
    ca: PemFile | None = None
    certificate: PemFile | None = None
    server_name: str = ""
    has_certificate: bool = True


Endpoint = ServerEndpoint | ClientEndpoint
