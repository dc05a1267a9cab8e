"""Good changes that need what a rehearsal hides, and bad ones like them, on one live control plane."""

import json

import pytest
import yaml

from tests.lab import control_plane
from tests.support import wait_until
from tests.writing.rehearsal.stage import component, live_containers
from tests.writing.tools import apply_on, on_node

pytestmark = [pytest.mark.lab, pytest.mark.slow]
TRIED = "--dry-run", "--rehearse"


@pytest.fixture(scope="module")
def node():
    with control_plane.started() as node:
        wait_until(lambda: len(live_containers(node)) == 8, 300)
        yield node


def tried(node, manifest, *arguments):
    return apply_on(node, json.dumps(manifest), *TRIED, *arguments)["rehearsal"]


def assert_result(seen, result, reason):
    assert (seen["result"], reason in seen["reason"]) == (result, True), seen


def with_kubeconfig(node, name, user, *flags):
    """The manifest `name` as `user`, and the option that writes its kubeconfig."""
    path = f"kubernetes/{name.removeprefix('kube-')}.conf"
    config = yaml.safe_load((node.folder / path).read_text())
    config["users"][0]["user"] = user
    (node.folder / "kubeconfig").write_text(yaml.safe_dump(config))
    return component(node, name, "--v=1", *flags), f"--put=/etc/{path}={node.folder}/kubeconfig"


@pytest.fixture(scope="module")
def token(node):
    """The sample has the accounts of kube-system, and not this one."""

    def kubectl(*words):
        return control_plane.kubectl(node, "create", *words).stdout.strip()

    kubectl("serviceaccount", "own")
    kubectl("clusterrolebinding", "own", "--clusterrole=cluster-admin", "--serviceaccount=default:own")
    return kubectl("token", "own")


@pytest.mark.parametrize("name", ["kube-scheduler", "kube-controller-manager"])
def test_a_service_accounts_token_is_no_failure(node, token, name):
    assert_result(tried(node, *with_kubeconfig(node, name, {"token": token})), "skipped", "the cluster's tokens")


def test_a_certificate_that_the_server_does_not_trust_still_is(node):
    keys = {"client-certificate-data": "crt", "client-key-data": "key"}
    path = f"{control_plane.ETCD_PKI}/peer"
    user = {key: node.run("base64", "-w0", f"{path}.{ending}").stdout for key, ending in keys.items()}
    seen = tried(node, *with_kubeconfig(node, "kube-controller-manager", user), "--force")
    assert_result(seen, "failed", "Unauthorized")


def test_a_lease_in_a_namespace_of_the_cluster_is_no_failure(node):
    control_plane.kubectl(node, "create", "namespace", "leases")
    admin = yaml.safe_load((node.folder / "kubernetes/super-admin.conf").read_text())["users"][0]["user"]
    change = with_kubeconfig(node, "kube-scheduler", admin, "--leader-elect-resource-namespace=leases")
    assert_result(tried(node, *change), "skipped", "scratch API server does not have")


def test_a_probe_that_a_stored_role_lets_in_is_no_failure(node):
    control_plane.kubectl(node, "create", "clusterrole", "ping", "--verb=get", "--non-resource-url=/livez/ping")
    control_plane.kubectl(node, "create", "clusterrolebinding", "ping", "--clusterrole=ping", "--user=system:anonymous")
    manifest = component(node, "kube-apiserver")
    manifest["spec"]["containers"][0]["livenessProbe"]["httpGet"]["path"] = "/livez/ping"
    assert_result(tried(node, manifest), "skipped", "may need a role")


def test_a_file_beside_the_live_data_is_no_failure(node):
    node.run("cp", f"{control_plane.ETCD_PKI}/server.key", "/var/lib/etcd/server.key", check=True)
    variables = [{"name": "ETCD_KEY_FILE", "value": "/var/lib/etcd/server.key"}]
    seen = tried(node, component(node, "etcd", unset=["key-file"], env=variables))
    assert_result(seen, "skipped", "/var/lib/etcd/server.key")


def test_an_init_container_may_copy_the_database(node):
    def copying(*flags, script="cp /var/lib/etcd/member/snap/db /backup/db", volumes=("etcd-data", "backup")):
        manifest = component(node, "etcd", *flags)
        spec, paths = manifest["spec"], {"etcd-data": "/var/lib/etcd", "backup": "/backup"}
        spec["volumes"] = [volume for volume in spec["volumes"] if volume["name"] != "backup"]
        spec["volumes"].append({"name": "backup", "hostPath": {"path": "/var/log/backup", "type": "DirectoryOrCreate"}})
        mounts = [{"name": name, "mountPath": paths[name]} for name in volumes]
        image = spec["containers"][0]["image"]
        spec["initContainers"] = [
            {"name": "copy", "image": image, "command": ["sh", "-c", script], "volumeMounts": mounts}
        ]
        return manifest

    result = apply_on(node, json.dumps(copying()))
    assert (result["outcome"], (node.folder / "log/backup/db").exists()) == ("healthy", True), result
    assert_result(result["rehearsal"], "skipped", "without that container, it passed its probes")
    assert on_node(node, "restart", "etcd", "-y")["outcome"] == "healthy"
    # What does not need the data is still judged.
    assert_result(tried(node, copying("--heartbeat-interval=5000"), "--force"), "failed", "etcd exited")
    assert_result(tried(node, copying(script="exit 3", volumes=["backup"])), "failed", "code 3")
    assert_result(tried(node, component(node, "kube-apiserver", "--v=1")), "passed", "its probes")
