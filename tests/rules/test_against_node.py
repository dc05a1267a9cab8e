import os
import socket

import pytest

from manifestctl.checking.hosts import NodeHost
from manifestctl.node.cri import Container, ContainerState
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.node import Node
from manifestctl.rules import against_node

KUBELET = Kubelet(1, "/absent", 20, "node1", "", "/absent")
# This process stands in for the container's.
OURS = Container("id", "sandbox", "web", 0, ContainerState.RUNNING, pid=os.getpid())


def test_only_a_new_port_that_a_stranger_holds_is_in_use(monkeypatch):
    def rules(address="", old=False, ours=(), name="default/web"):
        containers = [{"ports": [{"hostPort": port, "hostIP": address}]}]
        pod = {"metadata": {"name": "web"}, "spec": {"containers": containers}}
        monkeypatch.setattr(Node, "running_containers", lambda _: {name: ours})
        return [finding.rule for finding in against_node.ports(pod, pod if old else None, NodeHost(KUBELET))]

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert rules() == rules("127.0.0.1") == rules(ours=[OURS], name="default/other") == ["port-in-use"]
        assert rules("127.0.0.2") == rules(old=True) == rules(ours=[OURS]) == rules(ours=[OURS._replace(pid=0)]) == []


@pytest.mark.parametrize(
    ("path", "kind", "expected"),
    [
        ("file", "File", []),
        ("link", "File", []),
        ("file", "", []),
        ("new", "FileOrCreate", []),
        ("new/new", "DirectoryOrCreate", []),
        ("new", "", ["host-path-absent"]),
        ("new", "Socket", ["host-path-type"]),
        ("new/new", "FileOrCreate", ["host-path-type"]),
        ("file", "DirectoryOrCreate", ["host-path-type"]),
        ("file/new", "DirectoryOrCreate", ["host-path-type"]),
        ("", "File", ["host-path-type"]),
    ],
)
def test_host_paths(tmp_path, path, kind, expected):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("file")
    volumes = [{"name": name, "hostPath": {"path": str(tmp_path / path), "type": kind}} for name in ("used", "unused")]
    pod = {"spec": {"volumes": volumes, "containers": [{"volumeMounts": [{"name": "used"}]}]}}
    assert [finding.rule for finding in against_node.host_paths(pod, NodeHost())] == expected
