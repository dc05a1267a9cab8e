"""Answers the questions of NodeHost that need the container runtime. Each returns None where it cannot tell."""

from collections.abc import Mapping, Sequence

from manifestctl.node import cri, ports
from manifestctl.node.cri import Container, ContainerState, Runtime, RuntimeUnavailable
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.rules.host import PortHolder


def has_image(name: str, kubelet: Kubelet) -> bool | None:
    try:
        with Runtime.of(kubelet) as runtime:
            return cri.has_image(name, runtime)
    except RuntimeUnavailable:
        return None


def listeners(port: int, address: str, protocol: str, kubelet: Kubelet | None) -> list[PortHolder] | None:
    sockets = ports.listeners(port, address, protocol)
    try:
        running = _running_containers(kubelet) if sockets and kubelet else {}
    except RuntimeUnavailable:
        return None
    return port_holders(sockets, running)


def port_holders(
    sockets: Sequence[ports.ListeningSocket], running: Mapping[str, Sequence[Container]]
) -> list[PortHolder] | None:
    # Without a pid, a pod's own listener would be taken for a stranger's.
    if not all(container.pid for containers in running.values() for container in containers):
        return None
    holders = []
    for socket in sockets:
        pod = next((pod for pod, containers in running.items() if any(map(socket.belongs_to, containers))), None)
        holders.append(PortHolder(str(socket.address), socket.describe(), pod))
    return holders


def _running_containers(kubelet: Kubelet) -> dict[str, list[Container]]:
    running: dict[str, list[Container]] = {}
    with Runtime.of(kubelet) as runtime:
        for sandbox in runtime.sandboxes():
            containers = [one for one in runtime.containers(sandbox.id) if one.state is ContainerState.RUNNING]
            running.setdefault(sandbox.pod(kubelet.node_name), []).extend(containers)
    return running
