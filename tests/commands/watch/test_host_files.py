"""`watch` on the configs and certificates that pods read."""

import json

import pytest

from tests.commands.watch.watcher import Watcher, put
from tests.rules.certificates.pki import issue
from tests.rules.control_plane.manifests import kubeadm_pod, with_mount
from tests.secrets.test_file_text import ENCRYPTION

API = "kube-system/kube-apiserver"
POLICY = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n"
KEYS = ["q83vEjRWeJq83vEjRWeJq83vEjRWeJq83vEjRWeJq80=", "z83vEjRWeJq83vEjRWeJq83vEjRWeJq83vEjRWeJq80="]


@pytest.fixture
def etc(directory):
    """A folder that the API server has mounted, with one file in it that is mounted by itself."""
    (etc := directory.parent / "etc").mkdir()
    (etc / "audit.yaml").write_text(POLICY)
    (etc / "encryption.yaml").write_text(ENCRYPTION.replace("sesame", KEYS[0]))
    for name in ("serving.crt", "ca.crt"):
        (etc / name).write_bytes(issue(name).crt)
    flags = {
        "audit-policy-file": "audit.yaml",
        "encryption-provider-config": "encryption.yaml",
        "tls-cert-file": "serving.crt",
        "client-ca-file": "ca.crt",
        "authentication-token-webhook-config-file": "webhook.conf",
    }
    changes = [f"--{flag}={etc / name}" for flag, name in flags.items()]
    pod = kubeadm_pod("api", *changes, "--audit-log-path=-", "--encryption-provider-config-automatic-reload=true")
    with_mount(with_mount(pod, str(etc)), f"{etc}/ca.crt", {"hostPath": {"path": f"{etc}/ca.crt", "type": "File"}})
    put(directory, "api.json", json.dumps(pod))
    return etc


def told(watcher, path, text):
    start = len(watcher.lines)
    if text is None:
        path.unlink()
    else:
        put(path.parent, path.name, text)
    return watcher.expect(start, change="host-file", path=str(path))


def test_a_change_comes_with_its_findings_and_the_time_of_its_effect(directory, etc):
    with Watcher("--dir", directory) as watcher:
        line = told(watcher, etc / "audit.yaml", POLICY.replace("Metadata", "Metadat"))
        assert line["message"] == f"{etc}/audit.yaml replaced: it takes effect at the next restart of {API}"
        assert (line["takesEffect"], line["severity"]) == ({API: "next-restart"}, "error")
        assert [(one["file"], one["path"], one["line"]) for one in line["findings"]] == [("api.json", line["path"], 4)]
        assert line["diff"].endswith("-- level: Metadata\n+- level: Metadat\n")
        assert told(watcher, etc / "audit.yaml", POLICY)["findings"] == []

        line = told(watcher, etc / "serving.crt", issue("old", days=(-9, -1)).crt.decode())
        assert (line["takesEffect"], "+  subject: CN=old\n" in line["diff"]) == ({API: "now"}, True)
        assert any("expired" in finding["message"] for finding in line["findings"])
        # The program would reload this one too, but the container keeps the replaced file.
        assert told(watcher, etc / "ca.crt", issue("new").crt.decode())["takesEffect"] == {API: "next-restart"}
        assert " deleted: " in told(watcher, etc / "audit.yaml", None)["message"]


def test_a_file_that_a_new_config_names_is_followed_and_a_touch_is_no_change(directory, etc):
    webhook = f"apiVersion: v1\nkind: Config\nusers:\n- name: a\n  user:\n    tokenFile: {etc}/token\n"
    webhook += "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\n"
    webhook += "contexts: [{name: x, context: {cluster: c, user: a}}]\ncurrent-context: x\n"
    (etc / "token").write_text("sesame")
    with Watcher("--dir", directory) as watcher:
        (etc / "audit.yaml").touch()
        assert " created: " in told(watcher, etc / "webhook.conf", webhook)["message"]
        told(watcher, etc / "token", "open sesame")
    assert len(watcher.lines) == 3
    assert "sesame" not in str(watcher.lines)


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_new_key_shows_as_a_change_and_nowhere_else(directory, etc, output):
    with Watcher("--dir", directory, "--exec", "cat", output=output) as watcher:
        put(etc, "encryption.yaml", ENCRYPTION.replace("sesame", KEYS[1]))
        watcher.stop()
        everything = str(watcher.lines) + watcher.errors
    assert "secret: <hidden 2>" in str(watcher.lines)
    assert f"it takes effect now in {API}" in everything
    assert "EjRWeJ" not in everything
