"""Finds what a node lacks for a pod that its kubelet accepts: host paths, images and free ports."""

import posixpath
from collections.abc import Iterator

from manifestctl.components.programs import component_of
from manifestctl.findings import Consequence, FieldPath, Finding, Json, start_failure
from manifestctl.pod.command_line import read_command_line
from manifestctl.pod.containers import containers_of
from manifestctl.rules.host import FileKind, Host

VOLUME_TYPES = {
    "Directory": FileKind.DIRECTORY,
    "DirectoryOrCreate": FileKind.DIRECTORY,
    "File": FileKind.FILE,
    "FileOrCreate": FileKind.FILE,
    "Socket": FileKind.SOCKET,
    "CharDevice": FileKind.CHARACTER_DEVICE,
    "BlockDevice": FileKind.BLOCK_DEVICE,
}
ANY_ADDRESS = ("0.0.0.0", "::")


def kubelet_down(unit: str, restart_command: str) -> Finding:
    effect = "containers keep running, but no change to a manifest takes effect, and nothing that ends is restarted"
    fix = f"see why with `journalctl -u {unit}`, then `{restart_command}`"
    return Finding("kubelet-down", "warning", "the kubelet is not running", fix=fix, effect=effect)


def runtime_down(message: str, fix: str) -> Finding:
    effect = "images, ports and containers cannot be checked"
    return Finding("runtime-unreachable", "error", message, fix=fix, effect=effect)


def host_paths(pod: Json, host: Host) -> Iterator[Finding]:
    """Checks the volumes that a container mounts. The kubelet sets up no others."""
    mounted = {mount["name"] for _, container in containers_of(pod) for mount in container.get("volumeMounts", ())}
    for index, volume in enumerate(pod["spec"].get("volumes", ())):
        if "hostPath" in volume and volume["name"] in mounted:
            source = volume["hostPath"]
            if finding := _host_path(source["path"], source.get("type", ""), host):
                yield finding._replace(field=("spec", "volumes", index, "hostPath", "path"))


def _host_path(path: str, wanted: str, host: Host) -> Finding | None:
    found = host.status(path)
    if found.kind is FileKind.ABSENT:
        return _absent_host_path(path, wanted, host)
    if found.kind is FileKind.UNREACHABLE:
        return _unmountable(f"{path}: {found.reason}", "correct the path")
    if wanted not in VOLUME_TYPES or found.kind in (VOLUME_TYPES[wanted], FileKind.UNKNOWN):
        return None
    message = f"{path} is {found.kind}, but the volume's type is {wanted}"
    return _unmountable(message, f"put {VOLUME_TYPES[wanted]} there, or correct the path or the type")


def _absent_host_path(path: str, wanted: str, host: Host) -> Finding | None:
    parent = posixpath.dirname(path.rstrip("/"))
    if not wanted:
        effect = "the runtime creates an empty directory in its place, even where a file is meant"
        message, fix = f"{path} does not exist on this node", "create it, or say `type: DirectoryOrCreate`"
        return Finding("host-path-absent", "warning", message, fix=fix, effect=effect)
    if wanted == "FileOrCreate" and host.status(parent).kind is not FileKind.DIRECTORY:
        return _unmountable(f"{parent} does not exist, and FileOrCreate makes no directories", "create the directory")
    if wanted.endswith("OrCreate"):
        return None
    return _unmountable(f"{path} does not exist on this node", f"put {VOLUME_TYPES[wanted]} there, or correct the path")


def _unmountable(message: str, fix: str) -> Finding:
    effect = "the volume cannot be mounted, so no container starts and there is no log"
    return start_failure("host-path-type", message, (), fix, effect)


def images(pod: Json, host: Host) -> Iterator[Finding]:
    for field, container in containers_of(pod):
        if host.has_image(container["image"]) is not False:
            continue
        finding = Finding(
            "image-absent",
            "warning",
            f"the image {container['image']} is not on this node",
            (*field, "image"),
            fix="check the name, and fetch the image first, for example with --pull",
            effect="the pod is down while the kubelet pulls it, and stays down if the pull fails",
        )
        if container.get("imagePullPolicy") == "Never":
            effect = "with imagePullPolicy Never, the container cannot start"
            yield finding._replace(severity="error", effect=effect, consequence=Consequence.NO_START)
        else:
            yield finding


def ports(pod: Json, old_pod: Json | None, host: Host) -> Iterator[Finding]:
    """Finds the new ports that are taken, unless by the containers that the change will stop."""
    known = {(protocol, number) for _, protocol, number, _ in _host_ports(old_pod)} if old_pod else set()
    ours = {_name(pod), _name(old_pod or pod)}
    for field, protocol, number, address in _host_ports(pod):
        if (protocol, number) in known:
            continue
        holders = host.listeners(number, address, protocol) or ()
        if rival := next((holder for holder in holders if holder.pod not in ours), None):
            known.add((protocol, number))
            # A pod in the host's network that names no address may bind one that is still free.
            is_certain = bool(address) or rival.address in ANY_ADDRESS or not pod["spec"].get("hostNetwork")
            yield Finding(
                "port-in-use",
                "error" if is_certain else "warning",
                f"{rival.process} already listens on port {number}/{protocol.upper()} at {rival.address}",
                field,
                fix="stop that process, or choose another port",
                effect="the container and that process compete for the port, and probes may reach the wrong one",
            )


def _host_ports(pod: Json) -> Iterator[tuple[FieldPath, str, int, str]]:
    """Yields the declared ports, and those that flags open. Under hostNetwork, every containerPort is a hostPort."""
    for field, container in containers_of(pod):
        line = read_command_line(field, container) if pod["spec"].get("hostNetwork") else None
        declared = {port.get("hostPort") for port in container.get("ports", ())}
        for listener in component_of(pod, line).listeners if line else ():
            if line and listener.port and listener.port not in declared and (flag := line.flag(listener.flag)):
                default = "" if line.flag("bind-address") else ANY_ADDRESS[0]
                yield flag.value_field, "tcp", listener.port, listener.host or default
        for index, port in enumerate(container.get("ports", ())):
            if port.get("hostPort") and (protocol := port.get("protocol", "TCP").lower()) != "sctp":
                yield (*field, "ports", index), protocol, port["hostPort"], port.get("hostIP", "")


def _name(pod: Json) -> str:
    return f"{pod['metadata'].get('namespace') or 'default'}/{pod['metadata']['name']}"
