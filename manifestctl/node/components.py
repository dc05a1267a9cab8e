"""Reads from a control-plane pod where it listens, whom it talks to and which lease it competes for."""

import os
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from manifestctl.findings import Json
from manifestctl.node.discovery.address import is_local
from manifestctl.node.discovery.settings import read_mapping
from manifestctl.pod.command_line import FALSE, CommandLine, programs_of
from manifestctl.pod.mounts import Mounts

ETCD, API_SERVER = "etcd", "kube-apiserver"
ELECTED = ("kube-controller-manager", "kube-scheduler")


class ElectedProgram(NamedTuple):
    """A controller-manager or scheduler. `kubeconfig` is a host path; it and `lease` are empty if unknown or unused."""

    name: str
    container: str
    kubeconfig: str
    lease: str


def api_server_address(pod: Json) -> tuple[str, int] | None:
    """Returns where this node reaches the API server that `pod` runs, if it runs one and says where."""
    line = programs_of(pod).get(API_SERVER)
    if line is None or not pod["spec"].get("hostNetwork"):
        return None
    host, port = _value(line, "bind-address", "0.0.0.0"), _value(line, "secure-port", "6443")
    if not (host and port.isascii() and port.isdigit() and len(port) < 6):
        return None
    return "127.0.0.1" if host in ("0.0.0.0", "::") else host, int(port)


def etcd_addresses(pod: Json) -> list[tuple[str, int]]:
    """Lists the etcd servers of the API server that `pod` runs. The list is empty unless all of them are known."""
    line = programs_of(pod).get(API_SERVER)
    flags = line.uses("etcd-servers") if line else []
    try:
        urls = [urlsplit(url) for flag in flags for url in (flag.value or "").split(",")]
        found = [(url.hostname or "", url.port or 0) for url in urls]
    except ValueError:
        return []
    return found if all(flag.known for flag in flags) and all(host and port for host, port in found) else []


def elected_program(pod: Json) -> ElectedProgram | None:
    line = next((line for name, line in programs_of(pod).items() if name in ELECTED), None)
    if line is None:
        return None
    mounts = Mounts(pod, line.container)
    config = read_mapping(_host_file(mounts, line.value("config") or "")) or {}
    kubeconfig = _section(config, "clientConnection").get("kubeconfig") if config else line.value("kubeconfig")
    lease = _lease(line, _section(config, "leaderElection")) if config or not line.flag("config") else ""
    return ElectedProgram(line.program, line.container["name"], _host_file(mounts, str(kubeconfig or "")), lease)


def _lease(line: CommandLine, election: Json) -> str:
    """Returns the lease's path in the API. Flags overrule the scheduler's config file."""
    if _value(line, "leader-elect", str(election.get("leaderElect", True))) in FALSE:
        return ""
    name = _value(line, "leader-elect-resource-name", election.get("resourceName") or line.program)
    namespace = _value(line, "leader-elect-resource-namespace", election.get("resourceNamespace") or "kube-system")
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}" if name and namespace else ""


def _value(line: CommandLine, name: str, default: str) -> str:
    """Returns `default` for an absent flag, and an empty string for one whose value is not known."""
    return (line.value(name) or "") if line.flag(name) else default


def _section(config: Json, key: str) -> Json:
    section = config.get(key)
    return section if isinstance(section, dict) else {}


def _host_file(mounts: Mounts, path: str) -> str:
    found = mounts.host_path(path)
    return found if os.path.isfile(found) else ""


def is_this_node(host: str) -> bool:
    """Tells whether an address is one of this machine's. Names are not looked up."""
    try:
        return is_local(str(ip_address(host)))
    except ValueError:
        return host == "localhost"
