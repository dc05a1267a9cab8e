import os
import pickle
import socket

import pytest

from manifestctl.checking.file import CheckSettings, check_content
from manifestctl.checking.hosts import NO_HOST, NodeHost, PlannedHost, RootHost
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.rules.host import MAX_FILE_BYTES, FileKind
from tests.support import pod


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    (root / "etc").mkdir(parents=True)
    (root / "etc/file").write_text("inside")
    (root / "etc/loop").symlink_to("loop")
    (root / "etc/relative").symlink_to("../etc/file")
    os.mkfifo(root / "etc/fifo")
    with open(root / "etc/huge", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    return root


@pytest.mark.parametrize(
    ("name", "kind", "content"),
    [
        ("file", FileKind.FILE, b"inside"),
        ("relative", FileKind.FILE, b"inside"),
        ("huge", FileKind.FILE, None),
        ("fifo", FileKind.FIFO, None),
        ("", FileKind.DIRECTORY, None),
        ("none", FileKind.ABSENT, None),
        ("loop", FileKind.UNREACHABLE, None),
        ("file/below", FileKind.UNREACHABLE, None),
        ("nul\0", FileKind.UNKNOWN, None),
    ],
)
def test_every_host_tells_the_same_of_a_path(root, name, kind, content):
    for host, folder in ((NodeHost(), f"{root}/etc"), (RootHost(str(root)), "/etc")):
        for view in (host, PlannedHost(host, {"/other": b""}), pickle.loads(pickle.dumps(host))):
            assert (view.status(f"{folder}/{name}").kind, view.read(f"{folder}/{name}")) == (kind, content)
    assert (NO_HOST.status(f"{root}/etc/{name}").kind, NO_HOST.read(f"{root}/etc/{name}")) == (FileKind.UNKNOWN, None)


def test_no_link_leads_out_of_a_root(root):
    (root.parent / "outside").write_text("outside")
    for name, target in {"absolute": root.parent / "outside", "up": "../../outside", "top": "/"}.items():
        (root / "etc" / name).symlink_to(target)
    host = RootHost(str(root))
    for path in ("/etc/absolute", "/etc/up", "/../outside", "/etc/top/../outside"):
        assert (host.status(path).kind, host.read(path)) == (FileKind.ABSENT, None)
    assert host.read("/etc/top/etc/file") == b"inside"
    assert (host.names("/etc/top/.."), host.link("/etc/top/etc/up")) == (["etc"], "../../outside")
    assert host.display_path("/etc/relative") == f"{root}/etc/file"


def test_a_planned_change_shows_through_links_and_in_listings(root):
    host = PlannedHost(RootHost(str(root)), {"/etc/relative": b"new", "/etc/huge": None, "/etc/a/b": b"deep"})
    assert [host.read(path) for path in ("/etc/file", "/etc/relative", "/etc/a/b")] == [b"new", b"new", b"deep"]
    assert [host.status(path).kind for path in ("/etc/huge", "/etc/a")] == [FileKind.ABSENT, FileKind.DIRECTORY]
    assert (host.names("/etc"), host.names("/etc/a")) == (["a", "fifo", "file", "loop", "relative"], ["b"])
    assert (root / "etc/file").read_text() == "inside"


def test_the_node_knows_its_addresses_interfaces_and_listeners():
    host = NodeHost()
    assert "127.0.0.1" in host.addresses()
    assert host.interfaces() == {name for _, name in socket.if_nameindex()}
    with socket.create_server(("127.0.0.1", 0)) as server:
        [holder] = host.listeners(server.getsockname()[1], "127.0.0.1")
    assert (holder.address, holder.pod) == ("127.0.0.1", None)
    assert holder.process.endswith(f"(pid {os.getpid()})")


@pytest.mark.parametrize(
    ("config", "severity"),
    [
        ("shutdownGracePeriod: 0s", "note"),
        ("shutdownGracePeriod: 30s", "warning"),
        ("shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 9}]", "warning"),
    ],
)
def test_a_priority_class_alone_is_a_warning_only_with_graceful_shutdown(tmp_path, config, severity):
    (tmp_path / "config.yaml").write_text(config)
    kubelet = Kubelet(0, str(tmp_path), 20, "node1", "1.34.3", "", config_files=(str(tmp_path / "config.yaml"),))
    policy = CheckSettings(NEWEST_RECORDED, "node1", 20, NodeHost(kubelet))
    findings = check_content("a.yaml", f"{pod()}  priorityClassName: a\n".encode(), policy).findings
    assert [(finding.rule, finding.severity) for finding in findings] == [("priority-class-only", severity)]
