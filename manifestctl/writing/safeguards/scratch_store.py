"""Gives the rehearsal an etcd on a node whose API server uses an external one."""

import os
from collections.abc import Sequence
from contextlib import suppress

from manifestctl.components.api_server import ApiServer
from manifestctl.components.etcd import Etcd
from manifestctl.findings import Json
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.node import Node
from manifestctl.pod.launch import image_name
from manifestctl.writing.rehearsal.images import find_program
from manifestctl.writing.rehearsal.model import CannotRehearse


def with_scratch_store(pods: Sequence[Json], kubelet: Kubelet) -> list[Json]:
    """Adds one from an image of etcd on the node, or else from the host's program, and points the API server at it."""
    server = next(filter(None, map(ApiServer.of, pods)), None)
    if not server or server.line.launch.script or any(map(Etcd.of, pods)):
        return list(pods)
    images = []
    with suppress(RuntimeUnavailable):
        images = [name for name in Node(kubelet).runtime.image_names() if image_name({"image": name}) == Etcd.program]
    try:
        folder = "" if images else os.path.dirname(os.path.realpath(find_program(Etcd.program)))
    except CannotRehearse:
        return list(pods)
    store = Etcd.scratch(max(images, default=server.line.container["image"]), folder)
    return [*(one.on_scratch_etcd() if (one := ApiServer.of(pod)) else pod for pod in pods), store]
