"""One table of probes, run by us and by a real kubelet."""

import json
import re
import socket
import sys
import threading

import pytest

from manifestctl.node.cri import Container
from manifestctl.node.probes.run import run_probes
from tests.node.probes import probe_table
from tests.node.probes.probe_table import EXEC, HTTP, VARIABLES, port_of, serve
from tests.support import wait_until

OURS = """
import json, sys
from manifestctl.node.discovery.kubelet import find_kubelet
from manifestctl.node.probes.run import pod_address, run_probes
from manifestctl.node.cri import Runtime
pod, kubelet = json.load(sys.stdin), find_kubelet()
runtime = Runtime(kubelet.runtime_socket)
sandbox = runtime.sandboxes()[-1]
# The servers run outside the pod, so the owner of a port is not asked for.
containers = {one.name: one._replace(pid=0) for one in runtime.containers(sandbox.id)}
address = pod_address(pod, sandbox.id, runtime, kubelet)
specs = pod["spec"]["containers"]
print(json.dumps({one["name"]: run_probes(one, containers[one["name"]], address, runtime)[0].passed for one in specs}))
"""
ADDRESS = """
from manifestctl.node.discovery.kubelet import find_kubelet
from manifestctl.node.probes.run import pod_address
print(pod_address({"spec": {"hostNetwork": True}}, "", None, find_kubelet()))
"""
# It names a closed port on the node itself: the kubelet only has to believe that there is an API server.
KUBECONFIG = """
apiVersion: v1
kind: Config
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]
contexts: [{name: a, context: {cluster: a}}]
current-context: a
"""


def restart_in_a_cluster(node, *flags):
    (node.folder / "kubeconfig").write_text(KUBECONFIG)
    node.call("kubelet", "restart", f"--kubeconfig={node.folder}/kubeconfig", *flags)


def probe_of(name, port):
    probe = HTTP[name]["probe"]
    return probe | {"httpGet": probe["httpGet"] | {"port": port}}


def run_case(name):
    """Returns our result, and the lines of our request."""
    requests = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (name, listener, lambda _, lines: requests.extend(lines))
        threading.Thread(target=serve, args=arguments, daemon=True).start()
        spec = {"readinessProbe": probe_of(name, listener.getsockname()[1])}
        (result,) = run_probes(spec, Container("id", "sandbox", "main", 0, "running"), "127.0.0.1", None)
        listener.shutdown(socket.SHUT_RDWR)
    return result, requests


def comparable(lines):
    """Leaves out what may differ: the case and order of header names, the address, and the agent's version."""
    headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines[1:])]
    headers = [(name, re.sub(r"^kube-probe/.*|.*:\d{4,5}$", "*", value)) for name, value in headers]
    return lines[:1], sorted(headers, key=lambda header: header[0])


@pytest.mark.parametrize("name", HTTP)
def test_our_verdict_is_the_kubelets(name):
    result, _ = run_case(name)
    assert result.passed is HTTP[name]["passes"], result.detail
    assert result.detail.endswith("timed out") == name.startswith("slow-")


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("header-not-latin-1", ["accept: */*", "x-name: " + "узел ✓ é".encode().decode("latin-1")]),
        ("headers-repeated", ["x-a: 1", "x-a: 2", "accept: a/b", "accept: c/d"]),
        ("headers-empty", ["x-empty: "]),
    ],
)
def test_headers_are_sent_as_written(name, sent):
    _, lines = run_case(name)
    assert [line for line in lines if line.startswith(("x-", "accept"))] == sent


def manifest(probes):
    common = {"image": "lab.local/busybox:1", "env": VARIABLES}
    timing = {"periodSeconds": 3, "failureThreshold": 1}
    containers = [
        {"name": name, **common, "livenessProbe" if name.startswith("live-") else "readinessProbe": probe | timing}
        for name, probe in probes.items()
    ]
    spec = {"hostNetwork": True, "containers": containers}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "table"}, "spec": spec}


def kubelet_verdicts(node):
    """Maps each container to whether its probe has ever passed, or to None if the kubelet could not run it."""
    metrics = node.run("curl", "-s", "--noproxy", "*", "http://127.0.0.1:10255/metrics/probes").stdout
    errors = re.findall(r'"Probe errored".* containerName="([\w-]+)"', node.log.read_text(errors="replace"))
    counted = re.findall(r'^prober_probe_total\{container="([\w-]+)".*result="(successful|failed)"', metrics, re.M)
    return dict.fromkeys(errors) | {name: (name, "successful") in counted for name, _ in counted}


@pytest.mark.slow
def test_the_kubelet_sends_the_same_requests_and_gives_the_same_verdicts(node):
    probes = {name: probe_of(name, port_of(name)) for name in HTTP}
    for name, (command, passes) in EXEC.items():
        probes[name] = {"exec": {"command": command}, "timeoutSeconds": 30 if passes else 3}
    probes["no-port"] = probes["live-no-port"] = {"tcpSocket": {"port": "absent"}}
    probes["live-no-program"] = probes["no-program"]
    expected = {name: case["passes"] for name, case in HTTP.items()} | {name: case[1] for name, case in EXEC.items()}
    expected |= {"no-port": False, "live-no-port": None, "live-no-program": None}

    # An IPv6 node, so that the table covers that too.
    node.run("ip", "address", "add", "2001:db8::10/128", "dev", "lo", check=True)
    restart_in_a_cluster(node, "--node-ip=2001:db8::10")
    seen = node.folder / "requests"
    node.run("sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", sys.executable, probe_table.__file__, seen, check=True)
    wait_until(lambda: f":{port_of(list(HTTP)[-1])} " in node.run("ss", "-ltn").stdout)
    node.put("table.json", json.dumps(manifest(probes)))
    wait_until(lambda: kubelet_verdicts(node).keys() == probes.keys(), 400)

    # A readiness probe that cannot be run leaves its container not ready.
    theirs = {name: ok if name.startswith("live-") else bool(ok) for name, ok in kubelet_verdicts(node).items()}
    assert theirs == expected
    requests = dict(map(json.loads, seen.read_text().splitlines()))
    assert "Host: [2001:db8::10]:8000" in requests["plain"]
    assert {name: comparable(requests.get(name, [])) for name in HTTP} == {
        name: comparable(run_case(name)[1]) for name in HTTP
    }
    assert json.loads(node.run(sys.executable, "-c", OURS, input=json.dumps(manifest(probes))).stdout) == expected


@pytest.mark.slow
def test_the_nodes_address_is_the_one_that_the_kubelet_picks(node):
    def addresses(script, *flags):
        node.run("sh", "-ec", script, check=True)
        restart_in_a_cluster(node, "--node-ip=", *flags)
        return probed(), ours()

    def probed():
        before = len(node.log.read_bytes())
        return wait_until(lambda: re.findall(rb"dial tcp \[?(\S*?)\]?:9:", node.log.read_bytes()[before:]))[0].decode()

    def ours():
        return node.run(sys.executable, "-c", ADDRESS).stdout.strip()

    node.put("table.json", json.dumps(manifest({"main": {"tcpSocket": {"port": 9}}})))
    assert (probed(), ours()) == ("", "127.0.0.1")
    only_ipv6 = """
        ip address del 192.0.2.10/32 dev lo
        ip link add eth0 up type veth peer name peer0; ip link set peer0 up
        ip address add 2001:db8::10/64 dev eth0 nodad; ip -6 route add default via 2001:db8::1
    """
    assert addresses(only_ipv6) == ("2001:db8::10",) * 2
    both = "ip address add 192.0.2.11/32 dev lo; printf '2001:db8::10 node1\\n192.0.2.11 node1\\n' >/etc/hosts"
    assert addresses(both) == ("192.0.2.11",) * 2
    assert addresses("true", "--node-ip=::") == ("2001:db8::10",) * 2
