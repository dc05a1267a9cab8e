"""Which files a program reloads, and which are newer than its container."""

import os
import time

import pytest

from manifestctl.checking.hosts import NO_HOST
from manifestctl.checking.pod_files import reloads
from manifestctl.node.cri import Container, ContainerState
from manifestctl.status.host_files import loopback_certificate, nearest_expiry, stale_paths
from tests.rules.certificates.pki import KubeadmRoot, issue, kubeconfig
from tests.rules.control_plane.manifests import kubeadm_pod, with_mount

PKI = "/etc/kubernetes/pki"
ENCRYPTION = f"--encryption-provider-config={PKI}/a"


@pytest.mark.parametrize(
    ("pod", "name", "expected"),
    [
        (kubeadm_pod("api"), "apiserver.crt", True),
        (kubeadm_pod("api"), "ca.crt", True),
        (kubeadm_pod("api"), "etcd/ca.crt", False),
        (kubeadm_pod("api"), "sa.pub", False),
        (kubeadm_pod("api"), "unread", False),
        (kubeadm_pod("api", f"--audit-policy-file={PKI}/a"), "a", False),
        (kubeadm_pod("api", f"--authorization-config={PKI}/a"), "a", True),
        (kubeadm_pod("api", f"--authorization-config={PKI}/a", tag=":v1.29.4"), "a", False),
        (kubeadm_pod("api", ENCRYPTION), "a", False),
        (kubeadm_pod("api", ENCRYPTION, "--encryption-provider-config-automatic-reload"), "a", True),
        (with_mount(kubeadm_pod("api"), f"{PKI}/apiserver.crt"), "apiserver.crt", False),
        (kubeadm_pod("manager"), "ca.key", True),
        # It is also the --root-ca-file, which is read once.
        (kubeadm_pod("manager"), "ca.crt", False),
        (kubeadm_pod("etcd"), "etcd/peer.crt", True),
        (kubeadm_pod("etcd"), "etcd/ca.crt", False),
    ],
)
def test_what_is_reloaded(pod, name, expected):
    assert reloads(pod, f"{PKI}/{name}", NO_HOST) is expected


def test_only_a_running_container_that_read_an_older_file_is_stale(tmp_path):
    pod = kubeadm_pod("api", "--audit-policy-file=/in/policy", "--tls-cert-file=/in/crt", "--token-auth-file=/in/none")
    with_mount(pod, "/in", {"hostPath": {"path": str(tmp_path)}})
    policy = tmp_path / "policy"

    def stale_after(change, state=ContainerState.RUNNING):
        for name in ("policy", "crt", "prepared"):
            (tmp_path / name).write_text(name)
        # The file system's clock is coarser than ours.
        time.sleep(0.05)
        container = Container("id", "sandbox", "kube-apiserver", 0, state, started=time.time())
        time.sleep(0.05)
        change()
        return stale_paths(pod, [container])

    def relink():
        policy.unlink()
        policy.symlink_to("prepared")
        policy.write_text("new")

    assert stale_after(lambda: policy.write_text("new")) == (str(policy),)
    assert stale_after(lambda: (tmp_path / "prepared").rename(policy)) == (str(policy),)
    assert stale_after(lambda: policy.write_text("new"), ContainerState.EXITED) == ()
    assert stale_after(lambda: (tmp_path / "crt").write_text("new")) == ()
    assert stale_after(lambda: policy.chmod(0o600)) == ()
    assert stale_after(relink) == (str(tmp_path / "prepared"),)


def test_a_file_that_is_mounted_alone_is_compared_with_the_one_that_the_container_holds(tmp_path):
    # This process stands in for the container, so it holds the file at the mount's path.
    held, on_host = tmp_path / "held", tmp_path / "host"
    pod = with_mount(kubeadm_pod("api", f"--tls-cert-file={held}"), str(held), {"hostPath": {"path": str(on_host)}})
    held.write_text("old")
    container = Container(
        "id", "sandbox", "kube-apiserver", 0, ContainerState.RUNNING, started=time.time(), pid=os.getpid()
    )
    on_host.write_text("old")
    assert stale_paths(pod, [container]) == ()
    on_host.write_text("new")
    assert stale_paths(pod, [container]) == (str(on_host),)


def test_the_nearest_expiry_is_found_in_files_and_kubeconfigs(tmp_path):
    plane = KubeadmRoot(tmp_path)
    plane.put("controller-manager.conf", kubeconfig(plane.ca, issue("manager", plane.ca, days=(-1, 40))))
    expiry = nearest_expiry(kubeadm_pod("manager"), plane.host)
    assert (expiry.path, round((expiry.time - time.time()) / 86400)) == ("/etc/kubernetes/controller-manager.conf", 40)
    assert nearest_expiry(kubeadm_pod("manager"), NO_HOST) is None


@pytest.mark.parametrize(
    ("tag", "days", "is_due"),
    [(":v1.32.3", 300, False), (":v1.32.3", 340, True), (":v1.33.0", 340, False), ("", 340, True)],
)
def test_the_loopback_certificate_is_due_a_month_before_its_end(tag, days, is_due):
    server = Container("id", "box", "kube-apiserver", 0, ContainerState.RUNNING, started=time.time() - days * 86400)
    assert loopback_certificate(kubeadm_pod("api", tag=tag), [server], NO_HOST).is_due == is_due
