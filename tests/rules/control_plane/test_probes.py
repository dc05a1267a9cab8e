import pytest

from tests.rules.control_plane.manifests import container, findings, kubeadm_pod, rules

PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


def with_probes(pod, **action):
    for name in container(pod).keys() & PROBES:
        container(pod)[name]["httpGet"].update(action)
    return pod


@pytest.mark.parametrize(
    ("pod", "fix"),
    [
        (kubeadm_pod("api", "--secure-port=7443"), "set the containerPort named probe-port to 7443"),
        (kubeadm_pod("api", "--secure-port=7443", release="1.29"), "set the port of each probe to 7443"),
        (kubeadm_pod("manager", "--secure-port=0"), "remove the flag"),
        (with_probes(kubeadm_pod("scheduler"), port=10251), "10259"),
        (with_probes(kubeadm_pod("api"), scheme="HTTP"), "set the scheme to HTTPS"),
        (kubeadm_pod("api", "--bind-address=127.0.0.1"), "set the host to 127.0.0.1"),
        (kubeadm_pod("manager", "--bind-address=192.0.2.10"), "set the host to 192.0.2.10"),
        (with_probes(kubeadm_pod("manager"), host=""), "set the host to 127.0.0.1"),
        (kubeadm_pod("api", "--anonymous-auth=false"), "--authentication-config"),
        (kubeadm_pod("api", "--authorization-mode=Node,RBAC,AlwaysAllow"), "Node,RBAC"),
        (kubeadm_pod("api", "--authorization-mode=Node"), "Node,RBAC"),
        (kubeadm_pod("etcd", "--listen-metrics-urls=http://127.0.0.1:2382"), "2382"),
        (kubeadm_pod("etcd", "--listen-metrics-urls=http://192.0.2.10:2381"), "set the host to 192.0.2.10"),
        (kubeadm_pod("etcd", "--listen-metrics-urls=https://127.0.0.1:2381"), "set the scheme to HTTPS"),
        (kubeadm_pod("etcd", "!listen-metrics-urls"), "--listen-metrics-urls=http://127.0.0.1:2381"),
        (with_probes(kubeadm_pod("etcd"), port=2379, scheme="HTTPS"), "--listen-metrics-urls"),
        (kubeadm_pod("etcd", release="1.31", tag=":3.5.10-0"), "/health"),
    ],
)
def test_probes_that_cannot_succeed_share_one_error(pod, fix):
    (finding,) = findings(pod)
    assert (finding.rule, finding.severity) == ("probe-mismatch", "error")
    assert fix in finding.fix


@pytest.mark.parametrize(
    "pod",
    [
        with_probes(kubeadm_pod("api", "--secure-port=7443"), port=7443),
        with_probes(kubeadm_pod("api", "--secure-port=7443"), host="192.0.2.99"),
        with_probes(kubeadm_pod("api", "--bind-address=192.0.2.10"), host=""),
        with_probes(kubeadm_pod("manager"), host="localhost"),
        with_probes(kubeadm_pod("manager"), host="0.0.0.0"),
        kubeadm_pod("api", "--secure-port=$(PORT)"),
        kubeadm_pod("manager", "--bind-address=::"),
        kubeadm_pod("etcd", "--listen-metrics-urls=http://0.0.0.0:2381"),
        with_probes(kubeadm_pod("scheduler", tag=":v1.15.3"), port=10251, scheme="HTTP"),
        with_probes(
            kubeadm_pod("api", "--anonymous-auth=false"), httpHeaders=[{"name": "Authorization", "value": "x"}]
        ),
    ],
)
def test_probes_that_may_succeed(pod):
    assert rules(pod) == []


def test_a_sidecar_may_answer_for_the_server():
    pod = with_probes(kubeadm_pod("api", "--anonymous-auth=false"), port=3990, scheme="HTTP")
    pod["spec"]["containers"].append({"name": "healthcheck", "image": "healthcheck"})
    assert rules(pod) == []


def test_a_tcp_probe_needs_only_the_port():
    pod = kubeadm_pod("api", "--anonymous-auth=false")
    container(pod).update({name: {"tcpSocket": {"port": 6443}} for name in PROBES})
    assert rules(pod) == []
    container(pod)["readinessProbe"] = {"tcpSocket": {"port": 8080}}
    assert rules(pod) == ["warning probe-mismatch"]
