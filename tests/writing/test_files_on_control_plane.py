"""An operator's jobs with config files, on a real control plane."""

import base64

import pytest

from tests.lab.control_plane import AUDIT_POLICY, ask_etcd, is_ready, kubectl
from tests.support import wait_until
from tests.writing.tools import on_node, state_of

pytestmark = pytest.mark.slow

POLICY, KEYS = "/etc/kubernetes/audit.yaml", "/etc/kubernetes/encryption/config.yaml"
SECRETS = {name: base64.b64encode(name.encode() * 8).decode() for name in ("key1", "key2")}


@pytest.fixture
def cluster(node):
    node.call("control-plane")
    return node


def put(node, path, text, *arguments):
    return on_node(node, "apply", "--put", f"{path}=-", "-y", *arguments, input=text)


def rules_of(result):
    return [finding["rule"] for finding in result["findings"] if finding["severity"] == "error"]


def encryption(*names):
    keys = ", ".join(f"{{name: {name}, secret: {SECRETS[name]}}}" for name in names)
    return (
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n"
        f"resources:\n- resources: [secrets]\n  providers:\n  - aescbc: {{keys: [{keys}]}}\n  - identity: {{}}\n"
    )


def stored_with(node):
    answer = ask_etcd(node, "kv/range", key=base64.b64encode(b"/registry/secrets/default/probe").decode())
    return base64.b64decode(answer["kvs"][0]["value"]).split(b":")[4].decode()


def test_audit_is_one_command_and_every_way_of_breaking_it_leads_back(cluster):
    policy, typo = cluster.folder / "kubernetes/audit.yaml", AUDIT_POLICY.replace("Metadata", "Metadat")
    flags = f"--flag=audit-policy-file={POLICY}", "--flag=audit-log-path=/var/log/audit/log"
    mounts = f"--mount={POLICY}", "--mount=/var/log/audit:rw"
    result = on_node(cluster, "set", "kube-apiserver", f"--put={POLICY}=-", *flags, *mounts, "-y", input=AUDIT_POLICY)
    assert result["outcome"] == "healthy", result
    kubectl(cluster, "create", "configmap", "audited")
    wait_until(lambda: '"audited"' in (cluster.folder / "log/audit/log").read_text())

    assert put(cluster, POLICY, typo)["outcome"] == "refused"
    result = put(cluster, POLICY, typo, "--force", "--no-rehearse")
    assert (result["outcome"], policy.read_text(), is_ready(cluster)) == ("rolled-back", AUDIT_POLICY, True), result

    wait_until(lambda: {pod["outcome"] for pod in on_node(cluster, "snapshot")["pods"]} == {"healthy"}, 300)
    history = "".join(path.read_text() for path in state_of(cluster.manifests).rglob("*.yaml") if path.is_file())
    assert ("PRIVATE KEY" in history, "client-key-data" in history) == (False, False)

    policy.write_text(typo)
    cluster.run("pkill", "-KILL", "-x", "kube-apiserver")
    wait_until(lambda: "Metadat" in cluster.manifestctl("logs", "kube-apiserver").stdout, 300)
    assert not is_ready(cluster)
    result = on_node(cluster, "rollback", "kube-apiserver", "-y")
    assert (result["outcome"], policy.read_text(), is_ready(cluster)) == ("healthy", AUDIT_POLICY, True), result

    (cluster.manifests / "kube-apiserver.yaml").unlink()
    wait_until(lambda: not is_ready(cluster), 300)
    result = on_node(cluster, "rollback", "kube-apiserver", "-y")
    assert (result["outcome"], is_ready(cluster)) == ("healthy", True), result


def test_a_key_is_rotated_and_never_dropped_while_data_needs_it(cluster):
    flags = f"--flag=encryption-provider-config={KEYS}", "--flag=encryption-provider-config-automatic-reload=true"
    arguments = f"--put={KEYS}=-", *flags, "--mount=/etc/kubernetes/encryption", "-y"
    result = on_node(cluster, "set", "kube-apiserver", *arguments, input=encryption("key1"))
    assert result["outcome"] == "healthy", result
    kubectl(cluster, "create", "secret", "generic", "probe", "--from-literal=a=b")
    assert stored_with(cluster) == "key1"
    assert rules_of(on_node(cluster, "rollback", "kube-apiserver", "-y")) == ["encrypted-data-cut-off"]

    server = cluster.run("pgrep", "-x", "kube-apiserver").stdout
    result = put(cluster, KEYS, encryption("key2", "key1"))
    assert (result["outcome"], result["effects"][0]["action"]) == ("healthy", "reload"), result
    commented = put(cluster, KEYS, f"# rotated\n{encryption('key2', 'key1')}\n")
    assert (commented["outcome"], commented["effects"]) == ("installed", []), commented
    assert cluster.run("pgrep", "-x", "kube-apiserver").stdout == server
    assert not any(secret in str(result) for secret in SECRETS.values())

    for text in (encryption("key2"), encryption("key2", "key1").replace(SECRETS["key1"], SECRETS["key2"])):
        result = put(cluster, KEYS, text)
        assert (result["outcome"], rules_of(result)) == ("refused", ["encrypted-data-cut-off"]), result
    secrets = kubectl(cluster, "get", "secrets", "-A", "-o", "json").stdout
    cluster.run("kubectl", "--kubeconfig=/etc/kubernetes/super-admin.conf", "replace", "-f", "-", input=secrets)
    assert stored_with(cluster) == "key2"
    assert put(cluster, KEYS, encryption("key2"))["outcome"] == "healthy"
    assert kubectl(cluster, "get", "secret", "probe", "-o", "jsonpath={.data.a}").stdout == "Yg=="

    keys = cluster.folder / "kubernetes/encryption/config.yaml"
    keys.write_text(encryption("key2").replace("aescbc", "unknown"))
    wait_until(lambda: any(pod["stale"] == [KEYS] for pod in on_node(cluster, "status")["pods"]), 300)
    keys.write_text(encryption("key2"))

    cluster.run("pkill", "-STOP", "-x", "etcd")
    result = put(cluster, KEYS, encryption("key1"), "--dry-run")
    assert (result["outcome"], "etcd cannot be asked" in str(result["findings"])) == ("refused", True), result
