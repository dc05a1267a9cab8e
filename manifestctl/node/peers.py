"""Finds the cluster's other API servers and etcd members, from the cluster itself."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from manifestctl.components.addresses import EVERYWHERE, is_loopback
from manifestctl.components.api_server import ApiServer
from manifestctl.components.etcd import CLIENT_PORT, Etcd
from manifestctl.components.programs import components_of
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Json
from manifestctl.node.discovery.address import is_this_node, node_address
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.etcd import EtcdClient, EtcdUnavailable, Member, etcd_of_api_server, etcd_of_member
from manifestctl.node.files import read_bytes
from manifestctl.node.kube_api.client import ApiAnswer, ApiRequest, ApiUnreachable, api_call, read_kubeconfig
from manifestctl.node.node import Node
from manifestctl.node.turns import TurnQueue

# The API has a copy of each static pod, which stays while that pod or its node is down.
MIRROR_PODS = "/api/v1/namespaces/kube-system/pods?labelSelector=tier%3Dcontrol-plane&resourceVersion=0"
# Every API server's certificate has this name.
COMMON_NAME = "kubernetes"
ASK_SECONDS = 2.0
MOST_SERVERS = 50


class Server(NamedTuple):
    """An API server. `trouble` says why it does not serve. `pod` is its mirror pod, where it has one."""

    node: str
    address: tuple[str, int]
    pod: Json | None = None
    is_own: bool = False
    trouble: str | None = None
    version: str = ""

    def __str__(self) -> str:
        return self.node or self.address[0]

    @property
    def settings(self) -> ApiServer | None:
        return ApiServer.of(self.pod) if self.pod else None


class Peers:
    """`pods` are this node's. Each question is put once, when it is first needed."""

    def __init__(self, kubelet: Kubelet, pods: Sequence[Json]) -> None:
        self.kubelet, self._pods = kubelet, pods

    @property
    def own_server(self) -> ApiServer | None:
        return next(filter(None, (ApiServer.of(pod, read_bytes) for pod in self._pods)), None)

    @property
    def own_member(self) -> Etcd | None:
        """The member on this node, unless its API server uses another etcd. One for events has another port."""
        members, server = filter(None, (Etcd.of(pod, read_bytes) for pod in self._pods)), self.own_server
        used = (member for member in members if not server or server.connects_to(member))
        return max(used, key=lambda one: any(url.endswith(f":{CLIENT_PORT}") for url in one.client_urls), default=None)

    @property
    def is_alone(self) -> bool:
        """Whether no other node is known to share the control plane."""
        return not self.others and not (self.own_member and len(self.members) > 1)

    @property
    def others(self) -> list[Server]:
        return [server for server in self.servers if not server.is_own]

    @cached_property
    def servers(self) -> list[Server]:
        """A node with a controller-manager or a scheduler counts too: its API server may be disabled."""
        if not (own := self.own_server):
            return []
        name, port = self.kubelet.node_name, own.port or 0
        found = {name: Server(name, (_host_of(own) or node_address(self.kubelet), port), own.pod, is_own=True)}
        for pod in sorted(self.mirror_pods, key=lambda pod: ApiServer.of(pod) is None):
            server, node = ApiServer.of(pod), pod["spec"].get("nodeName", "")
            host = (server and _host_of(server)) or pod.get("status", {}).get("hostIP")
            if host and any(one.needs for one in components_of(pod)):
                found.setdefault(node, Server(node, (host, (server and server.port) or port), pod if server else None))
        known = {server.address[0] for server in found.values()}
        known |= {one.setting("advertise-address") or "" for server in found.values() if (one := server.settings)}
        unnamed = [
            Server("", (host, port)) for host in self._advertised(own) if not (host in known or is_this_node(host))
        ]
        with ThreadPoolExecutor() as pool:
            return sorted(pool.map(self._probed, [*found.values(), *unnamed][:MOST_SERVERS]), key=str)

    @cached_property
    def mirror_pods(self) -> list[Json]:
        """Asks this node's server, and then the one that the kubeconfig names."""
        own = self.own_server
        for via in (own.address, None) if own else ():
            with suppress(ManifestctlError):
                if (answer := self._ask(via, ApiRequest(MIRROR_PODS), ASK_SECONDS)).status == 200:
                    return list(answer.json().get("items") or ())
        return []

    def _advertised(self, own: ApiServer) -> list[str]:
        """Each server that runs keeps its address in etcd. This finds those that are no static pods."""
        folder = f"{own.etcd_prefix}masterleases/"
        with suppress(EtcdUnavailable), self.etcd() as etcd:
            keys = etcd.values(folder.encode(), MOST_SERVERS, is_local=True) if self.members else {}
            return [key.decode(errors="replace").removeprefix(folder) for key in keys]
        return []

    def _probed(self, server: Server) -> Server:
        try:
            ready, version = (self.ask(server, ApiRequest(path)) for path in ("/readyz", "/version"))
        except ManifestctlError as error:
            return server._replace(trouble=str(error))
        trouble = None if ready.status == 200 else f"/readyz answers {ready.status}"
        return server._replace(trouble=trouble, version=str(version.json().get("gitVersion", "")))

    def ask(self, server: Server, request: ApiRequest, seconds: float = ASK_SECONDS) -> ApiAnswer:
        """Asks as an administrator, or else as the kubelet. Raises ManifestctlError."""
        own = self.own_server
        return self._ask(own.address if own and server.is_own else server.address, request, seconds)

    def _ask(self, via: tuple[str, int] | None, request: ApiRequest, seconds: float) -> ApiAnswer:
        answer: ApiAnswer | ManifestctlError = ManifestctlError("no kubeconfig of this node can be read")
        paths = (*Node(self.kubelet).admin_kubeconfigs, self.kubelet.kubeconfig)
        for kubeconfig in filter(None, map(read_kubeconfig, paths)):
            try:
                answer = api_call(
                    kubeconfig._replace(server_name=COMMON_NAME) if via else kubeconfig, request, seconds, via
                )
            except ApiUnreachable as error:
                answer = error
                if isinstance(error.cause, TimeoutError):
                    break
            if isinstance(answer, ApiAnswer) and answer.status not in (401, 403):
                break
        if isinstance(answer, ManifestctlError):
            raise answer
        return answer

    @cached_property
    def members(self) -> list[Member]:
        """It is empty where none answers. With this node's member down, the mirror pods lead to the others."""
        with self._own_etcd() as etcd:
            with suppress(EtcdUnavailable):
                return etcd.members()
            urls = [url for _, member in self.mirror_members for url in member.advertised_urls if url not in etcd.urls]
            with suppress(EtcdUnavailable), EtcdClient(urls, etcd.identities) as others:
                return others.members()
        return []

    @property
    def mirror_members(self) -> list[tuple[str, Etcd]]:
        """The settings of each member that is a static pod, by its name in etcd."""
        return [(member.setting("name") or "", member) for pod in self.mirror_pods if (member := Etcd.of(pod))]

    def etcd(self) -> EtcdClient:
        """Returns a client that turns to the other members when this node's is away."""
        own = self._own_etcd()
        voters = (url for member in self.members if not member.is_learner for url in member.urls)
        return EtcdClient(list(dict.fromkeys((*own.urls[:1], *voters, *own.urls))), own.identities)

    def turns(self) -> TurnQueue:
        return TurnQueue(self.etcd())

    def _own_etcd(self) -> EtcdClient:
        member, server = self.own_member, self.own_server
        if member:
            return etcd_of_member(member, server)
        return etcd_of_api_server(server) if server else EtcdClient([])


def _host_of(server: ApiServer) -> str | None:
    """Returns the one address that it listens on, if other nodes can use that."""
    host = server.setting("bind-address")
    return None if not host or host in EVERYWHERE or is_loopback(host) else host
