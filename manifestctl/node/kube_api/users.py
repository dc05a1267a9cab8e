"""Tries the node's own kubeconfigs against its API server, which may pass its probes while no client can use it."""

import ssl
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from manifestctl.components.controllers import Elected
from manifestctl.components.programs import components_of
from manifestctl.findings import Json
from manifestctl.node.discovery.address import is_this_node
from manifestctl.node.files import read_bytes
from manifestctl.node.kube_api.client import ApiUnreachable, Kubeconfig, api_get, read_kubeconfig
from manifestctl.node.node import Node
from manifestctl.node.sockets import answering

# The controller-manager and the scheduler both have to list nodes, and an administrator may.
LIST_NODES = "/api/v1/nodes?limit=1"
# OpenSSL's codes for a certificate that no trusted authority has signed.
FOREIGN_AUTHORITY = (7, 18, 19, 20, 21)


class ApiUser(NamedTuple):
    """`request` is a path that this user has to be able to read. `is_admin` marks a file that no program here uses.

    `has_expired` marks one whose certificate has ended, so that a server is right to refuse it.
    """

    kubeconfig: str
    request: str = LIST_NODES
    is_admin: bool = False
    has_expired: bool = False


class ApiAccess(NamedTuple):
    """`fault` is empty if the request was served. `is_refusal` marks a fault that waiting will hardly mend.

    `may_be_foreign` is set if the kubeconfig names another address and another authority, as for another cluster.
    """

    user: ApiUser
    fault: str = ""
    is_refusal: bool = False
    may_be_foreign: bool = False
    status: int = 0

    def __str__(self) -> str:
        return f"{self.user.kubeconfig} does not work: {self.fault}"


def api_users(node: Node, pods: Iterable[Json] = ()) -> list[ApiUser]:
    """Lists the kubelet, the elected programs among `pods`, and the administrators."""
    components = (one for pod in pods for one in components_of(pod, read_bytes))
    users = [ApiUser(node.kubelet.kubeconfig, f"/api/v1/nodes/{node.kubelet.node_name}")]
    users += [ApiUser(one.host_path("kubeconfig")) for one in components if isinstance(one, Elected)]
    users += [ApiUser(path, is_admin=True) for path in node.admin_kubeconfigs]
    return [user for user in dict.fromkeys(users) if user.kubeconfig]


def try_users(
    users: Sequence[ApiUser], server: tuple[str, int] | None = None, is_alone: bool = False
) -> list[ApiAccess]:
    """Asks `server` itself, or else the one that each kubeconfig names. Files that we cannot use are left out.

    A server `is_alone` in a rehearsal, where a load balancer's port is closed although the server has not left it.
    """
    with ThreadPoolExecutor(8) as pool:
        return [access for access in pool.map(lambda user: _try(user, server, is_alone), users) if access]


def _try(user: ApiUser, server: tuple[str, int] | None, is_alone: bool) -> ApiAccess | None:
    kubeconfig = read_kubeconfig(user.kubeconfig)
    if kubeconfig is None or not kubeconfig.has_credentials:
        return None
    via = None if server is None or (not is_alone and leads_straight_to(kubeconfig, server)) else server
    try:
        answer = api_get(kubeconfig, user.request, via=via)
    except ApiUnreachable as error:
        is_refusal = isinstance(error.cause, ssl.SSLError | ConnectionRefusedError)
        is_foreign = via is not None and getattr(error.cause, "verify_code", 0) in FOREIGN_AUTHORITY
        return ApiAccess(user, f"{kubeconfig.url}: {error}", is_refusal, is_foreign)
    # A node that is not registered yet is not found, and a busy server says 429 only to a user whom it knows.
    if answer.status in (200, 404, 429):
        return ApiAccess(user)
    return ApiAccess(user, f"it answers {answer}", answer.status in (401, 403), status=answer.status)


def leads_straight_to(kubeconfig: Kubeconfig, server: tuple[str, int]) -> bool:
    """A socket other than the server's is a load balancer's. Where nothing listens, the server has left the address."""
    if not is_this_node(kubeconfig.host):
        return False
    return {*answering(kubeconfig.port, kubeconfig.host)} <= {*answering(server[1], server[0])}
