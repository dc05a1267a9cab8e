"""Reads and compares the addresses at which programs listen and connect."""

from typing import NamedTuple

EVERYWHERE = ("", "0.0.0.0", "::")


class Listener(NamedTuple):
    """`flag` sets the listener. It is empty for a program whose flags we do not know."""

    scheme: str
    host: str
    port: int
    flag: str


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


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(url: str) -> tuple[str, str, int] | None:
    """Returns the scheme, host and port of a URL. The scheme is empty where none is written."""
    scheme, _, rest = url.strip().rpartition("://")
    address = rest.partition("/")[0].rpartition("@")[2]
    host, colon, port = address.rpartition(":")
    if not colon or address.endswith("]"):
        host, port = address, "80" if scheme == "http" else "443"
    is_port = port.isascii() and port.isdigit() and len(port) < 6
    return (scheme.lower(), canonical(host), int(port)) if is_port and scheme.lower() in ("", "http", "https") else None
