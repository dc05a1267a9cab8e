"""Finds out who listens on a port, from the kernel's tables, and whether anything listens on a Unix socket."""

import errno
import os
import socket
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Literal, NamedTuple

from manifestctl.node import proc
from manifestctl.node.cri import Container

PortOwner = Literal["container", "other", "nobody", "unknown"]
WAITING = {"tcp": "0A", "udp": "07"}
PAUSE_SECONDS = 0.1
DialOutcome = Literal["live", "slow", "dead", "gone", "forbidden"]


class ListeningSocket(NamedTuple):
    address: IPv4Address | IPv6Address
    port: int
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


def listeners(
    port: int | None, host: str = "", protocol: str = "tcp", pid: int | str = "self"
) -> list[ListeningSocket]:
    """Lists the sockets that listen on `host`:`port` in the network of `pid`. No `host` or `port` means any."""
    found = []
    for table in (protocol, f"{protocol}6"):
        for row in proc.table(f"net/{table}", pid)[1:]:
            if row[3] == WAITING[protocol] and port in (None, int(row[1][-4:], 16)):
                found.append(ListeningSocket(_address(row[1][:-5]), int(row[1][-4:], 16), f"socket:[{row[9]}]"))
    return [listener for listener in found if _overlap(listener.address, host)]


def port_owner(container: Container, port: int, host: str = "") -> PortOwner:
    """Says who would answer a TCP connection. A port that the container shares with another process is "other"."""
    if not container.pid or not proc.link(container.pid, "ns/mnt"):
        return "unknown"
    if not (chosen := answering(port, host, container.pid)):
        return "nobody"
    return "container" if all(listener.belongs_to(container) for listener in chosen) else "other"


def answering(port: int, host: str, pid: int | str = "self") -> list[ListeningSocket]:
    """The kernel prefers a socket that is bound to the very address, then one of the address's family."""
    found = listeners(port, host, pid=pid)
    exact = [listener for listener in found if str(listener.address) == host]
    same_family = [listener for listener in found if host and (listener.address.version == 6) == (":" in host)]
    return exact or same_family or found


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


class Dialled(NamedTuple):
    """`slow` refused at first, or has a listener that takes no connection. `seconds` is how long we tried."""

    path: str
    outcome: DialOutcome
    seconds: float


def sockets_below(folder: str) -> Iterator[str]:
    """As the kubelet's plugin watcher finds them: at any depth, but not under a name that starts with a dot."""
    for parent, _, names in os.walk(folder):
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(is_socket, paths)


def is_socket(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False


def dial(paths: Iterable[str], patience: float) -> list[Dialled]:
    """Tries all of them in turns, for at most `patience` seconds together."""
    started = time.monotonic()
    results = {path: Dialled(path, _attempt(path), 0.0) for path in paths}
    waiting = [path for path, result in results.items() if result.outcome in ("dead", "slow")]
    while waiting and time.monotonic() - started < patience:
        time.sleep(PAUSE_SECONDS)
        outcomes = {path: _attempt(path) for path in waiting}
        for path, outcome in outcomes.items():
            results[path] = Dialled(path, "slow" if outcome == "live" else outcome, time.monotonic() - started)
        waiting = [path for path, outcome in outcomes.items() if outcome in ("dead", "slow")]
    return list(results.values())


def _attempt(path: str) -> DialOutcome:
    try:
        # A socket's address holds about 100 bytes, and its path may be longer.
        descriptor = os.open(path, os.O_PATH)
    except OSError as error:
        return "forbidden" if isinstance(error, PermissionError) else "gone"
    try:
        with socket.socket(socket.AF_UNIX) as client:
            client.setblocking(False)
            code = client.connect_ex(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
    outcomes: dict[int, DialOutcome] = {errno.ECONNREFUSED: "dead", errno.EAGAIN: "slow", errno.EACCES: "forbidden"}
    return outcomes.get(code, "live")
