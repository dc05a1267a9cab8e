"""Finding the kubelet. Other distributions are laid out on a lab node, whose root is thrown away."""

import json
import os
import sys

import pytest

from manifestctl.node.discovery.kubelet import find_kubelet
from tests.node.discovery.test_settings import HEADER
from tests.node.kube_api.api_server import issue, pem
from tests.support import wait_until

# Merging drop-ins turns the lab's empty list into the default, with which its kubelet cannot start.
NOTHING_ENFORCED = "--enforce-node-allocatable="
FIND = """
import json
from manifestctl.node.discovery.kubelet import find_kubelet, find_stopped_kubelet
kubelet = find_kubelet() or find_stopped_kubelet()
print(json.dumps(kubelet and kubelet._asdict()))
"""


def found(node):
    result = node.run(sys.executable, "-c", FIND)
    assert result.stderr == ""
    return json.loads(result.stdout)


def shell(node, script):
    assert node.run("sh", "-ec", script).returncode == 0


@pytest.mark.parametrize("release", ["1.29.4", "1.34.3"])
def test_the_settings_are_those_that_the_kubelet_reports(start_node, release, monkeypatch):
    monkeypatch.setenv("KUBELET_CONFIG_DROPIN_DIR_ALPHA", "1")
    node = start_node(release, rescan="7s")
    (node.folder / "kubelet/d/sub").mkdir(parents=True)
    (node.folder / "kubelet/d/10.conf").write_text(f"{HEADER}staticPodPath: /ten\n")
    (node.folder / "kubelet/d/sub/1.conf").write_text(f"{HEADER}staticPodPath: relative\n")
    (node.folder / "kubelet/d/z.yaml").write_text(f"{HEADER}staticPodPath: /skipped\n")
    node.call("kubelet", "restart", "--config-dir", "/var/lib/kubelet/d", "--anonymous-auth", NOTHING_ENFORCED)
    truth = json.loads(node.run("curl", "-sk", "--noproxy", "*", "https://127.0.0.1:10250/configz").stdout)
    kubelet, config = found(node), truth["kubeletconfig"]
    cwd = node.run("readlink", f"/proc/{kubelet['pid']}/cwd").stdout.strip()
    assert kubelet["directory"] == os.path.join(cwd, config["staticPodPath"])
    assert f"{kubelet['rescan_seconds']:g}s" == config["fileCheckFrequency"]
    assert (kubelet["version"], kubelet["node_name"]) == (f"v{release}", "node1")


def test_only_this_machines_own_kubelet_counts(node):
    assert find_kubelet() is None
    node.call("kubelet", "stop")
    assert (found(node)["pid"], found(node)["directory"]) == (0, "/etc/kubernetes/manifests")
    shell(node, "cp /bin/sleep /run/kubelet; setpriv --reuid 65534 /run/kubelet 600 >&- 2>&- &")
    wait_until(lambda: node.run("pgrep", "-u", "65534", "kubelet").stdout)
    assert found(node)["pid"] == 0


def write(node, path, text=""):
    assert node.run("install", "-D", "/dev/stdin", path, input=text).returncode == 0


def test_k3s_rke2_and_microk8s(node):
    node.call("kubelet", "stop")
    shell(node, "rm /var/lib/kubelet/config.yaml")
    assert found(node) is None

    flags = '--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock\n--pod-manifest-path="${SNAP_DATA}/pods"'
    write(node, "/var/snap/microk8s/current/args/kubelet", f"{flags} # ours")
    microk8s = found(node)
    assert microk8s["directory"] == "/var/snap/microk8s/current/pods"
    assert microk8s["runtime_socket"] == "/var/snap/microk8s/common/run/containerd.sock"

    write(node, "/var/lib/rancher/rke2/agent/kubelet.kubeconfig")
    write(node, "/var/lib/rancher/rke2/server/token")
    write(node, "/etc/rancher/rke2/config.yaml", "node-name: cp7\nkubelet-arg: [file-check-frequency=5s]")
    rke2 = found(node)
    assert (rke2["directory"], rke2["node_name"]) == ("/var/lib/rancher/rke2/agent/pod-manifests", "cp7")
    assert (rke2["rescan_seconds"], rke2["unit"]) == (5, "rke2-server.service")

    write(node, "/srv/k3s/agent/kubelet.kubeconfig")
    write(node, "/srv/k3s/agent/client-kubelet.crt", pem(issue("system:node:edge1"))[0].decode())
    write(
        node, "/etc/systemd/system/k3s-agent.service", "ExecStart=k3s \\\n agent \\\n '--node-ip' \\\n '192.0.2.10'\n"
    )
    shell(node, "install -D /bin/sleep /srv/k3s/data/0a/bin/k3s-agent; /srv/k3s/data/0a/bin/k3s-agent 600 >&- 2>&- &")
    wait_until(lambda: found(node)["pid"])
    k3s = found(node)
    assert (k3s["directory"], k3s["node_name"], k3s["node_ip"]) == (
        "/srv/k3s/agent/pod-manifests",
        "edge1",
        "192.0.2.10",
    )
    assert (k3s["runtime_socket"], k3s["unit"]) == ("/run/k3s/containerd/containerd.sock", "k3s-agent.service")


def fields(node, names):
    kubelet = found(node)
    return [kubelet[name] for name in names.split()]


def test_kops_openshift_and_k0s_with_the_kubelet_down(node):
    node.call("kubelet", "stop")
    shell(node, "rm /var/lib/kubelet/config.yaml")
    unit = '[Service]\nEnvironmentFile=/etc/sysconfig/kubelet\nExecStart=/usr/local/bin/kubelet "$DAEMON_ARGS"\n'
    write(node, "/usr/lib/systemd/system/kubelet.service", unit)
    flags = "--hostname-override=i-07 --kubeconfig=/var/lib/kubelet/kubeconfig --config=/var/lib/kubelet/kubelet.conf"
    write(node, "/etc/sysconfig/kubelet", f'DAEMON_ARGS="{flags}"\nHOME="/root"\n')
    assert found(node) is None
    write(node, "/var/lib/kubelet/kubelet.conf", f"{HEADER}staticPodPath: /srv/pods\n")
    assert fields(node, "distribution pid directory node_name version") == ["kops", 0, "/srv/pods", "i-07", "v1.34.3"]

    unit = """[Service]
        Environment="KUBELET_NODE_IP=0.0.0.0"
        EnvironmentFile=-/etc/kubernetes/absent
        EnvironmentFile=-/etc/kubernetes/node.env
        ExecStart=/usr/local/bin/kubenswrapper \\
            /usr/bin/kubelet \\
            --config=/etc/kubernetes/kubelet.conf --kubeconfig=/var/lib/kubelet/kubeconfig \\
            # a comment
            --container-runtime-endpoint=/var/run/crio/crio.sock \\
            --node-ip=${KUBELET_NODE_IP} --hostname-override=${KUBELET_NODE_NAME}
    """
    write(node, "/etc/systemd/system/kubelet.service", unit)
    write(node, "/etc/systemd/system/kubelet.service.d/20.conf", '[Service]\nEnvironment="KUBELET_NODE_IP=192.0.2.10"')
    write(node, "/etc/kubernetes/node.env", "KUBELET_NODE_NAME=master-0\n")
    write(node, "/etc/kubernetes/kubelet.conf", f"{HEADER}staticPodPath: /etc/kubernetes/manifests\n")
    expected = ["openshift", "/etc/kubernetes/manifests", "master-0", "192.0.2.10", "/var/run/crio/crio.sock"]
    assert fields(node, "distribution directory node_name node_ip runtime_socket") == expected

    command = "/usr/local/bin/k0s controller --data-dir=/srv/k0s --kubelet-extra-args=--v=1\\x20--pod-manifest-path=/p"
    write(node, "/etc/systemd/system/k0scontroller.service", f"[Service]\nExecStart={command}\n")
    write(node, "/srv/k0s/kubelet.conf")
    expected = ["k0s", "k0scontroller.service", "/p", "/srv/k0s/kubelet", "/run/k0s/containerd.sock"]
    assert fields(node, "distribution unit directory root_dir runtime_socket") == expected

    stand_in(node, "--config=/run/k0s/kubelet/config.yaml")
    assert fields(node, "distribution unit") == ["k0s", "k0scontroller.service"]


def stand_in(node, flags):
    """Starts a process that has a kubelet's name and these flags."""
    shell(node, f"cp /bin/sh /run/kubelet; /run/kubelet -c 'sleep 600; :' {flags} >&- 2>&- &")
    wait_until(lambda: (found(node) or {}).get("pid"))


def test_a_running_rke2_kubelet_has_its_log_in_a_file(node):
    node.call("kubelet", "stop")
    stand_in(node, "--kubeconfig=/srv/rke2/agent/kubelet.kubeconfig")
    write(node, "/srv/rke2/agent/logs/kubelet.log", "what it said")
    read = "from manifestctl.node.discovery import kubelet; from manifestctl.node.logs import journal"
    read += "; print(journal.recent_log(kubelet.find_kubelet(), 0))"
    assert node.run(sys.executable, "-c", read).stdout == "b'what it said'\n"
    write(node, "/etc/rancher/rke2/config.yaml", "kubelet-arg: [log-file=/var/log/own.log]")
    assert found(node)["log_file"] == "/var/log/own.log"
