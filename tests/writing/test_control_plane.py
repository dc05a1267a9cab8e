"""Changes to a real etcd and a real API server."""

import pytest

from tests.lab.control_plane import etcd_upgrade
from tests.writing.tools import apply_on, kill_terminal, on_node, restart_command, settled_history, terminal

pytestmark = pytest.mark.slow
# The file is no policy. The checks and the rehearsal would both refuse it, and these tests are about the guard.
UNCHECKED = ("--force", "--no-rehearse")
CRASH = "- kube-apiserver\n    - --audit-policy-file=/etc/kubernetes/pki/ca.crt\n"


@pytest.fixture
def cluster(node):
    node.call("control-plane")
    return node


def is_serving(node):
    return node.run("kubectl", "--kubeconfig=/etc/kubernetes/super-admin.conf", "get", "--raw=/readyz").returncode == 0


def changed(node, name, old, new):
    text = (node.manifests / f"{name}.yaml").read_text()
    assert old in text
    return text.replace(old, new, 1)


def test_an_api_server_that_crashes_is_rolled_back(cluster):
    result = apply_on(cluster, changed(cluster, "kube-apiserver", "- kube-apiserver\n", CRASH), *UNCHECKED)
    assert (result["exit"], result["outcome"]) == (4, "rolled-back"), result
    assert "audit policy" in result["log"][-1]
    assert is_serving(cluster)


def test_it_is_rolled_back_with_the_terminal_killed_too(cluster):
    (cluster.folder / "new.yaml").write_text(changed(cluster, "kube-apiserver", "- kube-apiserver\n", CRASH))
    with terminal("apply", "-f", cluster.folder / "new.yaml", "-y", *UNCHECKED, node=cluster) as child:
        child.expect("the new pod is starting")
        kill_terminal(child)
    assert settled_history(cluster, "kube-apiserver")[1:] == [("apply", "rolled-back"), ("auto-rollback", "healthy")]
    assert is_serving(cluster)


def test_a_new_minor_version_is_not_rolled_back(cluster):
    old, new = etcd_upgrade(cluster)
    step = f"from {old.rpartition('.')[0]} to {new.rpartition('.')[0]}"
    result = apply_on(cluster, changed(cluster, "etcd", f"etcd:{old}", f"etcd:{new}"), "--force", "--timeout=20")
    assert (result["exit"], step in result["message"]) == (5, True), result


def test_the_rescue_at_night(cluster):
    crashing = changed(cluster, "kube-apiserver", "- kube-apiserver\n", CRASH)
    assert apply_on(cluster, crashing, "--no-rollback", *UNCHECKED)["exit"] == 5
    cluster.call("kubelet", "restart")
    assert not is_serving(cluster)
    result = on_node(cluster, "rollback", "kube-apiserver", "-y", "--restart-kubelet", *restart_command(cluster))
    assert result["outcome"] == "healthy", result
    assert is_serving(cluster)
