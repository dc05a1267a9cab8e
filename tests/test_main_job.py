"""What manifestctl is for, on a real control plane, with every check and the rehearsal left on.

The steps make one test, because separate ones could go to separate workers, and each would start a control plane.
"""

import pytest

from tests.lab import machine
from tests.lab.control_plane import is_ready, kubectl, with_flag
from tests.lab.etcd_data import damage_etcd
from tests.support import wait_until
from tests.writing.tools import apply_on, on_node

API = "kube-apiserver"
UNCOMPILABLE = """\
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: "https://login.example.test", audiences: [lab]}
  claimMappings: {username: {expression: "claims.sub.size() + 'a'"}}
"""


@pytest.mark.parametrize("suite", [machine.SUITE, pytest.param(machine.OLDER_SUITE, marks=pytest.mark.slow)])
def test_the_main_job(start_node, suite):
    node = start_node(suite=suite)
    node.call("control-plane")
    wait_until(lambda: all(node.running(name) for name in (API, "etcd")), 300)
    kubectl(node, "create", "configmap", "from-the-start").check_returncode()
    wait_until(lambda: kubectl(node, "get", "-n=kube-public", "sa/default", "cm/kube-root-ca.crt").returncode == 0, 300)

    what_only_the_program_can_tell_is_refused(node)
    what_would_lock_the_kubelet_out_is_refused(node)
    a_good_change_stays(node, "etcd", "--auto-compaction-retention=8")
    before = manifest(node, API)
    a_good_change_stays(node, API, "--event-ttl=2h")
    an_api_server_that_turns_tokens_away_is_rolled_back(node)
    rollback_undoes_the_good_change(node, before)
    damaged_data_is_back_from_a_backup(node, suite)

    kubectl(node, "get", "configmap", "from-the-start").check_returncode()


def manifest(node, name):
    return (node.manifests / f"{name}.yaml").read_text()


def process(node, name):
    """The process id and the words of the live program."""
    pid, *words = node.run("pgrep", "-aox", name, check=True).stdout.split()
    return pid, words


def what_only_the_program_can_tell_is_refused(node):
    def state():
        return manifest(node, API), process(node, API), process(node, "etcd"), node.operations()

    (node.folder / "kubernetes/pki/users.yaml").write_text(UNCOMPILABLE)
    before = state()
    result = on_node(node, "set", API, "--flag=authentication-config=/etc/kubernetes/pki/users.yaml", "-y")
    assert (result["exit"], result["outcome"], result["revision"]) == (1, "refused", None), result
    assert result["rehearsal"]["result"] == "failed", result
    assert "claimMappings.username.expression" in result["rehearsal"]["reason"]
    assert state() == before


def a_good_change_stays(node, name, flag):
    text = with_flag(node, name, flag)
    result = apply_on(node, text)
    assert (result["exit"], result["outcome"], result["rehearsal"]["result"]) == (0, "healthy", "passed"), result
    assert (manifest(node, name), flag in process(node, name)[1]) == (text, True)
    for checks in (result["rehearsal"]["checks"], result["checks"]):
        assert {"cluster-identity", "cluster-write"} <= {one["rule"] for one in checks if one["result"] == "passed"}
    assert (is_ready(node), on_node(node, "status")["exit"]) == (True, 0)


def what_would_lock_the_kubelet_out_is_refused(node):
    before = process(node, API)
    result = on_node(node, "set", API, "--flag=authorization-mode=RBAC", "-y")
    assert (result["exit"], result["outcome"], process(node, API)) == (1, "refused", before), result
    assert "kubelet.conf does not work" in result["message"]


def an_api_server_that_turns_tokens_away_is_rolled_back(node):
    text, (_, words) = manifest(node, API), process(node, API)
    result = on_node(
        node, "set", API, "--flag=service-account-issuer=https://issuer.example.com", "-y", "--no-rehearse"
    )
    assert (result["exit"], result["outcome"]) == (4, "rolled-back"), result
    assert [check["rule"] for check in result["checks"] if check["regression"]] == ["old-tokens"]
    assert (manifest(node, API), process(node, API)[1], is_ready(node)) == (text, words, True)


def rollback_undoes_the_good_change(node, before):
    result = on_node(node, "rollback", API, "--to=1", "-y")
    assert (result["exit"], result["outcome"]) == (0, "healthy"), result
    assert (manifest(node, API), "--event-ttl=2h" in process(node, API)[1], is_ready(node)) == (before, False, True)


def damaged_data_is_back_from_a_backup(node, suite):
    assert on_node(node, "backup", "/root/etcd.db")["exit"] == 0
    damage_etcd(node)
    # The tool of etcd 3.4 cannot raise the revision.
    result = on_node(node, "restore", "/root/etcd.db", "-y", *["--force"] * (suite == machine.OLDER_SUITE))
    assert (result["exit"], result["outcome"], result["rehearsal"]["result"]) == (0, "healthy", "passed"), result
