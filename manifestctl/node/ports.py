"""Finds the process that listens on a port, from the kernel's tables in /proc."""

import sys
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Literal, NamedTuple

from manifestctl.node import proc
from manifestctl.node.cri import Container

PortOwner = Literal["container", "other", "nobody", "unknown"]
WAITING = {"tcp": "0A", "udp": "07"}


class ListeningSocket(NamedTuple):
    address: IPv4Address | IPv6Address
    socket: str

    def holders(self) -> list[int]:
        return [pid for pid in proc.pids() if self.socket in proc.descriptors(pid).values()]

    def describe(self) -> str:
        """Names the process that holds the socket, such as `nginx (pid 812)`."""
        holders = self.holders()
        return f"{proc.read(holders[0], 'comm').strip()} (pid {holders[0]})" if holders else "another process"

    def belongs_to(self, container: Container) -> bool:
        """Tells whether a process in the container's mount namespace holds the socket."""
        if not container.pid:
            return False
        if self.socket in proc.descriptors(container.pid).values():
            return True
        namespace = proc.link(container.pid, "ns/mnt")
        members = (pid for pid in proc.pids() if namespace and proc.link(pid, "ns/mnt") == namespace)
        return any(self.socket in proc.descriptors(pid).values() for pid in members)


def listeners(port: int, host: str = "", protocol: str = "tcp", pid: int | str = "self") -> list[ListeningSocket]:
    """Lists the sockets that listen on `host`:`port` in the network of `pid`. No `host` means any address."""
    found = []
    for table in (protocol, f"{protocol}6"):
        for row in map(str.split, proc.read(pid, f"net/{table}").splitlines()[1:]):
            if row[3] == WAITING[protocol] and row[1].endswith(f":{port:04X}"):
                found.append(ListeningSocket(_address(row[1][:-5]), f"socket:[{row[9]}]"))
    return [listener for listener in found if _overlap(listener.address, host)]


def port_owner(container: Container, port: int, host: str = "") -> PortOwner:
    """Says who would answer a TCP connection. A port that the container shares with another process is "other"."""
    if not container.pid or not proc.link(container.pid, "ns/mnt"):
        return "unknown"
    found = listeners(port, host, pid=container.pid)
    if not found:
        return "nobody"
    # The kernel prefers a socket that is bound to the very address, then one of the address's family.
    exact = [listener for listener in found if str(listener.address) == host]
    same_family = [listener for listener in found if host and (listener.address.version == 6) == (":" in host)]
    chosen = exact or same_family or found
    return "container" if all(listener.belongs_to(container) for listener in chosen) else "other"


def _address(digits: str) -> IPv4Address | IPv6Address:
    words = (int(digits[start : start + 8], 16) for start in range(0, len(digits), 8))
    address = ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
    return getattr(address, "ipv4_mapped", None) or address


def _overlap(bound: IPv4Address | IPv6Address, host: str) -> bool:
    try:
        wanted = ip_address(host)
    except ValueError:
        return host != "localhost" or bound.is_loopback or bound.is_unspecified
    return bound == wanted or wanted.is_unspecified or (bound.is_unspecified and bound.version >= wanted.version)
