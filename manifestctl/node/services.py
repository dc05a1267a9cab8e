"""Checks what probes cannot show: that an API server serves the node's clients, and that an elected program leads."""

from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.findings import Json
from manifestctl.node.api_users import ApiAccess, ApiUser, admin_kubeconfigs, api_users, try_users
from manifestctl.node.components import ElectedProgram, api_server_address, elected_program
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.leases import Lease, read_lease
from manifestctl.node.runtime import Generation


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
