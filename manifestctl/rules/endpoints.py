"""Describes where a pod listens and what it connects to, so that pods can be checked against each other."""

from typing import NamedTuple

from manifestctl.findings import FieldPath

EVERYWHERE = ("", "0.0.0.0", "::")


class Listener(NamedTuple):
    """`flag` sets the listener. It is empty for a program whose flags we do not know."""

    scheme: str
    host: str
    port: int
    flag: str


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
    """`program` connects to a `target` program at any of `urls`, as `source` says. `field` is in the manifest."""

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


def is_loopback(host: str) -> bool:
    return host.startswith("127.") or host in ("localhost", "::1")


def canonical(host: str) -> str:
    """Spells an IPv6 address in its shortest form, and a name in lower case."""
    if ":" not in host:
        return host.strip().lower()
    from ipaddress import ip_address

    try:
        return str(ip_address(host.strip("[] ")))
    except ValueError:
        return host


def split_address(url: str) -> tuple[str, str, int] | None:
    """Returns the scheme, host and port of a URL. The scheme is empty where none is written."""
    scheme, _, rest = url.strip().rpartition("://")
    address = rest.partition("/")[0].rpartition("@")[2]
    host, colon, port = address.rpartition(":")
    if not colon or address.endswith("]"):
        host, port = address, "80" if scheme == "http" else "443"
    is_port = port.isascii() and port.isdigit() and len(port) < 6
    return (scheme.lower(), canonical(host), int(port)) if is_port and scheme.lower() in ("", "http", "https") else None
