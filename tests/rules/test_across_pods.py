"""Pods against each other, against the node's addresses, and against the cluster's allocations."""

import json

import pytest

from manifestctl.rules.control_plane import change_advice
from manifestctl.rules.host import Allocation
from tests.rules.certificates.pki import ADDRESS, issue, kubeconfig
from tests.rules.control_plane.manifests import container, kubeadm_pod, rules, subject

MISMATCH = "server-mismatch kube-apiserver.yaml"


@pytest.mark.parametrize(
    ("servers", "expected"),
    [
        (f"https://{ADDRESS}:2379", []),
        ("https://localhost:2379", []),
        ("127.0.0.1:2379", []),
        ("https://etcd.example:2479", []),
        ("unix:///run/etcd.sock", []),
        ("https://127.0.0.1:2380", [f"error {MISMATCH}"]),
        (f"https://{ADDRESS}:2380", [f"error {MISMATCH}"]),
        ("http://127.0.0.1:2379", [f"error {MISMATCH}"]),
        ("https://[::1]:2379", [f"error {MISMATCH}"]),
        ("https://127.0.0.1:2479,https://192.0.2.11:2379", [f"warning {MISMATCH}"]),
    ],
)
def test_etcd_servers_are_held_against_what_etcd_listens_on(plane, servers, expected):
    plane.change("api", f"--etcd-servers={servers}")
    assert plane.found() == expected


def test_a_change_to_etcd_shows_on_the_api_server(plane):
    plane.change("etcd", f"--listen-client-urls=https://{ADDRESS}:2379")
    assert plane.found() == [f"error {MISMATCH}"]
    (plane.folder / "manifests/etcd.yaml").unlink()
    assert plane.found() == []


@pytest.mark.parametrize(
    "changes", [["!etcd-certfile", "!etcd-keyfile"], ["--etcd-servers-overrides=/events#https://127.0.0.1:2382"]]
)
def test_other_ways_to_miss_etcd(plane, changes):
    plane.change("api", *changes)
    assert plane.found() == [f"error {MISMATCH}"]


def balancer(plane, program, config):
    path = {"haproxy": "/usr/local/etc/haproxy", "nginx": "/etc/nginx"}[program]
    plane.put(f"lb/{'haproxy.cfg' if program == 'haproxy' else 'nginx.conf'}", config)
    main = {"name": "lb", "image": f"docker.io/library/{program}:1", "volumeMounts": [{"name": "c", "mountPath": path}]}
    volumes = [{"name": "c", "hostPath": {"path": "/etc/kubernetes/lb", "type": "Directory"}}]
    spec = {"hostNetwork": True, "containers": [main], "volumes": volumes}
    plane.put_pod({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "lb"}, "spec": spec})


def test_a_kubeconfig_with_another_port_is_right_behind_a_load_balancer(plane):
    plane.put("scheduler.conf", kubeconfig(plane.ca, issue("scheduler", plane.ca), f"https://{ADDRESS}:8443"))
    assert plane.found() == ["warning server-mismatch kube-scheduler.yaml"]
    balancer(plane, "haproxy", "frontend api\n  bind *:8443\n")
    assert plane.found() == []


@pytest.mark.parametrize(
    ("program", "line", "clashes"),
    [
        ("haproxy", "bind :6443 ssl", True),
        ("haproxy", "bind 192.0.2.100:8443,192.0.2.100:6443\r", True),
        ("haproxy", "bind ipv6@:::6443", True),
        ("haproxy", "# bind *:6443", False),
        ("haproxy", "bind quic4@:6443", False),
        ("haproxy", "bind 192.0.2.100:2379", False),
        ("haproxy", 'bind "*:${PORT}"', False),
        ("nginx", "listen 6443;", True),
        ("nginx", "listen   127.0.0.1:2379;", True),
        ("nginx", "listen 6443 udp;", False),
    ],
)
def test_a_load_balancer_on_a_port_of_the_control_plane(plane, program, line, clashes):
    balancer(plane, program, f"section\n\t{line}\n")
    assert plane.found() == ["error host-port-clash lb.yaml"] * clashes


@pytest.mark.parametrize(
    ("port", "expected"),
    [
        ({"containerPort": 6443}, ["error host-port-clash proxy.yaml"]),
        ({"containerPort": 2379}, ["warning host-port-clash proxy.yaml"]),
        ({"containerPort": 2379, "hostIP": "192.0.2.100"}, []),
        ({"containerPort": 6443, "protocol": "UDP"}, []),
    ],
)
def test_a_declared_port_is_held_against_those_that_only_flags_open(plane, port, expected):
    plane.put_pod(kubeadm_pod("api", release="1.31", tag=":v1.34.3"))
    spec = {"hostNetwork": True, "containers": [{"name": "c", "image": "envoy", "ports": [port]}]}
    plane.put_pod({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "proxy"}, "spec": spec})
    assert plane.found() == expected


def test_nothing_is_claimed_of_listeners_that_cannot_be_known(plane):
    api = kubeadm_pod("api", "--bind-address=$(IP)", "--etcd-servers-overrides=/events#https://127.0.0.1:2479")
    container(api)["env"] = [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}]
    plane.put_pod(api)
    balancer(plane, "haproxy", "bind 192.0.2.100:6443\n")
    main = {
        "name": "c",
        "image": "etcd:3.6.5",
        "command": ["sh", "-c", "export ETCD_LISTEN_CLIENT_URLS=https://[::]:2479; exec etcd"],
    }
    spec = {"hostNetwork": True, "containers": [main]}
    plane.put_pod({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "events"}, "spec": spec})
    assert plane.found() == []


def second_etcd(plane, name, *replacements):
    text = json.dumps(kubeadm_pod("etcd") | {"metadata": {"name": name}})
    for old, new in replacements:
        text = text.replace(old, new)
    plane.put_pod(json.loads(text))


def test_a_second_etcd_needs_every_port_changed_and_each_clash_shows_once(plane):
    moves = [("2379", "2479"), ("2380", "2480"), ("2381", "2481")]
    for kept in range(3):
        second_etcd(plane, "events", *moves[:kept], *moves[kept + 1 :])
        [finding] = plane.findings()
        assert (finding.rule, f"port {moves[kept][0]}" in finding.message) == ("host-port-clash", True)
    second_etcd(plane, "events", *moves)
    assert plane.found() == []


def test_the_manifests_of_many_nodes_in_one_directory_are_not_compared(plane):
    for number in range(4):
        second_etcd(plane, f"etcd-{number}", ("2381", f"248{number}"))
    assert plane.found() == []


def test_an_address_that_the_node_has_lost(plane):
    plane.host.has = {"127.0.0.1", "192.0.2.20"}
    assert plane.found() == ["error address-absent etcd.yaml"] * 2 + ["warning address-absent kube-apiserver.yaml"]
    assert all(ADDRESS in one.message and "it has 192.0.2.20" in one.message for one in plane.findings())
    plane.put("../../proc/sys/net/ipv4/ip_nonlocal_bind", "1\n")
    assert plane.found() == ["warning address-absent kube-apiserver.yaml"]


def test_probes_that_stay_behind_the_advertised_address(plane):
    pod = kubeadm_pod("api", "--advertise-address=192.0.2.20")
    assert rules(pod) == ["warning probe-mismatch"]
    plane.host.has = {"192.0.2.20"}
    assert [one for one in rules(pod, host=plane.host) if "certificate" not in one] == ["warning address-absent"]
    plane.host.has = {"192.0.2.20", ADDRESS}
    assert [one for one in rules(pod, host=plane.host) if "certificate" not in one] == []


def test_a_probe_of_a_port_name_that_does_not_exist():
    pod = kubeadm_pod("scheduler")
    container(pod)["livenessProbe"]["httpGet"]["port"] = "https"
    assert rules(pod) == ["warning unknown-probe-port"]
    del container(pod)["ports"]
    assert rules(pod) == ["warning unknown-probe-port", "error unknown-probe-port"]


def test_etcd_without_a_data_directory_unless_its_working_directory_is_mounted():
    pod = kubeadm_pod("etcd", "!data-dir")
    assert rules(pod) == ["error etcd-no-data-dir"]
    container(pod)["workingDir"] = "/var/lib/etcd"
    assert rules(pod) == []


@pytest.mark.parametrize(
    ("variables", "is_proxied"),
    [
        ({"https_proxy": "http://proxy:3128"}, True),
        ({"HTTPS_PROXY": "http://proxy:3128", "NO_PROXY": ".svc.cluster.local", "no_proxy": ".svc"}, True),
        ({"HTTPS_PROXY": "http://proxy:3128", "no_proxy": "localhost, .svc"}, False),
        ({"HTTPS_PROXY": "", "HTTP_PROXY": "http://proxy:3128"}, False),
    ],
)
def test_webhooks_behind_a_proxy(variables, is_proxied):
    pod = kubeadm_pod("api")
    container(pod)["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    assert rules(pod) == ["warning proxied-webhooks"] * is_proxied


NODES = {Allocation.NODES: [("node1", "10.244.1.0/24")]}
SERVICES = {Allocation.SERVICES: [("kube-system/dns", "10.96.0.10"), ("a/headless", "None"), ("a/extra", "10.1.0.1")]}


@pytest.mark.parametrize(
    ("new", "allocations", "expected"),
    [
        ("10.244.0.0/15", {}, []),
        ("10.244.0.0/17", {}, ["warning"]),
        ("10.244.0.0/17", NODES, []),
        ("10.245.0.0/16", NODES, ["error"]),
        ("10.96.0.0/12,fd00::/108", {}, []),
        ("10.96.0.0/16", {}, ["warning"]),
        ("10.96.0.0/16", SERVICES, []),
        ("10.96.1.0/24", SERVICES, ["error"]),
    ],
)
def test_a_range_is_held_against_what_is_allocated(plane, new, allocations, expected):
    def pod(cidr):
        if new.startswith("10.96"):
            return kubeadm_pod("api", *[f"--service-cluster-ip-range={cidr}"] * bool(cidr))
        return kubeadm_pod("manager", "--allocate-node-cidrs=true", f"--cluster-cidr={cidr or '10.244.0.0/16'}")

    plane.host.allocations = allocations
    found = list(change_advice(subject(pod(""), host=plane.host), subject(pod(new), host=plane.host)))
    assert [(one.severity, one.rule) for one in found] == [(severity, "range-moved") for severity in expected]
    assert not any("extra" in one.message for one in found)


def test_a_lost_address_comes_with_the_files_that_hold_it(plane):
    plane.host.has = {"192.0.2.20"}
    plane.put("../../var/lib/kubelet/kubeadm-flags.env", f"KUBELET_KUBEADM_ARGS=--node-ip={ADDRESS}\n")
    plane.put("other.conf", f"server: https://{ADDRESS}0:6443\n")
    (fix,) = {one.fix for one in plane.findings()}
    names = {path.rpartition("/")[2] for path in fix.split(", ")}
    assert {"etcd.yaml", "kube-apiserver.yaml", "scheduler.conf", "apiserver.crt", "kubeadm-flags.env"} <= names
    assert names.isdisjoint({"other.conf", "kube-scheduler.yaml", "ca.crt"})
