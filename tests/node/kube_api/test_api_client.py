import socket
import sys
import time
from pathlib import Path

import pytest

from manifestctl.node.kube_api.client import ApiUnreachable, api_get, read_kubeconfig
from manifestctl.node.kube_api.users import ApiUser, try_users
from tests.node.kube_api.api_server import api_server, issue


@pytest.fixture
def server(tmp_path):
    with api_server(tmp_path) as started:
        yield started


@pytest.mark.parametrize("start", ["", "\ufeff---\r\n"])
def test_the_request_is_made_as_the_kubeconfigs_user(server, start):
    path = Path(server.kubeconfig("kubelet"))
    path.write_text(start + path.read_text())
    assert api_get(read_kubeconfig(str(path)), "/x", 60).json() == {"user": "kubelet", "path": "/x"}


@pytest.mark.parametrize(
    "text", ["", "[]", "clusters: 5", "clusters: [{name: null, cluster: {server: 'https://a:b'}}]"]
)
def test_a_file_that_is_no_kubeconfig_is_none(tmp_path, text):
    (tmp_path / "a.conf").write_text(text)
    assert read_kubeconfig(str(tmp_path / "a.conf")) is None


@pytest.mark.parametrize(("fault", "words"), [({"days": -1}, "has expired"), ({"hosts": ["other"]}, "127.0.0.1")])
def test_a_bad_certificate_is_named(server, fault, words):
    server.present(**fault)
    with pytest.raises(ApiUnreachable, match=f"certificate is not accepted: .*{words}"):
        api_get(read_kubeconfig(server.kubeconfig("kubelet")), "/x", 60)


def test_an_answer_that_trickles_in_meets_the_deadline(server):
    server.answer = lambda *_: (200, (time.sleep(0.05) or b" " for _ in range(30)))
    with pytest.raises(ApiUnreachable, match="timed out"):
        api_get(read_kubeconfig(server.kubeconfig("kubelet")), "/x", 0.3)


def test_a_load_balancer_is_passed_by_but_its_name_is_verified(server):
    users = [ApiUser(server.kubeconfig("kubelet", "balancer.invalid"))]
    assert [access.fault for access in try_users(users, ("127.0.0.1", server.port))] == [""]
    server.present(hosts=["127.0.0.1"])
    (access,) = try_users(users, ("127.0.0.1", server.port))
    assert ("balancer.invalid" in access.fault, access.is_refusal, access.may_be_foreign) == (True, True, False)


def test_a_load_balancer_on_the_servers_own_port_is_passed_by(server):
    server.present(hosts=["127.0.0.2"])
    with socket.create_server(("127.0.0.2", server.port)):
        users = [ApiUser(server.kubeconfig("kubelet", "127.0.0.2"))]
        assert [access.fault for access in try_users(users, ("127.0.0.1", server.port))] == [""]


def test_an_address_that_can_only_be_bound_is_not_this_nodes(node):
    node.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_nonlocal_bind", check=True)
    code = "from manifestctl.node.discovery.address import *; print(*map(is_this_node, ['192.0.2.10', '192.0.2.1']))"
    assert node.run(sys.executable, "-c", code).stdout == "True False\n"


def test_a_kubeconfig_of_another_cluster_is_marked(server):
    users = [ApiUser(server.kubeconfig("kubelet", "balancer.invalid", issue("another authority")))]
    assert [access.may_be_foreign for access in try_users(users, ("127.0.0.1", server.port))] == [True]
