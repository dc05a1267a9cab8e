"""Reads the server and the credentials of a kubeconfig's current context."""

import base64
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

from manifestctl.findings import Json
from manifestctl.node.discovery.settings import read_bytes, read_mapping


class Kubeconfig(NamedTuple):
    """`server_name` is what the server's certificate must name. Credential plugins are never run."""

    url: str
    host: str
    port: int
    server_name: str
    tls: ssl.SSLContext | None
    token: str = ""
    has_credentials: bool = False

    def __repr__(self) -> str:
        return f"Kubeconfig({self.url})"


def read_kubeconfig(path: str) -> Kubeconfig | None:
    """Returns None for a file that is absent, unreadable or of no use to a client."""
    config, folder = read_mapping(path) or {}, os.path.dirname(path)
    try:
        chosen = _named(config, "context", config.get("current-context"))
        cluster, user = _named(config, "cluster", chosen.get("cluster")), _named(config, "user", chosen.get("user"))
        url = cluster["server"] if "://" in cluster["server"] else f"https://{cluster['server']}"
        target = urlsplit(url)
        host = target.hostname or ""
        if target.scheme == "http":
            return Kubeconfig(url, host, target.port or 80, host, None)
        tls = _trust(cluster, folder)
        token = str(user.get("token") or _file(user.get("tokenFile"), folder).decode()).strip()
        has_credentials = _load_identity(tls, user, folder) or bool(token)
        name = str(cluster.get("tls-server-name") or host)
        return Kubeconfig(url, host, target.port or 443, name, tls, token, has_credentials)
    except (KeyError, TypeError, AttributeError, ValueError, OSError):
        return None


def _named(config: Json, kind: str, name: object) -> Json:
    return next((item[kind] or {} for item in config.get(f"{kind}s") or () if item["name"] == name), {})


def _file(name: str | None, folder: str) -> bytes:
    return read_bytes(os.path.join(folder, name or "")) or b""


def _material(section: Json, key: str, folder: str) -> bytes:
    if embedded := section.get(f"{key}-data"):
        return base64.b64decode(embedded)
    return _file(section.get(key), folder)


def _trust(cluster: Json, folder: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go's clients ignore the common name, and trust an intermediate authority without its root.
    context.hostname_checks_common_name = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if cluster.get("insecure-skip-tls-verify"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority := _material(cluster, "certificate-authority", folder):
        context.load_verify_locations(cadata=authority.decode())
    else:
        context.load_default_certs()
    return context


def _load_identity(context: ssl.SSLContext, user: Json, folder: str) -> bool:
    certificate, key = (_material(user, name, folder) for name in ("client-certificate", "client-key"))
    if not (certificate and key):
        return False
    with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
        context.load_cert_chain(certificate_path, key_path, password="")
    return True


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
