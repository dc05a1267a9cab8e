"""The incidents, reproduced with real kubelets and named both from the node and from the log."""

import json
import os
import time

import pytest

from manifestctl.commands.doctor.node import examine_node
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.discovery.site import Site
from tests.commands.doctor.lines import findings, watch_event
from tests.node.discovery.test_discovery import NOTHING_ENFORCED
from tests.support import manifestctl, pod, program, wait_until

DROP_IN = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 50\n"


def on_node(node, *arguments):
    return findings(node.manifestctl("doctor", "-o", "json", *arguments))


def in_log(node):
    return findings(manifestctl("doctor", "--log", node.log, "-o", "json"))


def severities(found):
    return {rule: finding["severity"] for rule, finding in found.items()}


def start_web(node):
    node.put("web.yaml", pod())
    wait_until(lambda: node.running("web"))


def lose_the_api_server(node):
    """Restarts the kubelet with a server that does not exist: nothing listens on the node's own port 6443."""
    config = {
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": {"server": "https://127.0.0.1:6443"}}],
        "users": [{"name": "lab", "user": {"token": "none"}}],
    }
    (node.folder / "kubernetes/lost.conf").write_text(json.dumps(config))
    node.call("kubelet", "restart", "--kubeconfig=/etc/kubernetes/lost.conf")
    wait_until(lambda: node.running("web"))


def test_vim_in_the_directory(node):
    start_web(node)
    assert on_node(node) == {}
    node.run(program("vim"), "-N", "-u", "NONE", "-es", "-c", "wq", "/etc/kubernetes/manifests/web.yaml")
    wait_until(lambda: "editor-in-directory" in in_log(node))
    assert on_node(node)["editor-in-directory"]["upstream"] == "kubernetes/kubernetes#40331"


@pytest.mark.parametrize(("minutes", "severity"), [(1, "warning"), (10, "note")])
def test_a_sign_that_the_kubelet_has_stopped_logging_is_a_note(directory, tmp_path, minutes, severity):
    log, stamp = tmp_path / "kubelet.log", time.strftime("%m%d %H:%M:%S", time.localtime(time.time() - 60 * minutes))
    log.write_text(f"E{stamp}.000100 811 file.go:108] {watch_event('4913', 'no such file or directory')}\n")
    kubelet = Kubelet(os.getpid(), "", 20, "node1", "1.34.3", "", root_dir=str(tmp_path), log_file=str(log))
    found = examine_node(Site(str(directory), NEWEST_RECORDED, "node1", 20, kubelet), None, None).diagnoses
    assert [one.finding.severity for one in found if one.finding.rule == "editor-in-directory"] == [severity]


@pytest.mark.parametrize("release", ["1.34.3", pytest.param("1.29.4", marks=pytest.mark.slow)])
def test_an_edit_after_a_restart_without_the_api_server(start_node, release):
    node = start_node(release)
    start_web(node)
    lose_the_api_server(node)
    assert severities(on_node(node)) == {"api-server-unreachable": "warning"}

    node.put("web.yaml", pod(command="sleep 2000"))
    wait_until(lambda: "stale-pod-kept" in in_log(node))
    found = on_node(node)["stale-pod-kept"]
    assert (found["severity"], found["upstream"]) == ("error", "kubernetes/kubernetes#109596")
    assert found["message"].endswith("differs from its file in: command")

    lose_the_api_server(node)
    assert on_node(node)["stale-pod-kept"]["message"] == "2 instances of default/web run side by side"
    (node.manifests / "web.yaml").unlink()
    assert "the sandbox of default/web outlives its manifest" in on_node(node)["stale-pod-kept"]["evidence"]


def test_faults_of_manifests_in_a_json_log(start_node):
    node = start_node(rescan="1s")
    node.call("kubelet", "restart", "--logging-format=json")
    mount = "    volumeMounts: [{name: v, mountPath: /v}]\n  volumes: [{name: v, hostPath: {path: /etc, type: File}}]\n"
    node.put("mount.yaml", pod("mount") + mount)
    node.put("wreck.yaml", pod("wreck").replace("true", "yess"))
    node.put("crash.yaml", pod("crash", command="echo no such flag; exit 2; true"))
    expected = {"manifest-rejected": "error", "host-path-type": "error", "pod-down": "warning"}
    wait_until(lambda: severities(in_log(node)) == expected)
    wait_until(
        lambda: severities(on_node(node)) == dict.fromkeys(["wrong-type", "host-path-type", "pod-down"], "error")
    )
    assert in_log(node)["host-path-type"]["message"] == "mount-node1 cannot start: /etc is not a file"


def test_faults_of_the_kubelets_set_up(node):
    start_web(node)
    drop_ins = node.folder / "kubelet/conf.d"
    drop_ins.mkdir()
    (drop_ins / "pods.yaml").write_text(DROP_IN)
    node.call("kubelet", "restart", "--config-dir=/var/lib/kubelet/conf.d", NOTHING_ENFORCED)
    assert severities(on_node(node)) == {"ignored-drop-in": "warning"}
    assert severities(on_node(node, "--dir", "/var/lib/kubelet/conf.d"))["wrong-directory"] == "error"

    (drop_ins / "pods.yaml").unlink()
    node.run("sh", "-c", "cd /etc/kubernetes && cp -a manifests new && mv manifests old && mv new manifests")
    node.manifests.chmod(0o777)
    (node.folder / "kubelet/config.yaml").touch()
    wait_until(lambda: on_node(node).keys() == {"dead-watch", "loose-mode", "config-not-loaded"})

    node.run("sh", "-c", "kill -KILL $(cat /run/kubelet.pid)")
    found = severities(on_node(node))
    assert (found["kubelet-down"], found["stale-kubelet-socket"]) == ("error", "warning")
    assert on_node(node)["stale-kubelet-socket"]["causedBy"] == "kubelet-down"


def test_a_refused_change_is_no_crash_of_the_old_pod(node):
    start_web(node)
    node.put("web.yaml", pod() + "    resources: {requests: {cpu: 9000}}\n")
    wait_until(lambda: not node.running("web") and "pod-not-admitted" in in_log(node))
    wait_until(lambda: "refuses to admit it" in node.manifestctl("status").stdout, 30)
    assert severities(in_log(node)) == {"pod-not-admitted": "error"}
    node.put("web.yaml", pod())
    wait_until(lambda: severities(in_log(node)).get("pod-not-admitted") == "note")


@pytest.mark.slow
def test_a_kubelet_of_1_31_with_a_server_of_1_30(start_node):
    node = start_node("1.31.4")
    node.call("control-plane", "1.30.3")
    found = on_node(node)["api-server-too-old"]
    assert (found["severity"], found["upstream"]) == ("error", "kubernetes/kubernetes#127316")
    assert found["evidence"] == [
        "https://192.0.2.10:6443 answers as v1.30.3",
        "kube-apiserver.yaml runs registry.k8s.io/kube-apiserver:v1.30.3",
    ]
    wait_until(lambda: severities(in_log(node)).get("api-server-too-old") == "error")


def test_a_healthy_control_plane_gives_no_error_at_any_time(node):
    def states():
        assert "error" not in {*severities(on_node(node)).values(), *severities(in_log(node)).values()}
        return [one["state"] for one in json.loads(node.manifestctl("status", "-o", "json").stdout)["pods"]]

    node.call("control-plane")
    wait_until(lambda: states() == ["healthy"] * 4, 240)
    assert on_node(node) == {}

    node.put("web.yaml", pod(namespace="nowhere"))
    assert wait_until(lambda: on_node(node).get("mirror-pod-refused"))["message"].endswith('"nowhere" not found')
