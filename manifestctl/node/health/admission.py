"""Finds out whether the kubelet has refused to admit a pod. That is final: it never tries the pod again."""

import re
from contextlib import suppress
from urllib.parse import quote

from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.kube_api.client import ApiUnreachable, api_get
from manifestctl.node.kube_api.kubeconfig import read_kubeconfig
from manifestctl.node.kube_api.users import admin_kubeconfigs
from manifestctl.node.logs.container import epoch_of
from manifestctl.node.logs.journal import logged_refusal

# The reasons of the events with which the kubelet refuses a pod.
REFUSALS = re.compile(
    r"OutOf.+|Node(Ports|Affinity|Name)|PodOS\w+|SysctlForbidden|AppArmor|\w*(Admission|Affinity|Alignment)Error"
)


def admission_refusal(kubelet: Kubelet, pod: str, since: float) -> str:
    """Returns the kubelet's reason for refusing `pod`, which is `namespace/name`, or an empty string.

    Older kubelets log most refusals only from --v=2, so the API server's events are asked too.
    """
    return logged_refusal(kubelet, pod, since) or _reported_refusal(kubelet, pod, since)


def _reported_refusal(kubelet: Kubelet, pod: str, since: float) -> str:
    namespace, _, name = pod.partition("/")
    selector = quote(f"type=Warning,involvedObject.name={name}-{kubelet.node_name}")
    for kubeconfig in filter(None, map(read_kubeconfig, admin_kubeconfigs(kubelet))):
        with suppress(ApiUnreachable):
            answer = api_get(kubeconfig, f"/api/v1/namespaces/{namespace}/events?fieldSelector={selector}", seconds=1)
            for event in answer.json().get("items") or ():
                # An event's time has whole seconds.
                is_new = (epoch_of(event.get("lastTimestamp") or "") or 0) >= int(since)
                if is_new and REFUSALS.fullmatch(event.get("reason", "")):
                    return str(event.get("message") or event["reason"])
    return ""
