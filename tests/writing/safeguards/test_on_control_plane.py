"""What keeps a real etcd's data readable and within reach."""

import base64
import json

import pytest

from tests.lab import control_plane
from tests.lab.control_plane import ADDRESS, ETCD_PKI, ask_etcd, etcd_upgrade, kubectl
from tests.lab.machine import NEWEST
from tests.support import wait_until
from tests.writing.test_files_on_control_plane import KEYS, put, rules_of
from tests.writing.tools import apply_on, on_node, state_of

pytestmark = pytest.mark.slow

ROTATED = "aescbckey-2025-03-01T10:00:00Z"


@pytest.fixture
def cluster(node):
    node.call("control-plane")
    wait_until(lambda: all(pod["state"] == "healthy" for pod in on_node(node, "status")["pods"]), 300)
    return node


def etcdctl(node, *arguments, identity="peer", port=2379):
    files = f"--cacert={ETCD_PKI}/ca.crt", f"--cert={ETCD_PKI}/{identity}.crt", f"--key={ETCD_PKI}/{identity}.key"
    return node.run("etcdctl", f"--endpoints=https://127.0.0.1:{port}", *files, *arguments, check=True).stdout


def encryption(resources, *names):
    keys = [{"name": name, "secret": base64.b64encode(name[:1].encode() * 32).decode()} for name in names]
    entry = {"resources": resources, "providers": [{"aescbc": {"keys": keys}}, {"identity": {}}]}
    return json.dumps(
        {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": [entry]}
    )


def test_no_key_is_dropped_and_no_data_left_behind(cluster):
    text = (cluster.manifests / "etcd.yaml").read_text()
    emptied = text.replace("hostPath:\n      path: /var/lib/etcd\n      type: DirectoryOrCreate", "emptyDir: {}")
    assert rules_of(apply_on(cluster, emptied, "--dry-run")) == ["etcd-data-moved"]

    events = "--listen-client-urls=https://127.0.0.1:2479 --advertise-client-urls=https://127.0.0.1:2479"
    events += (
        f" --listen-peer-urls=http://127.0.0.1:2480 --cert-file={ETCD_PKI}/server.crt --key-file={ETCD_PKI}/server.key"
    )
    cluster.run("sh", "-c", f"etcd --data-dir=/tmp/apart {events} >/dev/null 2>&1 &")
    resources = ["secrets", "configmaps", "deviceclasses.resource.k8s.io"]
    flags = (
        f"--flag=encryption-provider-config={KEYS}",
        "--flag=etcd-servers-overrides=/configmaps#https://127.0.0.1:2479",
    )
    arguments = f"--put={KEYS}=-", *flags, "--mount=/etc/kubernetes/encryption", "-y", "--no-rehearse"
    result = on_node(cluster, "set", "kube-apiserver", *arguments, input=encryption(resources, ROTATED))
    assert result["outcome"] == "healthy", result
    kubectl(cluster, "create", "secret", "generic", "probe", "--from-literal=a=b").check_returncode()
    kubectl(cluster, "create", "configmap", "probe").check_returncode()
    (cluster.folder / "class.json").write_text(
        '{"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "probe"}}'
    )
    kubectl(cluster, "create", "-f", cluster.folder / "class.json").check_returncode()
    result = put(cluster, KEYS, encryption(resources, "new"), "--dry-run")
    lost = [finding["message"] for finding in result["findings"] if finding["rule"] == "encrypted-data-cut-off"]
    assert [
        sum(f" {resource} in etcd need the aescbc key {ROTATED}," in one for one in lost) for resource in resources
    ] == [1] * 3


def test_with_authentication_on_each_certificate_is_tried_and_few_snapshots_are_kept(cluster):
    old, new = etcd_upgrade(cluster)
    upgraded = (cluster.manifests / "etcd.yaml").read_text().replace(old, new)
    cluster.run("ctr", "-n", "k8s.io", "images", "tag", f"registry.k8s.io/etcd:{old}", f"registry.k8s.io/etcd:{new}")
    for user in ("root", "kube-apiserver-etcd-client"):
        etcdctl(cluster, "user", "add", user, "--no-password")
    etcdctl(cluster, "role", "add", "root")
    etcdctl(cluster, "user", "grant-role", "root", "root")
    etcdctl(cluster, "user", "grant-role", "kube-apiserver-etcd-client", "root")
    etcdctl(cluster, "auth", "enable")

    (folder := state_of(cluster.manifests) / "etcd-snapshots").mkdir(0o700, parents=True)
    for path in (folder.parent, folder.parent.parent):
        path.chmod(0o700)
    for year in (2021, 2022, 2023):
        (folder / f"{year}0101T000000Z.db").touch()
    client = cluster.folder / "kubernetes/pki/apiserver-etcd-client.key"
    client.rename(aside := client.with_suffix(".aside"))
    refused = cluster.manifestctl("apply", "-f", "-", "-y", "--no-rehearse", input=upgraded)
    assert (refused.returncode in (1, 3), "--force" in refused.stdout + refused.stderr) == (True, True), refused
    aside.rename(client)

    result = apply_on(cluster, upgraded, "--no-rehearse")
    assert (result["outcome"], "the member has caught up" in result["message"]) == ("healthy", True), result
    assert any("so that deletes 20210101T000000Z.db" in notice for notice in result["notices"])
    assert sorted(path.name for path in folder.iterdir())[::2] == ["20220101T000000Z.db", result["etcdSnapshot"][-19:]]
    assert "snapshots of etcd (3, " in on_node(cluster, "status")["notes"][-1]
    assert len(on_node(cluster, "purge", "--keep=1", "--dry-run")["etcdSnapshots"]) == 2
    assert (on_node(cluster, "purge", "--etcd-snapshots", "-y")["changed"], list(folder.iterdir())) == (True, [])


def test_a_learner_is_seen_to_catch_up(cluster):
    control_plane.add_etcd_member(cluster, "etcd-b", 2479, f"node1=https://{ADDRESS}:2380", is_learner=True)
    wait_until(lambda: cluster.running("etcd-b") and ask_etcd(cluster, "maintenance/status", 2479), 300)
    result = on_node(cluster, "set", "etcd-b", "--flag=auto-compaction-retention=8", "-y", "--no-rehearse")
    assert (result["outcome"], "the member has caught up" in result["message"]) == ("healthy", True), result
    assert "part of no quorum" in result["notices"][0]


def test_the_loopback_certificate_counts_once_it_would_end_first(cluster):
    def stale():
        return [effect["pod"] for effect in on_node(cluster, "restart", "--stale", "--dry-run").get("effects", ())]

    renew = cluster.folder / "kubeadm", "certs", "renew", "apiserver"
    cluster.run(*renew, "--config", cluster.folder / "kubeadm.yaml", check=True)
    assert stale() == []
    config = f"apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v{NEWEST}\n"
    (cluster.folder / "long.yaml").write_text(f"{config}certificateValidityPeriod: 43800h\n")
    cluster.run(*renew, "--config", cluster.folder / "long.yaml", check=True)
    assert stale() == ["kube-system/kube-apiserver"]
    assert "only a restart renews it" in cluster.manifestctl("status").stdout
