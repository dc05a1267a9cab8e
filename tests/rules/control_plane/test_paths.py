import json
import shlex

import pytest

from tests.rules.control_plane.manifests import container, findings, kubeadm_pod, rules, with_mount
from tests.support import manifestctl

POLICY = "--audit-policy-file=/etc/kubernetes/pki/audit.yaml"
LOG = "--audit-log-path=/var/log/audit/events.log"
TOKENS = "--token-auth-file=/etc/tokens/t.csv"
SCRATCH = {"emptyDir": {}}


def host(path, kind="Directory"):
    return {"hostPath": {"path": str(path), "type": kind}}


def with_sidecar(pod, mount):
    pod["spec"]["containers"].append({"name": "side", "image": "side", "volumeMounts": [mount]})
    return pod


BROKEN = {
    "kube-apiserver --mount /etc/tokens/t.csv": kubeadm_pod("api", TOKENS),
    "kube-apiserver --mount '/etc/my tokens'": kubeadm_pod("api", "--token-auth-file=/etc/my tokens"),
    "kube-apiserver --mount /etc/kubernetes/t.csv": kubeadm_pod(
        "api", "--token-auth-file=/etc/kubernetes/pki/../t.csv"
    ),
    "kube-apiserver --mount /var/log/audit:rw": kubeadm_pod("api", POLICY, LOG),
    "kube-apiserver --mount /logs/audit:/var/log/audit:rw": with_mount(
        kubeadm_pod("api", POLICY, LOG), "/var/log/audit", host("/logs/audit"), readOnly=True
    ),
    "kube-apiserver --container kube-apiserver --mount /etc/tokens/t.csv": with_sidecar(
        kubeadm_pod("api", TOKENS), {"name": "ca-certs", "mountPath": "/etc/tokens"}
    ),
    "etcd --mount /var/lib/etcd-restored:rw": kubeadm_pod("etcd", "--data-dir=/var/lib/etcd-restored"),
}


@pytest.mark.parametrize("command", BROKEN)
def test_the_fix_is_a_command_that_mends_it(command, directory):
    assert findings(BROKEN[command])[0].fix.startswith("mount the node's /")
    (finding,) = [found for found in findings(BROKEN[command], on_node=True) if found.rule.endswith("-path")]
    assert finding.fix == f"manifestctl set {command}"
    path = directory / "pod.json"
    path.write_text(json.dumps(BROKEN[command], indent=2))
    result = manifestctl(*shlex.split(finding.fix)[1:], "--dir", directory, "-y")
    assert result.returncode == 0, result.stdout + result.stderr
    assert rules(json.loads(path.read_text())) == []


def test_what_is_lost_decides_the_severity():
    assert rules(kubeadm_pod("api", POLICY, LOG)) == ["warning unmounted-path"]
    assert rules(kubeadm_pod("etcd", "--data-dir=/data")) == ["error unmounted-path"]
    pod = kubeadm_pod("api", POLICY, LOG)
    container(pod)["securityContext"] = {"readOnlyRootFilesystem": True}
    assert rules(pod) == ["error read-only-path"]


def test_the_innermost_mount_counts():
    pod = with_mount(kubeadm_pod("api", POLICY, LOG), "/var/log", readOnly=True)
    assert rules(pod) == ["error read-only-path"]
    assert rules(with_mount(pod, "/var/log/audit/")) == []


def test_a_path_of_the_host_is_not_one_of_the_container():
    (finding,) = findings(with_mount(kubeadm_pod("api", TOKENS), "/tokens", host("/etc/tokens")))
    assert finding.message.endswith("at /tokens/t.csv")


def test_single_files_and_subpaths():
    def judge(target, source, **mount):
        return rules(with_mount(kubeadm_pod("api", TOKENS), target, source, **mount))

    assert judge("/etc/tokens/t.csv", host("/etc/t.csv", "File")) == []
    assert judge("/etc/tokens/t.csv", host("/etc"), subPath="t.csv") == []
    assert judge("/etc/tokens", host("/etc/t.csv", "File")) == ["error unmounted-path"]
    assert judge("/etc/tokens/t.csv", host("/etc/t.csv", "DirectoryOrCreate")) == ["error path-is-directory"]


def test_an_empty_dir_needs_another_container():
    def pod(*changes, target):
        return with_mount(kubeadm_pod("api", *changes), target, SCRATCH)

    sidecar = {"name": "extra-5", "mountPath": "/shared"}
    assert rules(pod(TOKENS, target="/etc/tokens")) == ["error unmounted-path"]
    assert rules(pod(POLICY, LOG, target="/var/log")) == ["warning unmounted-path"]
    assert rules(with_sidecar(pod(TOKENS, target="/etc/tokens"), sidecar)) == []
    assert rules(with_sidecar(pod(POLICY, LOG, target="/var/log"), sidecar)) == []


def test_a_broken_mount_is_reported_once():
    assert rules(with_mount(kubeadm_pod("api", TOKENS), "/etc/tokens", {"path": "/etc/tokens"})) == [
        "error volume-without-source",
        "error unknown-field",
    ]
    pod = kubeadm_pod("api")
    container(pod)["volumemounts"] = container(pod).pop("volumeMounts")
    assert rules(pod) == ["error unknown-field"]


def test_an_image_may_hold_files():
    pod = kubeadm_pod("api", TOKENS)
    container(pod)["image"] = "example/control-plane"
    assert rules(pod) == ["warning unmounted-path"]
    pod = kubeadm_pod("scheduler", "--client-ca-file=/etc/ssl/certs/ca-certificates.crt")
    assert rules(pod) == []


KUBECONFIG = "clusters: [{cluster: {server: 'http://127.0.0.1:8080'}}]"


def on_node(source, flag="--kubeconfig=/in/a.conf", target="/in", **mount):
    pod = kubeadm_pod("scheduler", "!authentication-kubeconfig", "!authorization-kubeconfig", "!kubeconfig", flag)
    with_mount(pod, target, source, **mount)
    assert rules(pod) == []
    return [f"{finding.rule}: {finding.message}" for finding in findings(pod, on_node=True)]


def test_on_a_node_the_file_must_be_there(tmp_path):
    file = tmp_path / "a.conf"
    complaint = f'flag-file-missing: --kubeconfig reads "{file}", which {{}} on this node'
    assert on_node(host(tmp_path)) == [complaint.format("does not exist")]
    assert on_node(host(file, "FileOrCreate"), target="/in/a.conf") == [complaint.format("does not exist")]
    assert on_node(host(tmp_path), target="/in/a.conf", subPath="a.conf") == [complaint.format("does not exist")]
    assert "does not exist" in on_node(host(file, "File"), target="/in/a.conf")[0]
    file.mkdir()
    assert on_node(host(tmp_path)) == [complaint.format("is a directory")]
    file.rmdir()
    file.touch()
    assert on_node(host(tmp_path)) == [complaint.format("is empty")]
    file.write_text(KUBECONFIG)
    assert on_node(host(tmp_path)) == on_node(host(tmp_path), target="/in/a.conf", subPath="a.conf") == []


def test_links_are_followed_as_the_container_follows_them(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a.conf").write_text(KUBECONFIG)
    (tmp_path / "relative").symlink_to("real")
    (tmp_path / "inside").symlink_to("/in/real")
    (tmp_path / "outside").symlink_to(tmp_path / "real")
    (tmp_path / "loop").symlink_to("loop")
    for link in ("relative", "inside"):
        assert on_node(host(tmp_path), f"--kubeconfig=/in/{link}/a.conf") == []
    assert "too many levels of symbolic links" in on_node(host(tmp_path), "--kubeconfig=/in/loop/a.conf")[0]
    assert on_node(host(tmp_path / "outside")) == []
    assert "names a link" in on_node(host(tmp_path), "--kubeconfig=/in/outside/a.conf")[0]
