"""The questions that we put to the API server. Each returns None where it gets no answer."""

import re
import socket
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from manifestctl.findings import Json
from manifestctl.node.cri import Container, Sandbox
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.kube_api.client import ApiUnreachable, api_get, read_kubeconfig
from manifestctl.node.logs.container import epoch_of
from manifestctl.node.logs.journal import logged_refusal
from manifestctl.node.node import Node

PAGE = 250
METRICS_SECONDS = 15.0
# Clocks of other nodes may be this far behind ours before their lease is taken to have run out.
CLOCK_SKEW_SECONDS = 30
# The flags whose reloads the server reports, by the word that its metrics use.
REPORTED_RELOADS = {
    "encryption": "encryption-provider-config",
    "authentication": "authentication-config",
    "authorization": "authorization-config",
}
RELOAD_METRIC = re.compile(
    rb"^apiserver_(\w+)_config_controller_automatic_reload_last_timestamp_seconds"
    rb'\{[^}\n]*status="(\w+)"[^}\n]*\} (\d[\d.]*(?:e\+\d+)?)$',
    re.MULTILINE,
)
# The reasons of the events with which the kubelet refuses a pod.
REFUSALS = re.compile(
    r"OutOf.+|Node(Ports|Affinity|Name)|PodOS\w+|SysctlForbidden|AppArmor|\w*(Admission|Affinity|Alignment)Error"
)


class ServerVersion(NamedTuple):
    """`trouble` says why it gave no answer. One that answers may still keep its `version` from us."""

    url: str
    version: str = ""
    trouble: str = ""


class Reload(NamedTuple):
    time: float
    has_worked: bool


class Lease(NamedTuple):
    """`host` is the holder's host name, and empty if nobody holds the lease. Times are by the holder's clock."""

    host: str = ""
    acquired: float = 0.0
    renewed: float = 0.0
    seconds: float = 0.0

    @property
    def is_of_this_host(self) -> bool:
        return self.host == socket.gethostname()

    def is_of(self, sandbox: Sandbox) -> bool:
        """Tells whether this pod holds it or did so last, perhaps with an earlier container."""
        return self.is_of_this_host or self.host == sandbox.name

    def is_held_by(self, container: Container, sandbox: Sandbox) -> bool:
        return self.is_of(sandbox) and self.acquired >= container.created

    def has_run_out(self, now: float) -> bool:
        return not self.host or now > self.renewed + self.seconds + CLOCK_SKEW_SECONDS


def server_version(kubelet: Kubelet) -> ServerVersion | None:
    """Asks the server that the kubelet's kubeconfig names. Returns None if it has none that we can use."""
    kubeconfig = read_kubeconfig(kubelet.kubeconfig)
    if kubeconfig is None:
        return None
    try:
        answer = api_get(kubeconfig, "/version")
    except ApiUnreachable as error:
        return ServerVersion(kubeconfig.url, trouble=str(error))
    if answer.status >= 500:
        return ServerVersion(kubeconfig.url, trouble=f"it answers {answer.status}")
    return ServerVersion(kubeconfig.url, str(answer.json().get("gitVersion", "")))


def last_reloads(node: Node, server: tuple[str, int] | None) -> dict[str, Reload] | None:
    """Returns the last reload of each flag's config that has had one, from the metrics of the server at `server`."""
    answer = node.api_get("/metrics", METRICS_SECONDS, server) if server else None
    if answer is None or answer.status != 200:
        return None
    found = sorted((float(time), word.decode(), status) for word, status, time in RELOAD_METRIC.findall(answer.body))
    return {
        REPORTED_RELOADS[word]: Reload(time, status == b"success")
        for time, word, status in found
        if word in REPORTED_RELOADS
    }


def read_lease(node: Node, path: str, kubeconfig: str) -> Lease | None:
    answer = node.api_get(path, kubeconfigs=[kubeconfig])
    return lease_in(answer.json()) if answer else None


def lease_in(stored: Json) -> Lease:
    spec = stored.get("spec") or {}
    # The identity is the host name, an underscore and a random id.
    host = (spec.get("holderIdentity") or "").rsplit("_", 1)[0]
    acquired, renewed = (epoch_of(spec.get(key) or "") or 0.0 for key in ("acquireTime", "renewTime"))
    return Lease(host, acquired, renewed, spec.get("leaseDurationSeconds") or 0)


def list_objects(node: Node, resource: str) -> list[Json] | None:
    """Lists a core resource in all namespaces, page by page."""
    items: list[Json] = []
    token = ""
    while answer := node.api_get(f"/api/v1/{resource}?{urlencode({'limit': PAGE, 'continue': token})}"):
        if "items" not in (page := answer.json()):
            break
        items += page["items"] or ()
        if not (token := page.get("metadata", {}).get("continue")):
            return items
    return None


def admission_refusal(node: Node, pod: str, since: float) -> str | None:
    """Returns the kubelet's reason if it has refused to admit `pod`. That is final: it never tries the pod again.

    Older kubelets log most refusals only from --v=2, so the API server's events are asked too.
    """
    return logged_refusal(node.kubelet, pod, since) or next(_reported_refusals(node, pod, since), None)


def _reported_refusals(node: Node, pod: str, since: float) -> Iterator[str]:
    namespace, _, name = pod.partition("/")
    query = urlencode({"fieldSelector": f"type=Warning,involvedObject.name={name}-{node.kubelet.node_name}"})
    answer = node.api_get(f"/api/v1/namespaces/{namespace}/events?{query}", seconds=1)
    for event in (answer and answer.json().get("items")) or ():
        # An event's time has whole seconds.
        is_new = (epoch_of(event.get("lastTimestamp") or "") or 0) >= int(since)
        if is_new and REFUSALS.fullmatch(event.get("reason", "")):
            yield str(event.get("message") or event["reason"])
