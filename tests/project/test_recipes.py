"""The blocks of docs/recipes.md, run as they are written on one control plane."""

import base64
import json
import re
import sys
import time
from pathlib import Path

import pytest

from tests.lab.control_plane import ADDRESS, ask_etcd, is_ready, kubectl, with_flag
from tests.status.test_on_control_plane import expire
from tests.support import ROOT, wait_until
from tests.writing.tools import on_node, restart_command, state_of

PREAMBLE, *SECTIONS = re.split(r"^## ", (ROOT / "docs/recipes.md").read_text(), flags=re.MULTILINE)
# Nothing listens at this port of the lab node.
PLACEHOLDERS = {"ISSUER-URL": "https://localhost:9443", "CLIENT-ID": "kubernetes", "NEXT-RELEASE": "1.35"}
PLACEHOLDERS |= {"NODE-NAME": "node1", "NEW-NAME": "api.example.org", "BUSYBOX-IMAGE": "lab.local/busybox:1"}
PLACEHOLDERS |= {"OLD-ADDRESS": ADDRESS, "NEW-ADDRESS": "192.0.2.77"}
KEYS = "kubernetes/encryption/config.yaml"


def blocks_in(text):
    return re.findall(r"^```sh\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


BLOCKS = {section.partition("\n")[0]: blocks_in(section) for section in SECTIONS}


def paste(node, block, exit_code=0):
    """Runs a block in a root shell that says yes to each plan, and returns what it printed."""
    for placeholder, value in PLACEHOLDERS.items():
        block = block.replace(placeholder, value)
    setup = f"cd {node.folder}/home; export MANIFESTCTL_YES=1 PATH={Path(sys.executable).parent}:$PATH:{node.folder}"
    result = node.run("bash", "-euo", "pipefail", "-c", "\n".join([setup, *blocks_in(PREAMBLE), block]), timeout=1500)
    printed = result.stdout + result.stderr
    print(f"$ {block}\n{printed}")
    assert result.returncode == exit_code, printed
    return printed


def process_of(node, program):
    return node.run("pgrep", "-x", program, check=True).stdout


def stored_secret(node):
    answer = ask_etcd(node, "kv/range", key=base64.b64encode(b"/registry/secrets/default/probe").decode())
    return base64.b64decode(answer["kvs"][0]["value"])


def key_names(node):
    return re.findall(r"name: ([\w-]+)", (node.folder / KEYS).read_text())


def turn_on_audit(node, change):
    paste(node, change)
    kubectl(node, "create", "configmap", "audited")
    wait_until(lambda: '"audited"' in (node.folder / "log/kubernetes/audit.log").read_text())


def encrypt_secrets(node, write, change, promote, store):
    kubectl(node, "create", "secret", "generic", "probe", "--from-literal=a=in plain")
    paste(node, write)
    paste(node, change)
    paste(node, promote)
    assert b"in plain" in stored_secret(node)
    paste(node, store)
    assert stored_secret(node).startswith(b"k8s:enc:secretbox:v1:key1:")


def rotate_the_key(node, write, add, promote, store, drop, purge):
    server = process_of(node, "kube-apiserver")
    old_key = re.search(r"secret: (\S+)}", (node.folder / KEYS).read_text())[1]

    def is_in_history():
        return any(old_key in path.read_text() for path in state_of(node.manifests).rglob("*.yaml") if path.is_file())

    paste(node, write)
    printed = paste(node, add)
    old, new = key_names(node)
    printed += paste(node, promote)
    assert "unchanged" in paste(node, promote)
    assert (old, key_names(node)) == ("key1", [new, old])
    assert "encrypted-data-cut-off" in paste(node, drop, exit_code=1)
    paste(node, store)
    assert stored_secret(node).startswith(f"k8s:enc:secretbox:v1:{new}:".encode())
    printed += paste(node, drop)
    assert (key_names(node), is_in_history()) == ([new], True)
    paste(node, purge)
    assert (is_in_history(), old_key in printed, process_of(node, "kube-apiserver")) == (False, False, server)
    assert base64.b64decode(kubectl(node, "get", "secret", "probe", "-o=jsonpath={.data.a}").stdout) == b"in plain"
    paste(node, write)
    assert "will reload" in paste(node, f"{add.strip()} --dry-run")


def add_oidc(node, change):
    assert "config-value" in paste(node, change.replace("ISSUER-URL", "ISSUER-UNSET"), exit_code=1)
    paste(node, change)
    discovery = f"{PLACEHOLDERS['ISSUER-URL']}/.well-known/openid-configuration"
    wait_until(lambda: discovery in node.manifestctl("logs", "kube-apiserver").stdout or time.sleep(2), 120)

    server, config = process_of(node, "kube-apiserver"), node.folder / "kubernetes/authentication/config.yaml"
    before = config.read_text()
    verdict = paste(node, change.replace("ISSUER-URL", "https://localhost:9444"), exit_code=4).partition("rolled-back:")
    assert ("9444" in verdict[2], config.read_text(), process_of(node, "kube-apiserver")) == (True, before, server)


def renew_certificates(node, renew):
    certificate = node.folder / "kubernetes/pki/apiserver.crt"
    old, scheduler = certificate.read_text(), process_of(node, "kube-scheduler")
    paste(node, renew)
    assert certificate.read_text() != old
    assert process_of(node, "kube-scheduler") != scheduler
    wait_until(lambda: certificate.read_text() in node.run("openssl", "s_client", "-connect", f"{ADDRESS}:6443").stdout)
    assert [pod["stale"] for pod in on_node(node, "status")["pods"]] == [[]] * 4


def prepare_an_upgrade(node, check, save):
    assert PLACEHOLDERS["NEXT-RELEASE"] in paste(node, check)
    paste(node, save)
    patches = "".join(path.read_text() for path in (node.folder / "kubernetes/patches").glob("kube-apiserver*"))
    flags = "--audit-policy-file=", "--encryption-provider-config=", "--authentication-config="
    assert [flag for flag in flags if flag not in patches] == []


def mend_the_api_server(node, survey, look, go_back):
    manifest = node.manifests / "kube-apiserver.yaml"
    good = manifest.read_text()
    node.put(manifest.name, with_flag(node, "kube-apiserver", "--audit-log-pth=/var/log/x"))
    wait_until(lambda: "Error: unknown flag" in node.manifestctl("status").stdout or time.sleep(2), 300)
    assert not is_ready(node)
    for line, exit_code in zip((survey + look).splitlines(), (1, 1, 0, 0), strict=True):
        assert "--audit-log-pth" in paste(node, line, exit_code)
    paste(node, go_back)
    assert (manifest.read_text(), is_ready(node)) == (good, True)


def renew_what_has_expired(node, renew):
    kubeconfigs = [path.name for path in (node.folder / "kubernetes").glob("*.conf")]
    expire(node, *kubeconfigs, "pki/apiserver.crt", "pki/apiserver-kubelet-client.crt")
    expire(
        node, "pki/apiserver-etcd-client.crt", *(f"pki/etcd/{name}.crt" for name in ("server", "peer")), ca="etcd/ca"
    )
    expire(node, "pki/front-proxy-client.crt", ca="front-proxy-ca")
    wait_until(lambda: not is_ready(node))
    rules = {one["rule"] for one in on_node(node, "status")["findings"]}
    assert {"certificate-expired", "kubelet-certificate-expired"} <= rules
    # As after a reboot: this kubelet never hears from the API server.
    node.call("kubelet", "restart")
    paste(node, "kubeadm certs renew all")
    assert "has not heard" in on_node(node, "restart", "kube-scheduler", "-y", "--no-rehearse")["message"]
    paste(node, renew)
    node.wait_until_well()
    assert (on_node(node, "status")["findings"], is_ready(node)) == ([], True)
    assert kubectl(node, "--kubeconfig=/etc/kubernetes/kubelet.conf", "get", "node", "node1").returncode == 0


def add_a_name(node, change):
    def answers_to(name):
        return kubectl(node, f"--tls-server-name={name}", "get", "--raw=/readyz").returncode == 0

    assert not answers_to(PLACEHOLDERS["NEW-NAME"])
    paste(node, change)
    assert all(map(answers_to, (PLACEHOLDERS["NEW-NAME"], ADDRESS, "10.96.0.1", "kubernetes.default")))
    paste(node, "kubeadm certs renew apiserver")
    assert PLACEHOLDERS["NEW-NAME"] in paste(node, "openssl x509 -in /etc/kubernetes/pki/apiserver.crt -noout -text")


def move_the_node(node, move, tell_etcd):
    def holders():
        fixes = {one["fix"] for one in on_node(node, "doctor")["findings"] if one["rule"] == "address-absent"}
        return {name for fix in fixes for name in re.findall(r"/etc/kubernetes/([\w/.-]+)", fix)}

    new = PLACEHOLDERS["NEW-ADDRESS"]
    kubectl(node, "create", "configmap", "kept")
    # As after a reboot that brought another address: nothing runs, and the kubelet has not heard from the API server.
    node.call("kubelet", "stop")
    paste(node, "for task in $(ctr -n k8s.io tasks ls -q); do ctr -n k8s.io tasks kill -s KILL $task || true; done")
    paste(node, f"ip address add {new}/32 dev lo; ip route replace default dev lo src {new}")
    paste(node, f"ip address del {ADDRESS}/32 dev lo")
    (node.folder / "ip").write_text(new)
    node.call("kubelet", "start")
    assert holders() == {
        *(f"{name}.conf" for name in ("admin", "super-admin", "kubelet", "scheduler", "controller-manager")),
        *(f"manifests/{name}.yaml" for name in ("etcd", "kube-apiserver")),
        *(f"pki/{name}.crt" for name in ("apiserver", "etcd/server", "etcd/peer")),
    }
    said = node.manifestctl("doctor").stdout
    assert (said.count("[address-absent]") > 1, said.count("give the node that address again")) == (True, 1), said
    paste(node, move)
    node.wait_until_well()
    paste(node, tell_etcd)
    assert [member["peerURLs"] for member in ask_etcd(node, "cluster/member/list")["members"]] == [
        [f"https://{new}:2380"]
    ]
    assert (holders(), kubectl(node, "get", "configmap", "kept").returncode) == (set(), 0)


def run_a_pod(node, start):
    assert "healthy" in paste(node, start)
    assert paste(node, "curl -s --noproxy '*' http://127.0.0.1:8080/") == "hello\n"
    paste(node, start.replace("-h, /srv/hello", "-h, /srv/absent"), exit_code=4)
    assert paste(node, "curl -s --noproxy '*' http://127.0.0.1:8080/") == "hello\n"


# Each of these builds on those before it.
RECIPES = {
    "Turn on audit": turn_on_audit,
    "Encrypt secrets": encrypt_secrets,
    "Rotate the key": rotate_the_key,
    "Add OIDC": add_oidc,
    "Renew certificates": renew_certificates,
    "Prepare an upgrade": prepare_an_upgrade,
    "The API server is down": mend_the_api_server,
}
LONE_RECIPES = {
    "Every certificate has expired": renew_what_has_expired,
    "Add a name to the certificate": add_a_name,
    "The node's address has changed": move_the_node,
    "A pod of your own": run_a_pod,
}


def test_every_block_of_the_page_is_run_and_every_placeholder_filled():
    assert {title: len(blocks) for title, blocks in BLOCKS.items()} == {
        title: recipe.__code__.co_argcount - 1 for title, recipe in (RECIPES | LONE_RECIPES).items()
    }
    assert set(re.findall(r"\b[A-Z]+(?:-[A-Z]+)+\b", json.dumps(BLOCKS))) == PLACEHOLDERS.keys()


def set_up(node):
    node.call("control-plane")
    (node.folder / "home").mkdir()
    # kubeadm makes this binding in a phase that the lab leaves out.
    kubectl(node, "create", "clusterrolebinding", "a", "--clusterrole=cluster-admin", "--group=kubeadm:cluster-admins")
    # The lab has no systemd, and starts its kubelet by a script.
    systemctl = node.folder / "systemctl"
    systemctl.write_text(
        f'#!/bin/sh\ncase "$*" in "restart kubelet"*) exec {restart_command(node)[1]};; esac\nexit 1\n'
    )
    systemctl.chmod(0o755)
    node.run("ln", "-sf", systemctl, "/usr/local/bin/", check=True)


@pytest.mark.slow
def test_the_recipes_work_as_written(node):
    set_up(node)
    for title, recipe in RECIPES.items():
        node.wait_until_well()
        recipe(node, *BLOCKS[title])


@pytest.mark.slow
@pytest.mark.parametrize("title", LONE_RECIPES, ids=[recipe.__name__ for recipe in LONE_RECIPES.values()])
def test_a_recipe_works_as_written_on_a_fresh_node(node, title):
    set_up(node)
    node.wait_until_well()
    LONE_RECIPES[title](node, *BLOCKS[title])
