"""Which program runs a rehearsal's containers, and rehearsals through crun."""

import json
import subprocess

import pytest

from manifestctl.node.cri import Container, ContainerState
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.writing.rehearsal import oci_runtime
from tests.support import program
from tests.writing.rehearsal.stage import busybox, host_state
from tests.writing.tools import apply_on, start_pod


def rehearsal(node, pod):
    return apply_on(node, json.dumps({**pod, "metadata": {"name": "tried"}}), "--rehearse", "--dry-run")["rehearsal"]


@pytest.fixture
def crun_node(node):
    """A node whose containerd is set up with crun."""
    program("crun")
    # crun refuses a machine that has controllers in both versions of cgroups.
    node.run("umount", "/sys/fs/cgroup/unified")
    wrapper = node.folder / "runc"
    script = wrapper.read_text().replace("exec runc --rootless=true", "exec crun --cgroup-manager=disabled")
    # Debian's crun may be older than the lab's containerd.
    wrapper.write_text(script.replace("jq 'del", """jq '.ociVersion = "1.0.2" | del"""))
    return node


def test_a_node_with_only_crun_rehearses(crun_node):
    node = crun_node
    node.run("sh", "-c", "while path=$(command -v runc); do rm $path; hash -r; done", check=True)
    before = host_state(node, "/etc/hosts")
    probed = busybox("touch /up; sleep 99", livenessProbe={"exec": {"command": ["ls", "/up"]}})
    assert rehearsal(node, probed) == {"result": "passed", "reason": "it passed its probes and stayed up", "checks": []}
    assert host_state(node, "/etc/hosts") == before
    crashing = busybox("id -u; exit 7", securityContext={"runAsUser": 1000})
    assert rehearsal(node, crashing) == {
        "result": "failed",
        "reason": "the container main exited with code 7: 1000",
        "checks": [],
    }
    for command in ("absent", "/absent", "/etc/hosts", "/bin"):
        seen = rehearsal(node, busybox("", command=[command]))
        assert seen["result"] == "failed", seen


def test_the_runtime_that_containerd_is_set_up_with_is_preferred(crun_node):
    start_pod(crun_node)
    seen = rehearsal(crun_node, busybox("", command=["absent"]))
    # Only crun quotes a name in this way.
    assert (seen["result"], "`absent`" in seen["reason"]) == ("failed", True), seen


def test_the_runtime_that_conmon_was_given_is_preferred(monkeypatch):
    crun = program("crun")
    monkeypatch.setattr(oci_runtime, "container_details", lambda *_: {})
    command = ["/usr/libexec/crio/conmon", "-c", "sh -c 'echo $$; read line'; true", "-r", crun]
    with subprocess.Popen(command, executable="/bin/sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as monitor:
        container = Container("id", "", "main", 0, ContainerState.RUNNING, pid=int(monitor.stdout.readline()))
        found = oci_runtime.find_oci_runtime(Kubelet(1, "/absent", 20, "node1", "", "/absent"), [container])
    assert (found.name, found.path) == ("crun", crun)
