"""Checks a pod against its node, before its manifest is written."""

from manifestctl.findings import Finding, Json
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.node import Node
from manifestctl.rules import against_node, confinement
from manifestctl.rules.host import Host


def preflight(pod: Json, kubelet: Kubelet, host: Host, old_pod: Json | None = None) -> list[Finding]:
    """`pod` replaces `old_pod`, and the kubelet accepts both. A runtime that does not answer is a warning."""
    findings = [] if kubelet.pid else [kubelet_down(kubelet)]
    findings += against_node.host_paths(pod, host)
    findings += confinement.profiles(pod, kubelet.root_dir, host)
    findings += confinement.users(pod, host)
    try:
        Node(kubelet).sandbox_ids()
    except RuntimeUnavailable as error:
        return [*findings, runtime_down(error)._replace(severity="warning")]
    return [*findings, *against_node.images(pod, host), *against_node.ports(pod, old_pod, host)]


def kubelet_down(kubelet: Kubelet) -> Finding:
    return against_node.kubelet_down(kubelet.unit, " ".join(kubelet.restart_command))


def runtime_down(error: RuntimeUnavailable) -> Finding:
    return against_node.runtime_down(str(error), error.hint)
