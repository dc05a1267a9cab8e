"""Checks what probes cannot show: that an API server serves the node's clients, and that an elected program leads."""

from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.components.api_server import ApiServer
from manifestctl.components.controllers import Elected
from manifestctl.components.programs import components_of
from manifestctl.enums import StrEnum
from manifestctl.findings import Json
from manifestctl.node.cri import PodInstance
from manifestctl.node.files import read_bytes
from manifestctl.node.kube_api.queries import Lease, read_lease
from manifestctl.node.kube_api.users import ApiAccess, ApiUser, api_users, try_users
from manifestctl.node.node import Node


class ActivityState(StrEnum):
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


class Activity(NamedTuple):
    """What a control-plane program was seen to do beyond passing its probes."""

    state: ActivityState
    detail: str = ""
    lease: Lease | None = None


def activity_of(pod: Json, instance: PodInstance, node: Node, users: Sequence[ApiUser]) -> Activity | None:
    """Returns None for a pod that runs no API server, controller-manager or scheduler."""
    for component in reversed(components_of(pod, read_bytes)):
        if isinstance(component, Elected):
            return elected_activity(component, instance, node)
        if isinstance(component, ApiServer) and component.address:
            return _server_activity(try_users(users, component.address))
    return None


def _server_activity(accesses: Sequence[ApiAccess]) -> Activity:
    accesses = [access for access in accesses if not access.may_be_foreign]
    accesses = [access for access in accesses if not (access.user.has_expired and access.status == 401)]
    activity = api_activity([access for access in accesses if not access.user.is_admin])
    # No pod needs an administrator's kubeconfig, and what it may do is the cluster's own affair.
    stale = [access for access in accesses if access.user.is_admin and access.is_refusal and access.status != 403]
    if activity.state is ActivityState.WORKING and stale:
        return Activity(ActivityState.WORKING, str(stale[0]))
    return activity


def api_activity(accesses: Sequence[ApiAccess]) -> Activity:
    faults = sorted((access for access in accesses if access.fault), key=lambda access: not access.is_refusal)
    if not faults:
        return Activity(ActivityState.WORKING)
    state = ActivityState.REFUSED if faults[0].is_refusal else ActivityState.UNANSWERED
    return Activity(state, str(faults[0]))


def elected_activity(program: Elected, instance: PodInstance, node: Node) -> Activity:
    kubeconfig = program.host_path("kubeconfig")
    own = try_users([ApiUser(kubeconfig)])
    if own and own[0].fault:
        if all(access.fault for access in try_users(api_users(node))):
            return Activity(ActivityState.NO_API_SERVER, f"it cannot use the API server: {own[0].fault}")
        return api_activity(own)
    if not program.lease_path:
        return Activity(ActivityState.WORKING)
    lease = read_lease(node, program.lease_path, kubeconfig)
    container = instance.latest(program.line.container["name"])
    if lease is None or container is None:
        return Activity(ActivityState.UNSEEN, "its lease could not be read")
    if lease.is_held_by(container, instance.sandbox):
        return Activity(ActivityState.WORKING, "", lease)
    if lease.is_of(instance.sandbox) or lease.has_run_out(node.clock.time()):
        return Activity(ActivityState.AWAITING_LEASE, "it has not taken the lease, and no other node leads", lease)
    return Activity(ActivityState.STANDBY, f"it is on standby, as {lease.host} leads", lease)
