"""A real `kubeadm upgrade apply` from 1.33 to 1.34, with its patches and without."""

import json
import subprocess
import time

import pytest

from tests.benchmarks.changes import READY, shell
from tests.lab.control_plane import AUDIT_POLICY, is_ready, kubectl, with_flag
from tests.lab.machine import NEWEST, RELEASES
from tests.support import MANIFESTCTL, wait_until

pytestmark = pytest.mark.slow
# A kubelet may be older than both releases, but not newer than either.
KUBELET, OLD = "1.31.4", "1.33.4"
PATCHES = "/etc/kubernetes/patches"
PROGRAMS = "kube-apiserver", "kube-controller-manager", "kube-scheduler"
AUDIT = "--audit-policy-file=/etc/kubernetes/pki/audit.yaml", "--audit-log-path=/var/log/audit/log"
FLAGS = {
    "kube-apiserver": AUDIT,
    "kube-controller-manager": ("--bind-address=0.0.0.0",),
    "kube-scheduler": ("--profiling=false",),
}
# The lab's etcd is 3.5, and kubeadm 1.34 writes two flags of 3.6 whatever the image.
FOR_OLD_ETCD = """\
spec:
  containers:
  - name: etcd
    $deleteFromPrimitiveList/command: [--feature-gates=InitialCorruptCheck=true, --watch-progress-notify-interval=5s]
"""


def text(node, pod):
    return (node.manifests / f"{pod}.yaml").read_text()


def install_kubeadm(node, release):
    node.run("ln", "-sf", RELEASES / f"{release}-server/bin/kubeadm", "/usr/local/bin/kubeadm", check=True)


def succeeds(node, *arguments):
    result = node.manifestctl(*arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def about_upgrades(node, *arguments):
    """The exit code, and the message of each finding about edits, by file name and rule."""
    result = node.manifestctl(*arguments, "-o", "json")
    answer = json.loads(result.stdout)
    findings = answer.get("findings") or [
        finding | {"path": file["path"]} for file in answer.get("files", ()) for finding in file["findings"]
    ]
    ours = (one for one in findings if one["rule"].startswith(("upgrade-", "edit-lost")))
    return result.returncode, {((one["path"] or "").rpartition("/")[2], one["rule"]): one for one in ours}


def upgrade(node, *options):
    """The lab has no images of the add-ons, and its kubelet keeps its own config."""
    skipped = "--ignore-preflight-errors=all", "--skip-phases=addon,kubelet-config,post-upgrade"
    result = node.run("kubeadm", "upgrade", "apply", f"v{NEWEST}", "--yes", "--force", *skipped, *options, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [f":v{NEWEST}" in text(node, pod) for pod in PROGRAMS] == [True] * 3
    node.wait_until_well()


def is_audited(node, name):
    assert kubectl(node, "create", "configmap", name).returncode == 0
    time.sleep(2)
    return f'"name":"{name}"' in (node.folder / "log/audit/log").read_text()


@pytest.fixture
def edited(start_node):
    """A cluster of the old release, edited by hand before manifestctl has recorded anything."""
    node = start_node(KUBELET)
    node.call("control-plane", OLD)
    for program in PROGRAMS:
        node.call("image", program, NEWEST)
    install_kubeadm(node, OLD)
    binding = "kubectl create clusterrolebinding lab --clusterrole=cluster-admin --group=kubeadm:cluster-admins"
    annotation = (
        "kubectl annotate node node1 kubeadm.alpha.kubernetes.io/cri-socket=unix:///run/containerd/containerd.sock"
    )
    result = shell(node, f"{binding}\n{READY}\n{annotation} --overwrite", 400)
    assert result.returncode == 0, result.stderr
    assert about_upgrades(node, "doctor")[1] == {}
    (node.folder / "kubernetes/pki/audit.yaml").write_text(AUDIT_POLICY)
    for pod, flags in FLAGS.items():
        for flag in flags:
            node.put(f"{pod}.yaml", with_flag(node, pod, flag))
    mount = "    volumeMounts:\n", "    - {name: audit, mountPath: /var/log/audit}\n"
    volume = "  volumes:\n", "  - {name: audit, hostPath: {path: /var/log/audit, type: DirectoryOrCreate}}\n"
    server = text(node, "kube-apiserver").replace(mount[0], "".join(mount)).replace(volume[0], "".join(volume))
    node.put("kube-apiserver.yaml", server)
    wait_until((node.folder / "log/audit/log").exists, 300)
    node.wait_until_well()
    assert not (node.folder / "kubernetes/.manifestctl/manifests/history").exists()
    return node


def test_an_upgrade_with_the_exported_patches_keeps_every_edit(edited):
    node = edited
    code, found = about_upgrades(node, "doctor")
    assert (code, set(found)) == (0, {(f"{pod}.yaml", "upgrade-drops-edit") for pod in PROGRAMS})
    install_kubeadm(node, NEWEST)
    (node.folder / "kubernetes/patches").mkdir()
    (node.folder / "kubernetes/patches/etcd.yaml").write_text(FOR_OLD_ETCD)
    succeeds(node, "export-patches", "--to", PATCHES)
    assert about_upgrades(node, "validate", "--upgrade-to", "1.34") == (0, {})

    # etcd moves to a copy of its data after the export.
    node.run("sh", "-ec", "cp -a /var/lib/etcd /var/lib/etcd-restored", check=True)
    code, found = about_upgrades(node, "set", "etcd", "--mount=/var/lib/etcd-restored:/var/lib/etcd:rw", "--yes")
    assert (code, [one["severity"] for one in found.values()]) == (0, ["error"])
    node.wait_until_well()
    assert kubectl(node, "create", "configmap", "after-the-move").returncode == 0
    for command in (["doctor"], ["validate", "--upgrade-to", "1.34"]):
        code, found = about_upgrades(node, *command)
        assert (code, list(found)) == (1, [("etcd.yaml", "upgrade-loses-data")])
    succeeds(node, *found["etcd.yaml", "upgrade-loses-data"]["fix"].split("`")[1].split()[1:])
    assert about_upgrades(node, "doctor") == (0, {})

    upgrade(node, "--patches", PATCHES)
    assert [flag for pod, flags in FLAGS.items() for flag in flags if flag not in text(node, pod)] == []
    assert "probe-port" in text(node, "etcd"), "kubeadm has not written etcd's manifest anew"
    assert kubectl(node, "get", "configmap", "after-the-move").returncode == 0
    assert is_audited(node, "after-the-upgrade")
    assert about_upgrades(node, "doctor") == (0, {})
    assert "dropped" not in succeeds(node, "export-patches", "--to", PATCHES)


def test_edits_come_back_after_an_upgrade_without_patches(edited):
    node = edited
    install_kubeadm(node, NEWEST)
    with (node.folder / "watched").open("w") as lines:
        command = node.command("timeout", 900, *MANIFESTCTL, "watch", "-o", "json")
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=lines)
    wait_until((node.folder / "watched").read_text)
    upgrade(node, "--etcd-upgrade=false")
    assert not is_audited(node, "unaudited")
    watched = [json.loads(line)["findings"] for line in (node.folder / "watched").read_text().splitlines()]
    lost = {one["file"] for findings in watched for one in findings if one["rule"] == "edit-lost"}
    assert lost == {f"{pod}.yaml" for pod in PROGRAMS}

    _, found = about_upgrades(node, "doctor")
    assert set(found) == {(f"{pod}.yaml", "edit-lost") for pod in PROGRAMS}
    finding = found["kube-apiserver.yaml", "edit-lost"]
    assert [name in finding["message"] for name in ("--audit-log-path", "the volume audit")] == [True, True]
    succeeds(node, *finding["fix"].split("`")[1].split()[1:], "--yes")
    assert [flag for pod, flags in FLAGS.items() for flag in flags if flag not in text(node, pod)] == []
    assert [f":v{NEWEST}" in text(node, pod) for pod in PROGRAMS] == [True] * 3
    assert is_ready(node)
    assert is_audited(node, "audited")
    assert {rule for _, rule in about_upgrades(node, "doctor")[1]} == {"upgrade-drops-edit"}
