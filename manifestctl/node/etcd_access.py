"""Finds in a pod's manifest where etcd listens, and the certificates that it accepts."""

from collections.abc import Iterator, Mapping

from manifestctl.findings import Json
from manifestctl.node.discovery.settings import read_bytes, read_mapping
from manifestctl.node.etcd import Etcd
from manifestctl.node.rpc import Tls
from manifestctl.pod.command_line import CommandLine, programs_of
from manifestctl.pod.mounts import Mounts

DEFAULT_URL = "http://localhost:2379"
WILDCARDS = {"//0.0.0.0:": "//127.0.0.1:", "//[::]:": "//[::1]:"}


def etcd_of_api_server(pod: Json) -> Etcd:
    """Returns a client that reaches etcd as the pod's kube-apiserver does."""
    return Etcd(etcd_servers(pod), list(_api_server_identity(pod)))


def etcd_servers(pod: Json) -> list[str]:
    """Returns the URLs in the --etcd-servers of the pod's kube-apiserver."""
    line = programs_of(pod).get("kube-apiserver")
    uses = line.uses("etcd-servers") if line else ()
    return [url for flag in uses if flag.known for url in (flag.value or "").split(",") if url]


def etcd_of_member(pod: Json, api_server: Json | None = None) -> Etcd:
    """Returns a client for the member that the pod runs.

    The member's own certificates are not always good for a client, so that of the pod `api_server` is tried too.
    """
    line = programs_of(pod)["etcd"]
    settings = _settings(pod, line)
    identities = [
        _identity(
            pod, line, *(settings.get(name) for name in ("trusted-ca-file", f"{side}key-file", f"{side}cert-file"))
        )
        for side in ("", "peer-")
    ]
    identities += _api_server_identity(api_server or {})
    return Etcd(_client_urls(settings), list(dict.fromkeys(filter(any, identities))))


def uses_only(api_server: Json, member: Json) -> bool:
    """Tells whether the pod `api_server` knows no other etcd than the one that the pod `member` runs."""
    own = set(map(_endpoint, _client_urls(_settings(member, programs_of(member)["etcd"]))))
    used = set(map(_endpoint, etcd_servers(api_server)))
    return bool(used) and used <= own


def _client_urls(settings: Mapping[str, str]) -> list[str]:
    urls = f"{settings.get('listen-client-urls', DEFAULT_URL)},{settings.get('advertise-client-urls', '')}"
    for wildcard, loopback in WILDCARDS.items():
        urls = urls.replace(wildcard, loopback)
    return list(dict.fromkeys(filter(None, urls.split(","))))


def _endpoint(url: str) -> str:
    host, _, port = url.rpartition("://")[2].rstrip("/").rpartition(":")
    return f"{'localhost' if host in ('127.0.0.1', '[::1]') else host}:{port}"


def _settings(pod: Json, line: CommandLine) -> dict[str, str]:
    """Returns etcd's settings by flag name. A config file takes the place of all flags and variables."""
    settings = {
        entry["name"].removeprefix("ETCD_").lower().replace("_", "-"): entry["value"]
        for entry in line.container.get("env", ())
        if entry.get("name", "").startswith("ETCD_") and entry.get("value")
    }
    settings |= {flag.name: flag.value for flag in line.flags if flag.value and flag.known}
    if "config-file" not in settings:
        return settings
    config = dict(read_mapping(Mounts(pod, line.container).host_path(settings["config-file"])) or {})
    for section, side in (("client-transport-security", ""), ("peer-transport-security", "peer-")):
        if isinstance(files := config.get(section), dict):
            config |= {f"{side}{name}": value for name, value in files.items()}
    return {name: value for name, value in config.items() if isinstance(value, str)}


def _api_server_identity(pod: Json) -> Iterator[Tls]:
    if line := programs_of(pod).get("kube-apiserver"):
        identity = _identity(pod, line, *map(line.value, ("etcd-cafile", "etcd-keyfile", "etcd-certfile")))
        if any(identity):
            yield identity


def _identity(pod: Json, line: CommandLine, *paths: str | None) -> Tls:
    mounts = Mounts(pod, line.container)
    authority, key, certificate = (read_bytes(mounts.host_path(path)) or None if path else None for path in paths)
    # gRPC takes a key and a certificate only together.
    return Tls(authority, key, certificate) if key and certificate else Tls(authority)
