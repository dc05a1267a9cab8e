"""Tells a cause from its effects: without etcd the API server fails, and without that the other two components."""

import socket
from collections.abc import Sequence
from contextlib import suppress

from manifestctl.components.api_server import ApiServer
from manifestctl.components.component import Component
from manifestctl.components.controllers import ControllerManager, Scheduler
from manifestctl.components.etcd import Etcd
from manifestctl.findings import Json
from manifestctl.node.discovery.address import is_this_node
from manifestctl.node.health.judge import UP, HealthState
from manifestctl.status.pod_status import PodStatus

DIAL_SECONDS = 1.0


def with_causes(pods: Sequence[PodStatus]) -> list[PodStatus]:
    """Sets `caused_by` on each pod that is down because another is. The cause then comes first."""
    down = [pod for pod in pods if pod.state not in (*UP, HealthState.UNKNOWN)]
    server = next((pod for pod in down if runs(pod, ApiServer)), None)
    if server is None:
        return list(pods)
    etcd = _etcd_as_cause(server, down)
    cause = etcd or server.pod
    kinds: list[type[Component]] = [ControllerManager, Scheduler, *([ApiServer] if etcd else [])]
    # A pod that has no container has a fault of its own.
    effects = [pod for pod in down if pod.spec and pod.containers and any(runs(pod, kind) for kind in kinds)]
    marked = [pod._replace(caused_by=cause) if pod in effects else pod for pod in pods]
    return sorted(marked, key=lambda pod: bool(effects) and pod.pod != cause)


def runs(pod: PodStatus, kind: type[Component]) -> bool:
    """Goes by the pod's name where there is no accepted manifest."""
    if pod.spec:
        return kind.of(pod.spec) is not None
    return pod.pod == f"kube-system/{kind.program}" or pod.file == f"{kind.program}.yaml"


def _etcd_as_cause(server: PodStatus, down: Sequence[PodStatus]) -> str:
    """Names the etcd that the API server lacks. It is empty if the server has another one that may be up."""
    addresses = _etcd_addresses(server.spec or {})
    member = next((pod for pod in down if runs(pod, Etcd)), None)
    if member and any(is_this_node(host) for host, _ in addresses):
        others = [address for address in addresses if not is_this_node(address[0])]
        return "" if any(map(_answers, others)) else member.pod or f"kube-system/{Etcd.program}"
    return silent_etcd(server.spec or {})


def silent_etcd(pod: Json) -> str:
    """Names the etcd of the API server that `pod` runs, if none of its addresses answers."""
    addresses = _etcd_addresses(pod)
    if addresses and not any(map(_answers, addresses)):
        return f"etcd at {', '.join(f'{host}:{port}' for host, port in addresses)}"
    return ""


def _etcd_addresses(pod: Json) -> list[tuple[str, int]]:
    return server.etcd_addresses if (server := ApiServer.of(pod)) else []


def _answers(address: tuple[str, int]) -> bool:
    with suppress(OSError, ValueError), socket.create_connection(address, DIAL_SECONDS):
        return True
    return False
