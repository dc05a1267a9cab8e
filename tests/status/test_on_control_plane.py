"""Faults that no rollback mends: `status` and `doctor` name them once, and their way out works."""

import base64
import re
import shlex
import time
from datetime import datetime, timedelta, timezone

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.lab.control_plane import ETCD_PKI, is_ready, kubectl, with_flag
from tests.support import wait_until
from tests.writing.tools import on_node

pytestmark = [pytest.mark.slow, pytest.mark.lab]
NO_WAY_OUT = re.compile(r"manifestctl (enable|edit|rollback)")


def headings(node):
    return re.findall(r"^\S+: (\w+\[[-\w]+\])", node.manifestctl("doctor").stdout, re.MULTILINE)


def advice(node):
    return node.manifestctl("status").stdout + node.manifestctl("doctor").stdout


def faults(node):
    return {one["rule"]: one for one in on_node(node, "status")["findings"]}


def command_in(fix, program):
    return shlex.split(re.search(f"`({program} [^`]* --[^`]*)`", fix)[1])


def expire(node, *names, ca="ca"):
    """Signs each certificate again, with an end that has passed."""
    folder, now = node.folder / "kubernetes", datetime.now(timezone.utc)
    key = serialization.load_pem_private_key((folder / f"pki/{ca}.key").read_bytes(), None)

    def ended(pem):
        old, period = x509.load_pem_x509_certificate(pem), (now - timedelta(days=365), now - timedelta(days=1))
        new = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1, *period, list(old.extensions))
        return new.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    for path in (folder / name for name in names):
        if path.suffix == ".crt":
            path.write_bytes(ended(path.read_bytes()))
        else:
            old = yaml.safe_load(path.read_text())["users"][0]["user"]["client-certificate-data"]
            path.write_text(path.read_text().replace(old, base64.b64encode(ended(base64.b64decode(old))).decode()))


def test_expired_certificates(plane):
    expire(plane, "kubelet.conf", "admin.conf")
    status = on_node(plane, "status")
    assert (status["exit"], {pod["state"] for pod in status["pods"]}) == (1, {"healthy"})
    assert headings(plane) == ["error[kubelet-certificate-expired]", "warning[certificate-expired]"]
    assert "expires first" not in advice(plane)

    expire(plane, "scheduler.conf")
    assert {pod["file"]: pod["fault"] for pod in on_node(plane, "status")["pods"] if pod["state"] != "healthy"} == {
        "kube-scheduler.yaml": "certificate-expired"
    }

    expire(plane, "super-admin.conf", "controller-manager.conf", "pki/apiserver.crt")
    errors = [heading for heading in headings(plane) if heading != "warning[stale-file]"]
    assert errors == ["error[certificate-expired]", "error[kubelet-certificate-expired]"]
    text = plane.manifestctl("doctor").stdout
    assert (re.findall(r"kubeadm certs renew ([\w.-]+)", text), NO_WAY_OUT.search(advice(plane))) == (["all"], None)

    kubeadm = plane.folder / "kubeadm"
    plane.run(kubeadm, "certs", "renew", "all", check=True)
    wait_until(lambda: is_ready(plane))
    assert plane.manifestctl("restart", "--stale", "-y").returncode == 0
    (fault,) = faults(plane).values()
    arguments = [word.replace("FILE", f"{kubeadm}.yaml") for word in command_in(fault["fix"], "kubeadm")[1:]]
    (plane.folder / "kubernetes/kubelet.conf").write_text(plane.run(kubeadm, *arguments, check=True).stdout)
    plane.call("kubelet", "restart")
    wait_until(lambda: headings(plane) == [] or time.sleep(2), 200)


def test_a_master_that_the_certificate_lacks(plane):
    good = (plane.manifests / "kube-scheduler.yaml").read_text()
    plane.put("kube-scheduler.yaml", with_flag(plane, "kube-scheduler", "--master=https://127.0.0.1:6443"))
    try:
        wait_until(lambda: "not 127.0.0.1" in plane.manifestctl("logs", "kube-scheduler").stdout or time.sleep(2), 120)
        assert (list(faults(plane)), headings(plane)) == (
            ["certificate-lacks-address"],
            ["error[certificate-lacks-address]"],
        )
    finally:
        plane.put("kube-scheduler.yaml", good)


def test_a_fault_of_the_manifest_is_given_once_with_the_way_back(plane):
    good = (plane.manifests / "kube-scheduler.yaml").read_text()
    plane.put("kube-scheduler.yaml", with_flag(plane, "kube-scheduler", "--leader-elekt=true"))
    try:
        wait_until(lambda: "Error: unknown flag" in plane.manifestctl("doctor").stdout or time.sleep(2), 120)
        assert headings(plane) == ["error[unknown-flag]"]
        assert "manifestctl rollback kube-scheduler.yaml" in plane.manifestctl("doctor").stdout
    finally:
        plane.put("kube-scheduler.yaml", good)


def test_damaged_etcd_data(plane):
    def is_named():
        server = next(pod for pod in on_node(plane, "status")["pods"] if pod["file"] == "kube-apiserver.yaml")
        return (server["causedBy"] and headings(plane) == ["error[etcd-data-damaged]"]) or time.sleep(2)

    kubectl(plane, "create", "configmap", "kept")
    identity = f"--cacert {ETCD_PKI}/ca.crt --cert {ETCD_PKI}/peer.crt --key {ETCD_PKI}/peer.key".split()
    plane.run("etcdctl", *identity, "snapshot", "save", "/root/good.db", check=True)
    manifest = (plane.manifests / "etcd.yaml").read_text()
    assert plane.manifestctl("disable", "etcd", "-y", "--force").returncode == 0
    plane.run("dd", "if=/dev/zero", "of=/var/lib/etcd/member/snap/db", "bs=4096", "count=2", "conv=notrunc", check=True)

    enabled = plane.manifestctl("enable", "etcd", "-y")
    assert (enabled.returncode, "Its data is damaged" in enabled.stdout) == (4, True), enabled.stdout
    wait_until(is_named, 120)
    assert NO_WAY_OUT.search(advice(plane)) is None

    plane.put("etcd.yaml", manifest)
    wait_until(lambda: "panic: " in plane.manifestctl("logs", "etcd").stdout or time.sleep(2), 300)
    wait_until(is_named, 120)
    assert NO_WAY_OUT.search(advice(plane)) is None

    assert "`manifestctl restore SNAPSHOT`" in faults(plane)["etcd-data-damaged"]["fix"]
    restored = plane.manifestctl("restore", "/root/good.db", "-y")
    assert (restored.returncode, faults(plane)) == (0, {}), restored.stdout
    kubectl(plane, "get", "configmap", "kept").check_returncode()
