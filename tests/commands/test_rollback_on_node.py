"""What `rollback` leaves alone, under a real kubelet."""

import pytest

from tests.support import CASES, pod
from tests.writing.tools import on_node, start_pod

FOLDER = "/etc/kubernetes/web"
READER = (
    pod(command=f"cat {FOLDER}/tokens.csv {FOLDER}/web.conf; sleep 1000")
    + f"""\
    volumeMounts:
    - {{name: tokens, mountPath: {FOLDER}/tokens.csv, readOnly: true}}
    - {{name: settings, mountPath: {FOLDER}/web.conf, readOnly: true}}
  volumes:
  - {{name: tokens, hostPath: {{path: {FOLDER}/tokens.csv, type: File}}}}
  - {{name: settings, hostPath: {{path: {FOLDER}/web.conf, type: File}}}}
"""
)


@pytest.fixture
def files(node):
    (folder := node.folder / "kubernetes/web").mkdir()
    (folder / "tokens.csv").write_text("alice\nmallory\n")
    (folder / "web.conf").write_text("as it was")
    start_pod(node, READER)
    assert on_node(node, "set", "web", "--env=A=1", "-y")["outcome"] == "running"
    return folder / "tokens.csv", folder / "web.conf"


def test_a_later_edit_is_never_undone_as_a_side_effect(node, files):
    for path, text in zip(files, ("alice\n", "a colleague's"), strict=True):
        path.write_text(text)
    asked = node.manifestctl("rollback", "web", "-y")
    assert (asked.returncode, files[0].read_text()) == (3, "alice\n")
    assert (f"rollback {FOLDER}/tokens.csv;" in asked.stderr, "web.yaml --to 1" in asked.stderr) == (True, True)

    result = on_node(node, "rollback", "web", "--to=1", "-y")
    assert (result["outcome"], (node.manifests / "web.yaml").read_text()) == ("running", READER), result
    assert [path.read_text() for path in files] == ["alice\n", "a colleague's"]
    assert "this undoes root's set of " in result["notices"][0]
    assert f"{FOLDER}/tokens.csv stays, as somebody has changed it since" in result["notices"][1]
    assert f"the change to {FOLDER}/web.conf" in on_node(node, "rollback", "web", "--to=1", "--dry-run")["notices"][0]
    assert on_node(node, "rollback", f"{FOLDER}/tokens.csv", "--dry-run")["outcome"] == "dry-run"


def test_a_credential_that_we_retired_comes_back_only_where_that_is_the_change(node, files):
    assert on_node(node, "apply", "--put", f"{FOLDER}/tokens.csv=-", "-y", input="alice\n")["outcome"] == "running"
    assert on_node(node, "rollback", "web", "--dry-run")["files"] == [f"{FOLDER}/tokens.csv"]
    further = on_node(node, "rollback", "web", "--to=1", "--dry-run")
    assert (further["files"], "could let a retired credential in again" in further["notices"][1]) == ([], True), further


def test_an_edit_goes_back_too_if_the_pod_cannot_start_with_it(node):
    path, rules = "/etc/kubernetes/pki/audit.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: {}\n"
    (policy := node.folder / "kubernetes/pki/audit.yaml").parent.mkdir(exist_ok=True)
    policy.write_text(rules.format("Metadata"))
    stock = (CASES / "kubeadm/1.34/kube-apiserver.yaml").read_text()
    text = stock.replace("- kube-apiserver\n", f"- kube-apiserver\n    - --audit-policy-file={path}\n")
    node.put("kube-apiserver.yaml", text)
    on_node(node, "snapshot")
    node.put("kube-apiserver.yaml", text.replace("--secure-port", "--secure-prot"))
    for level, restored in (("Request", False), ("Nonsense", True)):
        policy.write_text(rules.format(level))
        result = on_node(node, "rollback", "kube-apiserver", "--to=1", "--dry-run", "--force")
        assert (path in result["files"]) == restored, result
