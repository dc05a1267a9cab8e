"""What only the node can tell about a pod, before its manifest is written."""

import os
import stat
from collections.abc import Iterator, Sequence

from manifestctl.errors import describe
from manifestctl.findings import FieldPath, Finding, Json
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.ports import listeners
from manifestctl.node.runtime import Container, Runtime, RuntimeUnavailable
from manifestctl.pod.containers import containers_of

TYPES = {
    "Directory": stat.S_IFDIR,
    "DirectoryOrCreate": stat.S_IFDIR,
    "File": stat.S_IFREG,
    "FileOrCreate": stat.S_IFREG,
    "Socket": stat.S_IFSOCK,
    "CharDevice": stat.S_IFCHR,
    "BlockDevice": stat.S_IFBLK,
}
NOUNS = {
    stat.S_IFDIR: "a directory",
    stat.S_IFREG: "a file",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a character device",
    stat.S_IFBLK: "a block device",
}


def preflight(pod: Json, kubelet: Kubelet, runtime: Runtime, old_pod: Json | None = None) -> list[Finding]:
    """`pod` and `old_pod`, the one that it replaces, are accepted ones. Never raises for the runtime."""
    findings = [*([] if kubelet.pid else [kubelet_down(kubelet)]), *host_paths(pod)]
    try:
        findings += images(pod, runtime)
        findings += ports(pod, old_pod, _running([pod, old_pod or pod], kubelet, runtime))
    except RuntimeUnavailable as error:
        findings.append(runtime_down(error)._replace(severity="warning"))
    return findings


def kubelet_down(kubelet: Kubelet) -> Finding:
    effect = "containers keep running, but no change to a manifest takes effect, and nothing that ends is restarted"
    fix = f"see why with `journalctl -u {kubelet.unit}`, then `{' '.join(kubelet.restart_command)}`"
    return Finding("kubelet-down", "warning", "the kubelet is not running", fix=fix, effect=effect)


def runtime_down(error: RuntimeUnavailable) -> Finding:
    effect = "images, ports and containers cannot be checked"
    return Finding("runtime-unreachable", "error", str(error), fix=error.hint, effect=effect)


def host_paths(pod: Json) -> Iterator[Finding]:
    """The kubelet sets up only the volumes that a container mounts."""
    mounted = {mount["name"] for _, container in containers_of(pod) for mount in container.get("volumeMounts", ())}
    for index, volume in enumerate(pod["spec"].get("volumes", ())):
        if "hostPath" in volume and volume["name"] in mounted:
            source = volume["hostPath"]
            if finding := _host_path(source["path"], source.get("type", "")):
                yield finding._replace(field=("spec", "volumes", index, "hostPath", "path"))


def _host_path(path: str, wanted: str) -> Finding | None:
    try:
        found = stat.S_IFMT(os.stat(path).st_mode)
    except (PermissionError, ValueError):
        return None
    except FileNotFoundError:
        return _absent_host_path(path, wanted)
    except OSError as error:
        return _unmountable(f"{path}: {describe(error)}", "correct the path")
    if wanted not in TYPES or TYPES[wanted] == found:
        return None
    message = f"{path} is {NOUNS.get(found, 'a FIFO')}, but the volume's type is {wanted}"
    return _unmountable(message, f"put {NOUNS[TYPES[wanted]]} there, or correct the path or the type")


def _absent_host_path(path: str, wanted: str) -> Finding | None:
    parent = os.path.dirname(path.rstrip("/"))
    if not wanted:
        effect = "the runtime creates an empty directory in its place, even where a file is meant"
        message, fix = f"{path} does not exist on this node", "create it, or say `type: DirectoryOrCreate`"
        return Finding("host-path-absent", "warning", message, fix=fix, effect=effect)
    if wanted == "FileOrCreate" and not os.path.isdir(parent):
        return _unmountable(f"{parent} does not exist, and FileOrCreate makes no directories", "create the directory")
    if wanted.endswith("OrCreate"):
        return None
    return _unmountable(f"{path} does not exist on this node", f"put {NOUNS[TYPES[wanted]]} there, or correct the path")


def _unmountable(message: str, fix: str) -> Finding:
    effect = "the volume cannot be mounted, so no container starts and there is no log"
    return Finding("host-path-type", "error", message, fix=fix, effect=effect)


def absent_images(pod: Json, runtime: Runtime) -> list[str]:
    names = dict.fromkeys(container["image"] for _, container in containers_of(pod))
    return [name for name in names if not _has_image(name, runtime)]


def _has_image(name: str, runtime: Runtime) -> bool:
    try:
        return runtime.image(name) is not None
    except RuntimeUnavailable as error:
        # The runtime answers a malformed name with an error.
        if error.code in ("UNKNOWN", "INVALID_ARGUMENT", "NOT_FOUND"):
            return False
        raise


def images(pod: Json, runtime: Runtime) -> Iterator[Finding]:
    absent = absent_images(pod, runtime)
    for field, container in containers_of(pod):
        if container["image"] in absent:
            never = container.get("imagePullPolicy") == "Never"
            yield Finding(
                "image-absent",
                "error" if never else "warning",
                f"the image {container['image']} is not on this node",
                (*field, "image"),
                fix="check the name, and fetch the image first, for example with --pull",
                effect="with imagePullPolicy Never, the container cannot start"
                if never
                else "the pod is down while the kubelet pulls it, and stays down if the pull fails",
            )


def ports(pod: Json, old_pod: Json | None, ours: Sequence[Container]) -> Iterator[Finding]:
    """New ports that something listens on, other than `ours`, the containers that the change will stop."""
    known = {(protocol, number) for _, protocol, number, _ in _host_ports(old_pod)} if old_pod else set()
    # Without a pid, a listener of the old pod would be taken for a stranger's.
    if not all(container.pid for container in ours):
        return
    for field, protocol, number, host in _host_ports(pod):
        found = [] if (protocol, number) in known else listeners(number, host, protocol)
        if rival := next((one for one in found if not any(map(one.belongs_to, ours))), None):
            # A pod in the host's network that names no address may bind one that is still free.
            is_certain = bool(host) or rival.address.is_unspecified or not pod["spec"].get("hostNetwork")
            yield Finding(
                "port-in-use",
                "error" if is_certain else "warning",
                f"{rival.describe()} already listens on port {number}/{protocol.upper()} at {rival.address}",
                field,
                fix="stop that process, or choose another port",
                effect="the container and that process compete for the port, and probes may reach the wrong one",
            )


def _host_ports(pod: Json) -> Iterator[tuple[FieldPath, str, int, str]]:
    """Under hostNetwork, defaulting has already made every containerPort a hostPort."""
    for field, container in containers_of(pod):
        for index, port in enumerate(container.get("ports", ())):
            if port.get("hostPort") and (protocol := port.get("protocol", "TCP").lower()) != "sctp":
                yield (*field, "ports", index), protocol, port["hostPort"], port.get("hostIP", "")


def _running(pods: Sequence[Json], kubelet: Kubelet, runtime: Runtime) -> list[Container]:
    names = {f"{pod['metadata'].get('namespace') or 'default'}/{pod['metadata']['name']}" for pod in pods}
    sandboxes = [sandbox for sandbox in runtime.sandboxes() if sandbox.pod(kubelet.node_name) in names]
    return [one for sandbox in sandboxes for one in runtime.containers(sandbox.id) if one.state == "running"]
