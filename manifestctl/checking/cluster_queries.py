"""Asks the API server what the cluster has allocated, as the node's administrator."""

from urllib.parse import urlencode

from manifestctl.findings import Json
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.kube_api.client import ApiUnreachable, api_get
from manifestctl.node.kube_api.kubeconfig import Kubeconfig, read_kubeconfig
from manifestctl.node.kube_api.users import admin_kubeconfigs
from manifestctl.rules.host import Allocation

RESOURCES = {Allocation.SERVICES: ("services", "clusterIPs"), Allocation.NODES: ("nodes", "podCIDRs")}
PAGE = 250


def allocated(allocation: Allocation, kubelet: Kubelet) -> list[tuple[str, str]] | None:
    """Returns None where no API server gives the whole list."""
    resource, key = RESOURCES[allocation]
    for kubeconfig in filter(None, map(read_kubeconfig, admin_kubeconfigs(kubelet))):
        try:
            items = _items(kubeconfig, resource)
        except ApiUnreachable:
            return None
        if items is not None:
            return [(_name(item), address) for item in items for address in item.get("spec", {}).get(key) or ()]
    return None


def _items(kubeconfig: Kubeconfig, resource: str) -> list[Json] | None:
    items: list[Json] = []
    token = ""
    while True:
        answer = api_get(kubeconfig, f"/api/v1/{resource}?{urlencode({'limit': PAGE, 'continue': token})}")
        page = answer.json()
        if answer.status != 200 or "items" not in page:
            return None
        items += page["items"] or ()
        if not (token := page.get("metadata", {}).get("continue")):
            return items


def _name(item: Json) -> str:
    metadata = item.get("metadata", {})
    return "/".join(filter(None, (metadata.get("namespace"), metadata.get("name"))))
