"""Checks what probes cannot show: that an API server serves the node's clients, and that an elected program leads."""

import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.findings import Json
from manifestctl.node.components import ElectedProgram, api_server_address, elected_program
from manifestctl.node.cri import Container, Generation, Sandbox
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.kube_api.client import ApiUnreachable, api_get
from manifestctl.node.kube_api.kubeconfig import read_kubeconfig
from manifestctl.node.kube_api.users import ApiAccess, ApiUser, admin_kubeconfigs, api_users, try_users
from manifestctl.node.logs.container import epoch_of

# Clocks of other nodes may be this far behind ours before their lease is taken to have run out.
CLOCK_SKEW_SECONDS = 30


class Lease(NamedTuple):
    """`host` is the holder's host name, and empty if nobody holds the lease. Times are by the holder's clock."""

    host: str = ""
    acquired: float = 0.0
    renewed: float = 0.0
    seconds: float = 0.0

    def is_of(self, sandbox: Sandbox) -> bool:
        """Tells whether this pod holds it or did so last, perhaps with an earlier container."""
        return self.host in (socket.gethostname(), sandbox.name)

    def is_held_by(self, container: Container, sandbox: Sandbox) -> bool:
        return self.is_of(sandbox) and self.acquired >= container.created

    def has_run_out(self, now: float) -> bool:
        return not self.host or now > self.renewed + self.seconds + CLOCK_SKEW_SECONDS


class ServiceState(StrEnum):
    WORKING = "working"
    # Another node holds the lease.
    STANDBY = "standby"
    # Nobody holds the lease, or an earlier container of this pod still does.
    AWAITING_LEASE = "awaiting-lease"
    # A kubeconfig is turned away, or gets no answer.
    REFUSED = "refused"
    UNANSWERED = "unanswered"
    # The program cannot work because no API server answers, which is not its fault.
    NO_API_SERVER = "no-api-server"
    # We have no credentials with which to look.
    UNSEEN = "unseen"


class Service(NamedTuple):
    state: ServiceState
    detail: str = ""
    lease: Lease | None = None


def service_of(
    pod: Json, generation: Generation, kubelet: Kubelet, users: Sequence[ApiUser], now: float
) -> Service | None:
    """Returns None for a pod that runs no API server, controller-manager or scheduler."""
    if program := elected_program(pod):
        return elected_service(program, generation, kubelet, now)
    if not (address := api_server_address(pod)):
        return None
    accesses = [access for access in try_users(users, address) if not access.may_be_foreign]
    service = api_service([access for access in accesses if not access.user.is_admin])
    # No pod needs an administrator's kubeconfig, and what it may do is the cluster's own affair.
    stale = [access for access in accesses if access.user.is_admin and access.is_refusal and access.status != 403]
    if service.state is ServiceState.WORKING and stale:
        return Service(ServiceState.WORKING, str(stale[0]))
    return service


def api_service(accesses: Sequence[ApiAccess]) -> Service:
    faults = sorted((access for access in accesses if access.fault), key=lambda access: not access.is_refusal)
    if not faults:
        return Service(ServiceState.WORKING)
    state = ServiceState.REFUSED if faults[0].is_refusal else ServiceState.UNANSWERED
    return Service(state, str(faults[0]))


def elected_service(program: ElectedProgram, generation: Generation, kubelet: Kubelet, now: float) -> Service:
    own = try_users([ApiUser(program.kubeconfig)])
    if own and own[0].fault:
        if all(access.fault for access in try_users(api_users(kubelet, ()))):
            return Service(ServiceState.NO_API_SERVER, f"it cannot use the API server: {own[0].fault}")
        return api_service(own)
    if not program.lease:
        return Service(ServiceState.WORKING)
    lease = read_lease(program.lease, [program.kubeconfig, *admin_kubeconfigs(kubelet)])
    container = generation.latest(program.container)
    if lease is None or container is None:
        return Service(ServiceState.UNSEEN, "its lease could not be read")
    if lease.is_held_by(container, generation.sandbox):
        return Service(ServiceState.WORKING, "", lease)
    if lease.is_of(generation.sandbox) or lease.has_run_out(now):
        return Service(ServiceState.AWAITING_LEASE, "it has not taken the lease, and no other node leads", lease)
    return Service(ServiceState.STANDBY, f"it is on standby, as {lease.host} leads", lease)


def read_lease(path: str, kubeconfigs: Iterable[str]) -> Lease | None:
    """Asks with each kubeconfig in turn, and returns None if none of them gets an answer."""
    for kubeconfig in filter(None, map(read_kubeconfig, kubeconfigs)):
        with suppress(ApiUnreachable):
            answer = api_get(kubeconfig, path)
            if answer.status in (200, 404):
                spec = answer.json().get("spec") or {}
                # The identity is the host name, an underscore and a random id.
                host = (spec.get("holderIdentity") or "").rsplit("_", 1)[0]
                acquired, renewed = (epoch_of(spec.get(key) or "") or 0.0 for key in ("acquireTime", "renewTime"))
                return Lease(host, acquired, renewed, spec.get("leaseDurationSeconds") or 0)
    return None
