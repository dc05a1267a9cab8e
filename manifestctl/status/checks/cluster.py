"""The cluster as the checks reach it: through this node's API server, as one of the node's administrators."""

import re
from collections.abc import Sequence
from typing import TypeVar

from manifestctl.components.api_server import ApiServer
from manifestctl.components.component import Component, ReadFile
from manifestctl.components.controllers import ControllerManager, Scheduler
from manifestctl.components.etcd import Etcd
from manifestctl.components.programs import components_of
from manifestctl.findings import Json
from manifestctl.node.etcd import EtcdClient, etcd_of_api_server, etcd_of_member
from manifestctl.node.files import read_bytes
from manifestctl.node.kube_api.client import (
    SECONDS,
    ApiAnswer,
    ApiRequest,
    ApiUnreachable,
    Kubeconfig,
    api_call,
    read_kubeconfig,
)
from manifestctl.node.node import Node
from manifestctl.status.checks.model import Access, Baseline, Fails, Skips

Value = TypeVar("Value")
SYSTEM = "/api/v1/namespaces/kube-system"
# Every cluster has this namespace, and its service account has no rights.
PUBLIC = "/api/v1/namespaces/kube-public"
READY_SECONDS = 2.0
# An answer with one of these words is about something that the API server calls, and that a change does not control.
OUTSIDE = re.compile(r"webhook|dial (tcp|unix)|network is unreachable", re.IGNORECASE)
ONLY_IN_A_CHANGE = "only a change makes it"
NO_SERVER, NO_MANAGER = "this node has no API server", "this node has no controller-manager"
BUSY = (429, 503, 504)


class Cluster:
    """`pods` are the node's, and the first that runs a program stands for it. `changed` names the programs to check.

    With `is_planned`, the pods and files are those of a change that is not live. A program has started after `since`.
    """

    def __init__(
        self,
        node: Node,
        pods: Sequence[Json],
        access: Access,
        changed: frozenset[str],
        before: Baseline | None = None,
        read: ReadFile = read_bytes,
        since: float = 0.0,
        is_planned: bool = False,
    ) -> None:
        self.node, self.pods, self.access, self.changed = node, pods, access, changed
        self.before, self.since, self.is_planned = before, since, is_planned
        every = [component for pod in pods for component in components_of(pod, read)]
        self.server = next((one for one in every if isinstance(one, ApiServer)), None)
        self.manager = next((one for one in every if isinstance(one, ControllerManager)), None)
        self.scheduler = next((one for one in every if isinstance(one, Scheduler)), None)
        members = [one for one in every if isinstance(one, Etcd)]
        if self.server and changed != {Etcd.program}:
            members.sort(key=self.server.connects_to, reverse=True)
        self.etcd = next(iter(members), None)
        self._admin: Kubeconfig | str = "the API server has not been asked"

    def connect(self) -> None:
        """Finds a kubeconfig with which to ask. A server that is not ready would fail checks only for that."""
        self._admin = f"no administrator's kubeconfig can be read, such as {self.node.admin_kubeconfigs[0]}"
        for path in self.node.admin_kubeconfigs:
            if not ((kubeconfig := read_kubeconfig(path)) and kubeconfig.has_credentials):
                continue
            try:
                ready = self.send(kubeconfig, ApiRequest("/readyz"), READY_SECONDS)
                answer = self.send(kubeconfig, ApiRequest(SYSTEM), READY_SECONDS) if ready.status == 200 else ready
            except ApiUnreachable as error:
                self._admin = f"the API server does not answer: {error}"
                if isinstance(error.cause, TimeoutError):
                    return
                continue
            if answer.status == 200:
                self._admin = kubeconfig
                return
            is_refusal = answer.status in (401, 403)
            self._admin = f"{path} gets {answer.status}" if is_refusal else "the API server is not ready"

    @property
    def admin(self) -> Kubeconfig:
        if isinstance(self._admin, str):
            raise Skips(self._admin)
        return self._admin

    @property
    def earlier(self) -> Baseline:
        if self.before is None:
            raise Skips(ONLY_IN_A_CHANGE)
        return self.before

    def require(self, access: Access) -> None:
        if self.access < access:
            raise Skips(ONLY_IN_A_CHANGE)

    def is_rehearsing(self, component: Component | None) -> bool:
        return self.access is Access.SCRATCH and component is not None and component.program in self.changed

    def etcd_client(self) -> EtcdClient:
        if self.etcd:
            return etcd_of_member(self.etcd, self.server)
        return etcd_of_api_server(needed(self.server, "this node has neither etcd nor an API server"))

    def scratch_etcd(self) -> EtcdClient:
        """A socket in the file system would lead out of a rehearsal's network."""
        member = etcd_of_member(needed(self.etcd, f"{Etcd.program} is no pod of this node"), self.server)
        return EtcdClient([url for url in member.urls if url.startswith("http")], member.identities)

    def send(self, kubeconfig: Kubeconfig, request: ApiRequest, seconds: float = SECONDS) -> ApiAnswer:
        """Goes past any load balancer. Raises ApiUnreachable."""
        return api_call(kubeconfig, request, seconds, self.server.address if self.server else None)

    def ask(self, request: ApiRequest, user: Kubeconfig | None = None) -> ApiAnswer:
        """Skips the check where the answer says nothing about the cluster's settings."""
        try:
            answer = self.send(user or self.admin, request)
        except ApiUnreachable as error:
            raise Skips(f"the API server does not answer: {error}") from None
        if answer.status in BUSY or (answer.status >= 400 and OUTSIDE.search(answer.message)):
            raise Skips(f"the API server answers {answer}")
        return answer

    def demand(self, request: ApiRequest, what: str) -> Json:
        """Returns the object of the answer. Anything else fails the check, unless the administrator lacks the right."""
        answer = self.ask(request)
        if answer.status == 403 and re.search(r'User "[^"]*" cannot ', answer.message):
            raise Skips(answer.message)
        if answer.status >= 300:
            raise Fails(f"{what} gets {answer}")
        return answer.json()

    def find(self, path: str) -> Json:
        """Returns an object that a check needs, and skips the check without it."""
        if (answer := self.ask(ApiRequest(path))).status != 200:
            raise Skips(answer.message or f"{path} gets {answer.status}")
        return answer.json()


def needed(value: Value | None, reason: str = "it could not be tried before the change") -> Value:
    if value is None:
        raise Skips(reason)
    return value
