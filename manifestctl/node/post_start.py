"""Follows a container's postStart hook. The runtime calls the container running while the kubelet still waits."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from manifestctl.findings import Json
from manifestctl.node import processes
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.runtime import Container

# The kubelet runs the hook right after the start. A command that began later is a probe's or a user's.
LATEST_START_SECONDS = 15
NETLINK_SOCK_DIAG = 4
# Linux's sock_diag: a request to dump established TCP sockets with their tcp_info, and the parts of each answer.
REQUEST = struct.Struct("=IHHIIBBBxI48x")
SOCK_DIAG_BY_FAMILY, DUMP, ESTABLISHED, TCP_INFO = 20, 0x301, 1, 2
REMOTE_PORT_AT, INODE_AT, ATTRIBUTES_AT = 22, 84, 88
TRAFFIC = struct.Struct("=48xI4xI72xQ")


def post_start_hook(spec: Json) -> Json:
    return dict(spec.get("lifecycle", {}).get("postStart", {}))


def is_hook_running(spec: Json, container: Container, kubelet: Kubelet, now: float) -> bool:
    hook = post_start_hook(spec)
    if "sleep" in hook:
        return bool(now < container.started + hook["sleep"].get("seconds", 0))
    if "exec" in hook:
        return any(started < container.started + LATEST_START_SECONDS for started in _exec_starts(container))
    if "httpGet" in hook:
        named = {port.get("name"): port.get("containerPort") for port in spec.get("ports", ())}
        port = hook["httpGet"].get("port")
        waiting = {f"socket:[{inode}]" for inode in _unanswered_sockets(str(named.get(port, port)))}
        return not waiting.isdisjoint(processes.descriptors(kubelet.pid).values())
    return False


def _exec_starts(container: Container) -> Iterator[float]:
    """Yields when each command that the runtime has put into the container began.

    Such a process leads a session and has its parent outside, unlike what a finished hook left in the background.
    """
    namespace = processes.link(container.pid, "ns/mnt") if container.pid else ""
    for pid in processes.pids() if namespace else ():
        if pid == container.pid or processes.link(pid, "ns/mnt") != namespace:
            continue
        fields = processes.read(pid, "stat").rpartition(") ")[2].split()
        if fields and int(fields[3]) == pid and processes.link(fields[1], "ns/mnt") != namespace:
            yield processes.HostProcess(pid, "", "", (), int(fields[19])).started


def _unanswered_sockets(port: str) -> Iterator[int]:
    """Yields the inodes of connections to `port` on which we spoke last. The kubelet keeps answered ones open too."""
    for message in _tcp_sockets():
        if str(int.from_bytes(message[REMOTE_PORT_AT : REMOTE_PORT_AT + 2], "big")) != port:
            continue
        offset = ATTRIBUTES_AT
        while offset < len(message):
            length, kind = struct.unpack_from("=HH", message, offset)
            if kind == TCP_INFO and length >= TRAFFIC.size:
                since_sent, since_received, bytes_received = TRAFFIC.unpack_from(message, offset)
                if not bytes_received or since_received > since_sent:
                    yield struct.unpack_from("=I", message, INODE_AT)[0]
            offset += (length + 3) & ~3


def _tcp_sockets() -> Iterator[bytes]:
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as channel:
            wanted = family, socket.IPPROTO_TCP, 1 << (TCP_INFO - 1), 1 << ESTABLISHED
            channel.send(REQUEST.pack(REQUEST.size, SOCK_DIAG_BY_FAMILY, DUMP, 0, os.getpid(), *wanted))
            data = b""
            while data := data or channel.recv(1 << 16):
                length, kind = struct.unpack_from("=IH", data)
                if kind != SOCK_DIAG_BY_FAMILY:
                    break
                yield data[:length]
                data = data[(length + 3) & ~3 :]
