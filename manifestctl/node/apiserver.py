"""Asks the server that the kubelet's kubeconfig names for its version."""

from typing import NamedTuple

from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.kube_api.client import ApiUnreachable, api_get
from manifestctl.node.kube_api.kubeconfig import read_kubeconfig


class Server(NamedTuple):
    """`trouble` says why it gave no answer. One that answers may still keep its `version` from us."""

    url: str
    version: str = ""
    trouble: str = ""


def server_version(kubelet: Kubelet) -> Server | None:
    """Returns None if the kubelet has no kubeconfig, or we cannot use it."""
    kubeconfig = read_kubeconfig(kubelet.kubeconfig)
    if kubeconfig is None:
        return None
    try:
        answer = api_get(kubeconfig, "/version")
    except ApiUnreachable as error:
        return Server(kubeconfig.url, trouble=str(error))
    if answer.status >= 500:
        return Server(kubeconfig.url, trouble=f"it answers {answer.status}")
    return Server(kubeconfig.url, str(answer.json().get("gitVersion", "")))
