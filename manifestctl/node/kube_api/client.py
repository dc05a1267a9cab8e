"""Reads one path from an API server as a kubeconfig's user, with TLS verified and one deadline for all of it."""

import http.client
import json
import queue
import socket
import ssl
import threading
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from manifestctl.errors import ManifestctlError, describe
from manifestctl.findings import Json
from manifestctl.node.kube_api.kubeconfig import Kubeconfig

SECONDS = 4.0
MOST_BYTES = 16 << 20


class ApiUnreachable(ManifestctlError):
    """No HTTP answer came. `cause` is the error of the socket or of TLS."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(_describe(cause))
        self.cause = cause


class ApiAnswer(NamedTuple):
    status: int
    body: bytes

    def json(self) -> Json:
        """Returns the object in the body, or an empty one if there is none."""
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(self.body), dict):
                return value
        return {}


def api_get(
    kubeconfig: Kubeconfig, path: str, seconds: float = SECONDS, via: tuple[str, int] | None = None
) -> ApiAnswer:
    """Raises ApiUnreachable. `via` is a host and port to connect to in place of a load balancer in the kubeconfig."""
    results: queue.SimpleQueue[ApiAnswer | Exception] = queue.SimpleQueue()

    def ask() -> None:
        try:
            results.put(_get(kubeconfig, path, seconds, via or (kubeconfig.host, kubeconfig.port)))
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


def _get(kubeconfig: Kubeconfig, path: str, seconds: float, address: tuple[str, int]) -> ApiAnswer:
    # ValueError would quote a token that cannot be a header.
    if not (kubeconfig.token.isascii() and kubeconfig.token.isprintable()):
        raise ValueError("the kubeconfig's token is malformed")
    headers = {"User-Agent": "manifestctl", "Accept": "application/json, */*"}
    if kubeconfig.token:
        headers["Authorization"] = f"Bearer {kubeconfig.token}"
    with closing(http.client.HTTPConnection(kubeconfig.host, kubeconfig.port)) as connection:
        connection.sock = socket.create_connection(address, seconds)
        if kubeconfig.tls:
            connection.sock = kubeconfig.tls.wrap_socket(connection.sock, server_hostname=kubeconfig.server_name)
        connection.request("GET", urlsplit(kubeconfig.url).path.rstrip("/") + path, headers=headers)
        with connection.getresponse() as response:
            return ApiAnswer(response.status, response.read(MOST_BYTES))


def _describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not accepted: {error.verify_message.rstrip('.')}"
    return describe(error) if isinstance(error, OSError) else str(error)
