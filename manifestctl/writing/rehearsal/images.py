"""Finds the unpacked layers of the node's images, and the programs that a rehearsal needs."""

import json
import os
import re
import shutil
from contextlib import closing, suppress
from typing import Any, NamedTuple

from manifestctl.findings import Json
from manifestctl.node import proc
from manifestctl.node.cri import CALL_SECONDS, Container
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.files import read_text
from manifestctl.node.node import Node
from manifestctl.node.rpc import CallFailed, Channel
from manifestctl.writing.rehearsal.model import CannotRehearse

SNAPSHOTS = "/containerd.services.snapshots.v1.Snapshots"
VIEW = {"snapshotter": "overlayfs", "key": "manifestctl-rehearsal"}
SWEEP_SECONDS = 2.0
# sudo's PATH may lack these.
PROGRAM_FOLDERS = (
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/libexec/crio"
    ":/var/lib/rancher/rke2/bin:/var/lib/rancher/k3s/data/current/bin"
)


class UnpackedImage(NamedTuple):
    """`layers` are directories, the topmost first. `config` is the image's own: Entrypoint, Env, User and so on."""

    layers: tuple[str, ...]
    config: Json

    def user(self, security: Json) -> Json:
        """Returns who a container with this security context runs as, in the form of an OCI config."""
        named = self.config.get("User") or "0"
        user, _, group = str(security.get("runAsUser", named)).partition(":")
        group = str(security.get("runAsGroup", group))
        accounts, groups = self._table("passwd"), self._table("group")
        account = next((row for row in accounts if user in (row[0], row[2])), [user, "", user, "0"])
        group = next((row[2] for row in groups if row[0] == group), group or account[3])
        if not (account[2].isdecimal() and group.isdecimal()):
            raise CannotRehearse(f"its image does not have the user {named}")
        further = [int(row[2]) for row in groups if account[0] in row[3].split(",") and row[2].isdecimal()]
        further += [*security.get("supplementalGroups", ()), security.get("fsGroup", int(group))]
        return {"uid": int(account[2]), "gid": int(group), "additionalGids": further}

    def _table(self, name: str) -> list[list[str]]:
        text = next(filter(None, (read_text(f"{layer}/etc/{name}") for layer in self.layers)), "")
        return [line.split(":") for line in text.splitlines() if line.count(":") >= 3]


def running_containers(kubelet: Kubelet) -> list[Container]:
    return [container for containers in Node(kubelet).running_containers().values() for container in containers]


def find_program(name: str) -> str:
    if path := shutil.which(name, path=f"{PROGRAM_FOLDERS}:{os.environ.get('PATH', '/bin')}"):
        return path
    raise CannotRehearse(f"{name} was not found on this node")


def container_details(kubelet: Kubelet, container: Container) -> Json:
    """Returns the free-form part of its status, which is empty if it has gone."""
    with suppress(CallFailed):
        method = "/runtime.v1.RuntimeService/ContainerStatus"
        return _info(_call(kubelet.runtime_socket, method, "Lookup", "ContainerAnswer", id=container.id, verbose=True))
    return {}


def unpacked_image(name: str, kubelet: Kubelet, running: list[Container]) -> UnpackedImage:
    socket, method = kubelet.image_socket or kubelet.runtime_socket, "/runtime.v1.ImageService/ImageStatus"
    try:
        answer = _call(socket, method, "ImageQuery", "ImageAnswer", image={"image": name}, verbose=True)
        if not answer.image.id:
            raise CannotRehearse(f"the image {name} is not on this node; --pull fetches it first")
        info, names = _info(answer), {answer.image.id, *answer.image.digests}
        layers = next(filter(None, (_layers_in_use(one) for one in running if one.image_ref in names)), ())
        if not layers and "chainID" in info:
            layers = _layers_of_snapshot(info["chainID"], kubelet)
    except CallFailed as error:
        raise CannotRehearse(f"the container runtime does not show the files of {name}: {error}") from None
    if not layers or "imageSpec" not in info:
        raise CannotRehearse(f"the container runtime does not show the files of {name}")
    return UnpackedImage(layers, info["imageSpec"].get("config") or {})


def remove_leftovers(kubelet: Kubelet) -> None:
    """Removes the view of an image, which stays if a rehearsal is killed between making and removing it."""
    with suppress(CallFailed):
        _call(kubelet.runtime_socket, f"{SNAPSHOTS}/Remove", "SnapshotQuery", "Empty", SWEEP_SECONDS, **VIEW)


def _layers_in_use(container: Container) -> tuple[str, ...]:
    """Reads them from a container's root, which needs nothing of the runtime."""
    root = re.search(r"^(?:\S+ ){4}/ .* - overlay \S+ (\S+)$", proc.read(container.pid, "mountinfo"), re.MULTILINE)
    return _layers(root[1].split(",")) if root else ()


def _layers_of_snapshot(chain: str, kubelet: Kubelet) -> tuple[str, ...]:
    """containerd names the layers only in a view. They are the image's, so the view can go at once."""
    remove_leftovers(kubelet)
    try:
        method = f"{SNAPSHOTS}/View"
        (mount,) = _call(kubelet.runtime_socket, method, "SnapshotQuery", "SnapshotMounts", parent=chain, **VIEW).mounts
    finally:
        remove_leftovers(kubelet)
    return (mount.source,) if mount.type == "bind" else _layers(list(mount.options))


def _layers(options: list[str]) -> tuple[str, ...]:
    values = (option.partition("=")[2] for option in options if option.startswith(("lowerdir=", "lowerdir+=")))
    layers = tuple(layer for value in values for layer in value.split(":"))
    # A runtime mounts an image of very many layers by relative paths.
    return layers if all(os.path.isabs(layer) and os.path.isdir(layer) for layer in layers) else ()


def _call(
    socket: str, method: str, request: str, answer: str, seconds: float = CALL_SECONDS, /, **fields: object
) -> Any:
    with closing(Channel(f"unix:{socket}", headers=(("containerd-namespace", "k8s.io"),))) as channel:
        return channel.call(method, request, answer, seconds, **fields)


def _info(answer: Any) -> Json:
    return next((json.loads(pair.value) for pair in answer.info if pair.key == "info"), {})
