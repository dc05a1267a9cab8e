"""Sends one request to an API server as a kubeconfig's user, with TLS verified and one deadline for all of it."""

import base64
import http.client
import json
import os
import queue
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from manifestctl.components.kubeconfig import current_context
from manifestctl.errors import ManifestctlError, describe
from manifestctl.findings import Json
from manifestctl.node.files import read_bytes, read_mapping

SECONDS = 4.0
MOST_BYTES = 16 << 20


class Kubeconfig(NamedTuple):
    """`server_name` is what the server's certificate must name. Credential plugins are never run."""

    url: str
    host: str
    port: int
    server_name: str
    tls: ssl.SSLContext | None
    authority: bytes | None = None
    token: str = ""
    has_credentials: bool = False

    def unverified(self) -> "Kubeconfig":
        """Returns it after it has been made to accept any server."""
        if self.tls:
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        return self

    def anonymous(self) -> "Kubeconfig":
        """Returns a connection to the same server, without credentials."""
        found = connection_to(self.url, self.authority)._replace(server_name=self.server_name)
        return found.unverified() if self.tls and self.tls.verify_mode == ssl.CERT_NONE else found

    def __repr__(self) -> str:
        return f"Kubeconfig({self.url})"


class ApiUnreachable(ManifestctlError):
    """No HTTP answer came. `cause` is the error of the socket or of TLS."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(_describe(cause))
        self.cause = cause


class ApiRequest(NamedTuple):
    path: str
    method: str = "GET"
    body: Json | None = None
    content_type: str = "application/json"
    accept: str = "application/json, */*"


class ApiAnswer(NamedTuple):
    status: int
    body: bytes

    def __str__(self) -> str:
        return f"{self.status} {self.message}".strip()

    @property
    def message(self) -> str:
        """The server's own words on a request that failed."""
        return " ".join(str(self.json().get("message", "")).split())[:300]

    def json(self) -> Json:
        """Returns the object in the body, or an empty one if there is none."""
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self.body), dict):
                return value
        return {}


def api_get(
    kubeconfig: Kubeconfig, path: str, seconds: float = SECONDS, via: tuple[str, int] | None = None
) -> ApiAnswer:
    return api_call(kubeconfig, ApiRequest(path), seconds, via)


def api_call(kubeconfig: Kubeconfig, request: ApiRequest, seconds: float, via: tuple[str, int] | None) -> ApiAnswer:
    """Raises ApiUnreachable. `via` is a host and port to connect to in place of a load balancer in the kubeconfig."""
    results: queue.SimpleQueue[ApiAnswer | Exception] = queue.SimpleQueue()

    def ask() -> None:
        try:
            results.put(_send(kubeconfig, request, seconds, via or (kubeconfig.host, kubeconfig.port)))
        except (OSError, http.client.HTTPException, ValueError) as error:
            results.put(error)

    # A socket's timeout covers neither the name's lookup nor an answer that trickles in.
    threading.Thread(target=ask, daemon=True).start()
    try:
        result = results.get(timeout=seconds)
    except queue.Empty:
        result = TimeoutError("timed out")
    if isinstance(result, Exception):
        raise ApiUnreachable(result)
    return result


def _send(kubeconfig: Kubeconfig, request: ApiRequest, seconds: float, address: tuple[str, int]) -> ApiAnswer:
    # ValueError would quote a token that cannot be a header.
    if not (kubeconfig.token.isascii() and kubeconfig.token.isprintable()):
        raise ValueError("the kubeconfig's token is malformed")
    headers = {"User-Agent": "manifestctl", "Accept": request.accept}
    body = None if request.body is None else json.dumps(request.body)
    if body:
        headers["Content-Type"] = request.content_type
    if kubeconfig.token:
        headers["Authorization"] = f"Bearer {kubeconfig.token}"
    with closing(http.client.HTTPConnection(kubeconfig.host, kubeconfig.port)) as connection:
        connection.sock = socket.create_connection(address, seconds)
        # Otherwise a body waits 40 ms behind its headers.
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if kubeconfig.tls:
            connection.sock = kubeconfig.tls.wrap_socket(connection.sock, server_hostname=kubeconfig.server_name)
        connection.request(request.method, urlsplit(kubeconfig.url).path.rstrip("/") + request.path, body, headers)
        with connection.getresponse() as response:
            return ApiAnswer(response.status, response.read(MOST_BYTES))


def _describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not accepted: {error.verify_message.rstrip('.')}"
    return describe(error) if isinstance(error, OSError) else str(error)


def read_kubeconfig(path: str) -> Kubeconfig | None:
    """Returns None for a file that is absent, unreadable or of no use to a client."""
    config, folder = read_mapping(path) or {}, os.path.dirname(path)
    _, cluster, user = (entry.settings if entry else {} for entry in current_context(config))
    try:
        url = cluster["server"] if "://" in cluster["server"] else f"https://{cluster['server']}"
        key, certificate = (_material(user, name, folder) for name in ("client-key", "client-certificate"))
        found = connection_to(url, _material(cluster, "certificate-authority", folder), key, certificate)
        if found.tls is None:
            return found
        if cluster.get("insecure-skip-tls-verify"):
            found = found.unverified()
        token = str(user.get("token") or _file(user.get("tokenFile"), folder).decode()).strip()
        name = str(cluster.get("tls-server-name") or found.host)
        return found._replace(server_name=name, token=token, has_credentials=found.has_credentials or bool(token))
    except (KeyError, TypeError, AttributeError, ValueError, OSError):
        return None


def connection_to(
    url: str, authority: bytes | None, key: bytes | None = None, certificate: bytes | None = None
) -> Kubeconfig:
    """Trusts `authority`, or else the system's. Raises ValueError or OSError for a URL or PEM that cannot be used."""
    target = urlsplit(url)
    host = target.hostname or ""
    if target.scheme == "http":
        return Kubeconfig(url, host, target.port or 80, host, None)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go's clients ignore the common name, and trust an intermediate authority without its root.
    context.hostname_checks_common_name = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if authority:
        context.load_verify_locations(cadata=authority.decode())
    else:
        context.load_default_certs()
    if certificate and key:
        with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
            context.load_cert_chain(certificate_path, key_path, password="")
    return Kubeconfig(
        url, host, target.port or 443, host, context, authority, has_credentials=bool(certificate and key)
    )


def _file(name: str | None, folder: str) -> bytes:
    return read_bytes(os.path.join(folder, name or "")) or b""


def _material(section: Json, key: str, folder: str) -> bytes:
    if embedded := section.get(f"{key}-data"):
        return base64.b64decode(embedded)
    return _file(section.get(key), folder)


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """ssl takes a key only by path, and through a pipe it never reaches a disk. Not every Python has memfd_create."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    try:
        with open(writer, "wb", buffering=0) as pipe:
            pipe.write(content)
        yield f"/proc/self/fd/{reader}"
    finally:
        os.close(reader)
