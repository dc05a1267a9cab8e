"""A probe's connection. Everything on it, from the name's lookup to the last byte, shares one deadline."""

import socket
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import ip_address


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def remaining(self) -> float:
        """Returns the seconds that are left, and raises TimeoutError if there are none."""
        seconds = self._end - time.monotonic()
        if seconds <= 0:
            raise TimeoutError("timed out")
        return seconds


class ProbeConnection:
    """A socket's own timeout starts anew with each call, which lets a trickle of bytes go on for ever."""

    def __init__(self, handle: socket.socket, deadline: Deadline) -> None:
        self._handle, self._deadline = handle, deadline

    def send(self, data: bytes) -> None:
        self._handle.settimeout(self._deadline.remaining())
        self._handle.sendall(data)

    def receive(self) -> bytes:
        self._handle.settimeout(self._deadline.remaining())
        return self._handle.recv(1 << 14)


@contextmanager
def connect(host: str, port: int, deadline: Deadline, tls_protocol: str = "") -> Iterator[ProbeConnection]:
    """Connects, with TLS if an ALPN protocol is named. Like the kubelet, it checks no certificate."""
    with _first_to_answer(resolve(host, deadline), port, deadline) as handle:
        if not tls_protocol:
            yield ProbeConnection(handle, deadline)
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_alpn_protocols([tls_protocol])
        handle.settimeout(deadline.remaining())
        with context.wrap_socket(handle, server_hostname=host) as secured:
            yield ProbeConnection(secured, deadline)


def resolve(host: str, deadline: Deadline) -> list[str]:
    """Lists the addresses of a host. The resolver takes no timeout, so a name is looked up in a thread."""
    with suppress(ValueError):
        return [str(ip_address(host))]
    found: list[str] = []

    def look_up() -> None:
        with suppress(OSError, ValueError):
            found.extend([str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)])

    thread = threading.Thread(target=look_up, daemon=True)
    thread.start()
    thread.join(deadline.remaining())
    if not found:
        raise OSError(f"the name {host} has no address")
    return found


def _first_to_answer(addresses: Sequence[str], port: int, deadline: Deadline) -> socket.socket:
    for index, address in enumerate(addresses[:-1]):
        with suppress(OSError):
            return socket.create_connection((address, port), deadline.remaining() / (len(addresses) - index))
    return socket.create_connection((addresses[-1], port), deadline.remaining())
