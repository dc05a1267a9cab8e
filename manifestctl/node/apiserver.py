"""Asks the server that the kubelet's kubeconfig names for its version, and for nothing else."""

import base64
import http.client
import json
import os
import ssl
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from manifestctl.errors import describe
from manifestctl.findings import Json
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.settings import read_bytes, read_mapping

SECONDS = 4


class Server(NamedTuple):
    """`trouble` says why it gave no answer. One that answers may still keep its `version` from us."""

    url: str
    version: str = ""
    trouble: str = ""


def server_version(kubelet: Kubelet) -> Server | None:
    """None where the kubelet has no kubeconfig, or we cannot use it."""
    config = read_mapping(kubelet.kubeconfig) or {}
    try:
        chosen = _named(config, "context", config.get("current-context"))
        cluster, user = _named(config, "cluster", chosen.get("cluster")), _named(config, "user", chosen.get("user"))
        url, trust = str(cluster["server"]), _trust(cluster, user, os.path.dirname(kubelet.kubeconfig))
    except (KeyError, TypeError, AttributeError, ValueError, OSError):
        return None
    try:
        return Server(url, _ask(url, trust))
    except OSError as error:
        return Server(url, trouble=getattr(error, "verify_message", "") or describe(error))
    except (http.client.HTTPException, ValueError) as error:
        return Server(url, trouble=str(error))


def _named(config: Json, kind: str, name: object) -> Json:
    return next((item[kind] or {} for item in config.get(f"{kind}s") or () if item["name"] == name), {})


def _material(section: Json, key: str, folder: str) -> bytes:
    if embedded := section.get(f"{key}-data"):
        return base64.b64decode(embedded)
    return read_bytes(os.path.join(folder, section.get(key) or "")) or b""


def _trust(cluster: Json, user: Json, folder: str) -> ssl.SSLContext:
    """The client certificate is for servers without anonymous access. Tokens and credential plugins are not used."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = not (cluster.get("tls-server-name") or cluster.get("insecure-skip-tls-verify"))
    if cluster.get("insecure-skip-tls-verify"):
        context.verify_mode = ssl.CERT_NONE
    elif authority := _material(cluster, "certificate-authority", folder):
        context.load_verify_locations(cadata=authority.decode())
    else:
        context.load_default_certs()
    identity = [_material(user, key, folder) for key in ("client-certificate", "client-key")]
    if all(identity):
        # ssl takes a key only by path, and this way it never reaches a disk.
        with open(os.memfd_create("identity"), "wb", buffering=0) as file:
            file.write(b"\n".join(dict.fromkeys(identity)))
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
    return context


def _ask(url: str, trust: ssl.SSLContext) -> str:
    target = urlsplit(url if "://" in url else f"https://{url}")
    connection = (
        http.client.HTTPConnection(target.netloc, timeout=SECONDS)
        if target.scheme == "http"
        else http.client.HTTPSConnection(target.netloc, timeout=SECONDS, context=trust)
    )
    with closing(connection):
        connection.request("GET", f"{target.path.rstrip('/')}/version")
        with connection.getresponse() as response:
            if response.status >= 500:
                raise http.client.HTTPException(f"it answers {response.status}")
            body = response.read(1 << 16)
    try:
        return str(json.loads(body)["gitVersion"])
    except (ValueError, KeyError, TypeError):
        return ""
