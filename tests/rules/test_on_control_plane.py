"""The rules about certificates, stale files, the node and the cluster, on one real control plane."""

import json
import sys

import pytest

from tests.lab.control_plane import ADDRESS, kubectl
from tests.rules.certificates.pki import Pair, issue
from tests.rules.test_node_incidents import INCIDENTS
from tests.support import pod, wait_until
from tests.writing.tools import on_node

PKI = "/etc/kubernetes/pki"
SHOWN = "import socket, ssl, sys; print(ssl.get_server_certificate(('127.0.0.1', int(sys.argv[1]))), end='')"
MOUNTED = """\
    volumeMounts: [{name: config, mountPath: /app.conf, readOnly: true}]
    readinessProbe: {tcpSocket: {port: nameless}, periodSeconds: 1}
  volumes: [{name: config, hostPath: {path: /etc/kubernetes/app.conf, type: File}}]
"""


def faults(findings):
    return {(one["severity"], one["rule"]): one for one in findings if one["severity"] != "note"}


def validated(node):
    return faults(one for file in on_node(node, "validate")["files"] for one in file["findings"])


def diagnosed(node, rule):
    return [one for one in on_node(node, "doctor")["findings"] if one["rule"] == rule]


def stale(node):
    return {one["file"]: one["stale"] for one in on_node(node, "status")["pods"] if one["stale"]}


def tried(node, name, *flags):
    result = on_node(node, "set", name, "--dry-run", *(f"--flag={flag}" for flag in flags))
    return result["exit"], faults(result["findings"])


def healthy(node):
    wait_until(lambda: {one["state"] for one in on_node(node, "status")["pods"]} == {"healthy"}, 300)
    assert (validated(node), stale(node)) == ({}, {})
    assert "certificates: /etc/kubernetes/" in node.manifestctl("status").stdout


def changes_are_refused(node):
    code, found = tried(node, "kube-apiserver", f"tls-private-key-file={PKI}/apiserver-kubelet-client.key")
    assert (code, list(found)) == (1, [("error", "key-mismatch")])
    code, found = tried(node, "kube-apiserver", "etcd-servers=https://127.0.0.1:2380")
    assert (code, list(found)) == (1, [("error", "server-mismatch")])
    code, found = tried(node, "etcd", "listen-peer-urls=https://127.0.0.1:10255")
    assert (code, list(found)) == (1, [("error", "port-in-use")])


def ranges_are_held_against_the_cluster(node):
    assert tried(node, "kube-apiserver", "service-cluster-ip-range=10.96.0.0/16") == (0, {})
    code, found = tried(node, "kube-apiserver", "service-cluster-ip-range=10.100.0.0/16")
    assert (code, "default/kubernetes (10.96.0.1)" in found["error", "range-moved"]["message"]) == (1, True)
    wait_until(
        lambda: not kubectl(node, "patch", "node/node1", "-p", '{"spec":{"podCIDR":"192.0.2.128/28"}}').returncode
    )
    flags = "allocate-node-cidrs=true", "node-cidr-mask-size=28"
    assert tried(node, "kube-controller-manager", *flags, "cluster-cidr=192.0.2.128/26") == (0, {})
    code, found = tried(node, "kube-controller-manager", *flags, "cluster-cidr=192.0.2.192/26")
    assert (code, "node1 (192.0.2.128/28)" in found["error", "range-moved"]["message"]) == (1, True)


def kube_vip_is_checked(node):
    [wrong], [right] = (
        INCIDENTS[f"kube-vip-{name}"]["files"].values() for name in ("wrong-interface", "admin-conf-at-init")
    )
    found = faults(on_node(node, "apply", "-f", "-", "--dry-run", input=wrong)["findings"])
    assert {("error", "interface-absent"), ("warning", "certificate-lacks-address")} <= found.keys()
    node.put("kube-vip.yaml", right.replace("    args:", "    imagePullPolicy: Never\n    args:"))
    assert "super-admin.conf" in diagnosed(node, "kube-vip-access")[0]["fix"]
    kubectl(node, "create", "clusterrolebinding", "a", "--clusterrole=cluster-admin", "--group=kubeadm:cluster-admins")
    wait_until(lambda: not diagnosed(node, "kube-vip-access"))
    (node.manifests / "kube-vip.yaml").unlink()


def a_mounted_file_stays_old_and_a_nameless_port_is_never_probed(node):
    config, staged = node.folder / "kubernetes/app.conf", node.folder / "kubernetes/app.new"
    config.write_text("old")
    node.put("web.yaml", pod() + MOUNTED)
    wait_until(lambda: node.running("web"), 200)
    for content, expected in (("old", {}), ("new", {"web.yaml": ["/etc/kubernetes/app.conf"]})):
        staged.write_text(content)
        staged.rename(config)
        assert stale(node) == expected
    assert list(validated(node)) == [("error", "unknown-probe-port")]
    wait_until(lambda: "nameless" in node.log.read_text(errors="replace"))
    assert not node.pods()["web"]["status"]["containerStatuses"][0]["ready"]
    (node.manifests / "web.yaml").unlink()


def renewal_leaves_stale_only_what_is_not_reloaded(node):
    node.run(node.folder / "kubeadm", "certs", "renew", "all", "--config", node.folder / "kubeadm.yaml", check=True)
    names = ("controller-manager", "scheduler")
    assert stale(node) == {f"kube-{name}.yaml": [f"/etc/kubernetes/{name}.conf"] for name in names}
    assert "manifestctl restart kube-scheduler" in [one["fix"] for one in diagnosed(node, "stale-file")]
    for port, name in ((6443, "apiserver"), (2379, "etcd/server")):
        renewed = (node.folder / f"kubernetes/pki/{name}.crt").read_text()
        wait_until(lambda port=port, renewed=renewed: node.run(sys.executable, "-c", SHOWN, port).stdout == renewed)
    assert on_node(node, "restart", "kube-scheduler", "-y", "--timeout=300")["exit"] == 0
    assert "kube-scheduler.yaml" not in stale(node)


def bad_certificates_are_named(node):
    def reissue(name, ca, **settings):
        ca_files = Pair(*((node.folder / f"kubernetes/pki/{ca}.{end}").read_bytes() for end in Pair._fields))
        key = (node.folder / f"kubernetes/pki/{name}.key").read_bytes()
        (node.folder / f"kubernetes/pki/{name}.crt").write_bytes(issue(name, ca_files, key=key, **settings).crt)

    reissue("apiserver", "ca", hosts=["10.96.0.1"])
    reissue("etcd/server", "etcd/ca", hosts=["127.0.0.1", ADDRESS], days=(-9, -1))
    found = validated(node)
    assert found["error", "certificate-expired"]["path"] == f"{PKI}/etcd/server.crt"
    assert f"{PKI}/apiserver.crt does not list {ADDRESS}" in found["error", "certificate-lacks-address"]["message"]
    assert [one["path"] for one in diagnosed(node, "certificate-expired")] == [f"{PKI}/etcd/server.crt"]
    assert f"certificates: {PKI}/etcd/server.crt expired" in node.manifestctl("status").stdout
    wait_until(lambda: f"not {ADDRESS}" in kubectl(node, "get", "--raw=/readyz").stderr)


def a_lost_address_is_named(node):
    [interface] = (one for one in json.loads(node.run("ip", "-j", "address").stdout) if ADDRESS in json.dumps(one))
    node.run("ip", "address", "del", ADDRESS, "dev", interface["ifname"], check=True)
    assert ADDRESS in validated(node)["error", "address-absent"]["message"]


@pytest.mark.slow
def test_a_control_plane_from_health_to_expiry(node):
    node.call("control-plane")
    healthy(node)
    changes_are_refused(node)
    ranges_are_held_against_the_cluster(node)
    kube_vip_is_checked(node)
    a_mounted_file_stays_old_and_a_nameless_port_is_never_probed(node)
    renewal_leaves_stale_only_what_is_not_reloaded(node)
    bad_certificates_are_named(node)
    a_lost_address_is_named(node)
