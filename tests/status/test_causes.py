import socket

import pytest

from manifestctl.node.health.judge import ContainerHealth, HealthState
from manifestctl.status.causes import with_causes
from manifestctl.status.pod_status import FileState, PodStatus
from tests.writing.simulation import container, decoded

UP, DOWN = HealthState.HEALTHY, HealthState.CRASHING


def causes(etcd, server, scheduler, port):
    rows = []
    for name, state in (("kube-apiserver", server), ("kube-scheduler", scheduler), ("etcd", etcd)):
        spec = decoded(container(command=[name, f"--etcd-servers=https://127.0.0.1:{port}"]))
        containers = (ContainerHealth(name, state),)
        rows += [PodStatus(name, f"{name}.yaml", state, containers=containers, spec=spec)] if state else []
    return [(pod.pod, pod.caused_by) for pod in with_causes(rows) if pod.state is not UP]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.mark.parametrize("etcd", [DOWN, FileState.MISSING])
def test_etcd_comes_first_as_the_cause(etcd, port):
    assert causes(etcd, DOWN, DOWN, port) == [("etcd", None), ("kube-apiserver", "etcd"), ("kube-scheduler", "etcd")]


def test_with_etcd_up_the_api_server_is_the_cause(port):
    assert causes(UP, DOWN, DOWN, port) == [("kube-apiserver", None), ("kube-scheduler", "kube-apiserver")]


def test_with_the_api_server_up_nothing_is_an_effect(port):
    assert causes(DOWN, UP, DOWN, port) == [("kube-scheduler", None), ("etcd", None)]


def test_an_etcd_that_is_no_pod_is_named_by_its_address():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        assert causes(None, DOWN, UP, port) == [("kube-apiserver", f"etcd at 127.0.0.1:{port}")]
