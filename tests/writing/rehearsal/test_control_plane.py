"""Rehearsals of the real control-plane programs, beside one live control plane of the release before the newest."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.lab import control_plane, machine
from tests.support import missing, wait_until
from tests.writing.rehearsal.stage import DIRECT, EXTRA, component, host_state, live_containers, rehearse, request
from tests.writing.tools import apply_on, on_node

pytestmark = [pytest.mark.lab, pytest.mark.slow]
API = "kube-apiserver"
PKI = "/etc/kubernetes/pki"
# A loaded machine gets the time that it needs to reach a verdict.
PATIENT = {"seconds": 300}
KMS = """\
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers: [{kms: {apiVersion: v2, name: lab, endpoint: "unix:///run/kms/socket"}}, {identity: {}}]
"""
WEBHOOK = """\
apiVersion: v1
kind: Config
clusters: [{name: hook, cluster: {server: "https://127.0.0.1:8443/"}}]
users: [{name: hook, user: {}}]
contexts: [{name: hook, context: {cluster: hook, user: hook}}]
current-context: hook
"""


@pytest.fixture(scope="module")
def node():
    if reason := machine.unavailable():
        missing(reason)
    with machine.started() as node:
        node.call("control-plane", "1.33.4")
        wait_until(lambda: len(live_containers(node)) == 8, 300)
        yield node


@contextmanager
def unnoticed(node):
    """The API server is the same process afterwards, and the kubelet has heard of nothing."""

    def state():
        return node.run("pgrep", "-ox", API).stdout, node.run("pgrep", "-ox", "etcd").stdout, node.operations()

    before = state()
    yield
    assert state() == before


def assert_result(seen, result, reason):
    assert (seen["result"], reason in seen["reason"]) == (result, True), seen


def test_a_bad_change_to_one_of_its_files_is_refused(node):
    (node.folder / "other.crt").write_bytes((node.folder / "kubernetes/pki/front-proxy-ca.crt").read_bytes())
    put = f"--put={PKI}/apiserver.crt={node.folder}/other.crt"
    ignored = {finding["rule"] for finding in on_node(node, "apply", put, "--dry-run")["findings"]}
    before = host_state(node, PKI)["files"]
    with unnoticed(node):
        result = on_node(node, "apply", put, "-y", *(f"--ignore={rule}" for rule in ignored))
    assert_result(result["rehearsal"], "failed", "private key")
    assert (result["outcome"], host_state(node, PKI)["files"]) == ("refused", before)


def test_a_fatal_line_does_not_give_a_key_away(node):
    key = "0123456789abcdef0123456789abcdef"
    config = KMS.replace("{identity: {}}", f"{{identity: {{}}, aescbc: {{keys: [{{name: one, secret: {key}}}]}}}}")
    manifest = component(node, API, f"--encryption-provider-config={EXTRA}/keys", mounts=[EXTRA])
    seen = rehearse(node, manifest, {f"{EXTRA}/keys": config}, **PATIENT)
    # From 1.34 the server quotes the provider with its keys, and before that only their addresses.
    assert_result(seen, "failed", "resources[0].providers[1]")
    assert key not in str(seen)


def test_a_good_api_server_passes_and_writes_no_audit_log(node):
    (log := node.folder / "log/rehearsed/audit.log").parent.mkdir()
    with log.open("wb") as file:
        file.truncate(1 << 30)
    flags = "--audit-log-path=/var/log/rehearsed/audit.log", f"--audit-policy-file={EXTRA}/policy.yaml"
    manifest = component(node, API, *flags, mounts=[EXTRA, "/var/log/rehearsed"])
    before = log.stat()
    with unnoticed(node):
        seen = rehearse(node, manifest, {f"{EXTRA}/policy.yaml": control_plane.AUDIT_POLICY}, **PATIENT)
    assert_result(seen, "passed", "its probes")
    assert (log.stat().st_mtime_ns, list(log.parent.iterdir())) == (before.st_mtime_ns, [log])
    assert not (node.folder / "kubernetes/extra").exists()


def test_an_image_of_the_next_release_passes_and_leaves_nothing(node):
    node.call("image", API, machine.NEWEST)
    manifest = component(node, API, image=f"registry.k8s.io/{API}:v{machine.NEWEST}")
    before = host_state(node, "/etc/kubernetes")
    assert_result(rehearse(node, manifest, **PATIENT), "passed", "its probes")
    assert host_state(node, "/etc/kubernetes") == before
    # This shows that it is the new image that runs.
    manifest["spec"]["containers"][0]["command"].append("--version")
    assert_result(rehearse(node, manifest), "failed", f"v{machine.NEWEST}")


def test_a_member_runs_alone_and_never_opens_the_live_data(node):
    peers = "--initial-cluster=node1=https://192.0.2.10:2380,node2=https://192.0.2.11:2380"
    manifest = component(node, "etcd", peers, "--initial-cluster-state=existing")
    manifest["spec"]["containers"][0]["command"].append("--force-new-cluster")
    look = {**manifest["spec"]["containers"][0], "name": "look", "command": ["sh", "-c", "! ls /var/lib/etcd/*"]}
    manifest["spec"]["initContainers"] = [{key: look[key] for key in ("name", "image", "command", "volumeMounts")}]
    with unnoticed(node):
        assert_result(rehearse(node, manifest, **PATIENT), "passed", "its probes")


@pytest.mark.parametrize(
    ("name", "flags", "result", "reason"),
    [
        (API, ["--anonymous-auth=false"], "failed", "answers 401"),
        (API, ["--etcd-servers=https://192.0.2.77:2379"], "skipped", "192.0.2.77:2379"),
        ("kube-scheduler", [], "passed", "led and stayed up"),
        (
            "kube-controller-manager",
            ["--allocate-node-cidrs=true", "--cluster-cidr=10.244.0.0/30"],
            "failed",
            "cluster-cidr",
        ),
    ],
)
def test_verdicts(node, name, flags, result, reason):
    assert_result(rehearse(node, component(node, name, *flags), **PATIENT), result, reason)


def test_an_open_port_is_not_enough_for_an_api_server(node):
    flags = f"--etcd-certfile={PKI}/apiserver.crt", f"--etcd-keyfile={PKI}/apiserver.key"
    probes = {kind: {"tcpSocket": {"port": 6443}} for kind in ("startupProbe", "livenessProbe", "readinessProbe")}
    assert_result(rehearse(node, component(node, API, *flags, **probes), **PATIENT), "failed", "tls: ")
    hardened = component(node, API, "--anonymous-auth=false", **probes)
    assert_result(rehearse(node, hardened, **PATIENT), "passed", "its probes")


def test_webhooks_that_cannot_be_reached_are_no_failure(node):
    names = ("authentication-token-webhook-config-file", "authorization-webhook-config-file")
    flags = "--authorization-mode=Webhook,Node,RBAC", *(f"--{name}={EXTRA}/hook" for name in names)
    seen = rehearse(node, component(node, API, *flags, mounts=[EXTRA]), {f"{EXTRA}/hook": WEBHOOK})
    assert seen["result"] != "failed", seen


def test_a_start_that_is_kept_from_running_is_skipped(node):
    script = f"""exec 3<&0; \"$@\" <&3 &
        until pid=$(pgrep -f '^{API} .*--event-ttl=47h'); do sleep 0.05; done; kill -STOP $pid; wait"""
    manifest = component(node, API, "--event-ttl=47h")
    result = node.run("sh", "-c", script, "sh", *DIRECT, input=request(manifest, seconds=30))
    assert_result(json.loads(result.stdout), "skipped", "neither come up nor failed")


def test_a_working_kms_plugin_is_not_refused(node):
    node.run("mkdir", "/run/kms")
    (node.folder / "kubernetes/pki/kms.yaml").write_text(KMS)
    plugin = node.command(sys.executable, Path(__file__).with_name("kms.py"), "/run/kms/socket")
    subprocess.Popen(plugin, stdin=subprocess.DEVNULL, start_new_session=True)
    wait_until(lambda: node.run("test", "-S", "/run/kms/socket").returncode == 0)
    result = on_node(node, "set", API, f"--flag=encryption-provider-config={PKI}/kms.yaml", "--mount=/run/kms", "-y")
    assert result["outcome"] == "healthy", result
    assert result["rehearsal"]["result"] == "skipped"


def test_a_pod_that_is_down_is_mended_without_one(node):
    good = (node.manifests / "kube-scheduler.yaml").read_text()
    node.put("kube-scheduler.yaml", control_plane.with_flag(node, "kube-scheduler", "--no-such-flag"))
    wait_until(lambda: node.run("pgrep", "-x", "kube-scheduler").returncode, 120)
    assert_result(apply_on(node, good, "--no-wait")["rehearsal"], "skipped", "is down already")
