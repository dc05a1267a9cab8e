"""Following paths from file to file, bad input in a file's place, and the list of a pod's files."""

import os
import socket
import subprocess
import sys

import pytest

from manifestctl.checking.hosts import NO_HOST, NodeHost, PlannedHost, RootHost
from manifestctl.rules.config_files.host_files import host_files
from manifestctl.rules.config_files.kinds import ConfigKind, FileRole
from tests.rules.config_files import samples
from tests.rules.config_files.roots import EXTRA, found, output, pod_with, write
from tests.rules.config_files.samples import AUDIT, HOOK, IMAGE_FILES, IMAGE_FLAGS, KMS, KUBECONFIG
from tests.rules.control_plane.manifests import findings, kubeadm_pod, with_mount
from tests.support import manifestctl

CONFIG = f"{EXTRA}/config.yaml"
AUDIT_FLAGS = (f"--audit-policy-file={CONFIG}", "--audit-log-path=-")


def own(root, pod, files, notes=False):
    """Leaves out the findings about certificates, which are made up here."""
    return [finding for finding in found(root, pod, files, notes) if "cert" not in finding["rule"]]


def test_an_absent_file_is_a_note_below_a_root_and_an_error_on_the_node(tmp_path):
    pod = pod_with("api", *IMAGE_FLAGS)
    nested = [one for one in own(tmp_path, pod, IMAGE_FILES, notes=True) if one.get("path")]
    assert [(one["severity"], one["path"], one["line"]) for one in nested] == [
        ("note", f"{tmp_path}{EXTRA}/hook/hook.conf", 4)
    ]
    planned = PlannedHost(NodeHost(), {f"{EXTRA}/{name}": text.encode() for name, text in IMAGE_FILES.items()})
    on_node = [one for one in findings(pod, host=planned) if one.path and one.rule == "flag-file-missing"]
    assert [(one.severity, f"{EXTRA}/ca.crt" in one.message) for one in on_node] == [("error", True)]


def test_a_root_must_be_a_directory(tmp_path):
    result = manifestctl("validate", "--root", tmp_path / "absent")
    assert (result.returncode, "absent" in result.stderr) == (2, True)


def test_a_path_three_files_away_must_be_mounted(tmp_path):
    files = IMAGE_FILES | {"hook/hook.conf": HOOK.replace("../ca.crt", "/srv/ca.crt")}
    (finding,) = own(tmp_path, pod_with("api", *IMAGE_FLAGS), files)
    assert (finding["rule"], finding["path"]) == ("unmounted-path", f"{tmp_path}{EXTRA}/hook/hook.conf")
    assert finding["fix"].startswith("mount the node's /srv/ca.crt at /srv/ca.crt, read-only")


def test_the_files_of_a_plugin_that_is_off_are_not_read(tmp_path):
    (finding,) = own(tmp_path, pod_with("api", IMAGE_FLAGS[0]), IMAGE_FILES | {"images.yaml": "["})
    assert (finding["severity"], finding["rule"]) == ("warning", "config-ignored")


def test_a_socket_must_be_mounted_unless_it_is_abstract(tmp_path):
    pod = pod_with("api", f"--encryption-provider-config={CONFIG}")
    (finding,) = own(tmp_path, pod, {"config.yaml": KMS})
    assert (finding["rule"], finding["line"], "never becomes ready" in finding["effect"]) == (
        "unmounted-path",
        10,
        True,
    )
    assert own(tmp_path, pod, {"config.yaml": KMS.replace("/run/kms/socket", "/@kms")}) == []
    assert own(tmp_path, with_mount(pod, "/run/kms"), {"config.yaml": KMS}) == []


def test_a_socket_that_the_node_lacks_is_a_warning(tmp_path, monkeypatch):
    pod = pod_with("api", f"--encryption-provider-config={CONFIG}")
    with_mount(pod, "/run/kms", {"hostPath": {"path": str(tmp_path)}})
    host = PlannedHost(NodeHost(), {CONFIG: KMS.encode()})
    assert [one.severity for one in findings(pod, host=host) if one.path] == ["warning"]
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        assert [one for one in findings(pod, host=host) if one.path] == []


def test_a_key_in_place_of_a_path_is_neither_shown_nor_listed(tmp_path):
    pod, files = pod_with("scheduler"), {"/etc/kubernetes/scheduler.conf": KUBECONFIG.replace("key-data", "key")}
    assert [one["message"] for one in own(tmp_path, pod, files)] == [
        "users[0].user.client-key is not the path of a file"
    ]
    for form in ("text", "json", "sarif", "junit", "github"):
        assert samples.PRIVATE[:20] not in output(tmp_path, pod, files, "-o", form)
    assert {file.path for file in host_files(pod, RootHost(tmp_path))} == {"/etc/kubernetes/scheduler.conf"}


def sparse(path):
    path.touch()
    os.truncate(path, 8 << 30)


@pytest.mark.parametrize("name", ["config.yaml", "images.yaml"])
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (os.mkfifo, "is a FIFO"),
        (os.mkdir, "is a directory"),
        (lambda path: path.symlink_to(path.name), "symbolic links"),
        (lambda path: path.symlink_to("/dev/zero"), "/dev/zero"),
        (sparse, "more than 1 MiB"),
        (lambda path: path.write_text("a: b\n" * 400_000), "more than 1 MiB"),
        (lambda path: path.write_bytes(bytes(range(256)) * 50), "binary data"),
        (lambda path: path.write_text("[" * 100_000), "nested more than"),
    ],
)
def test_bad_input_gets_one_clear_finding(name, make, words, tmp_path):
    files = {other: text for other, text in IMAGE_FILES.items() if other != name}
    (tmp_path / EXTRA[1:]).mkdir(parents=True)
    make(tmp_path / EXTRA[1:] / name)
    (finding,) = own(tmp_path, pod_with("api", *IMAGE_FLAGS), files)
    assert words in finding["message"]


def test_a_config_that_names_itself_ends(tmp_path):
    files = {"config.yaml": samples.ADMISSION.replace("images.yaml", "config.yaml")}
    assert "the file has no imagePolicy" in [
        one["message"] for one in own(tmp_path, pod_with("api", *IMAGE_FLAGS), files)
    ]


def test_a_comment_in_the_config_silences_its_line(tmp_path):
    text = AUDIT + "  verb: [get]  # manifestctl: ignore config-unknown-key\n  user: [a]\n"
    assert [one["line"] for one in own(tmp_path, pod_with("api", *AUDIT_FLAGS), {"config.yaml": text})] == [7]


def test_a_node_with_only_kubeconfigs_loads_no_jsonschema(tmp_path):
    assert own(tmp_path, pod_with("scheduler"), {"/etc/kubernetes/scheduler.conf": KUBECONFIG}) == []
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import manifestctl.__main__ as m; m.main()"
    )
    command = [sys.executable, "-c", script, "validate", "--root", tmp_path]
    loaded = subprocess.run(command, capture_output=True, text=True).stdout.split()
    assert ("manifestctl.rules.config_files.kubeconfig" in loaded, "jsonschema" in loaded) == (True, False)


def test_the_list_has_nested_files_and_no_outputs(tmp_path):
    pod = pod_with("api", *IMAGE_FLAGS, f"--audit-log-path={EXTRA}/audit.log")
    for name, text in IMAGE_FILES.items():
        write(tmp_path, f"{EXTRA}/{name}", text)
    files = [file for file in host_files(pod, RootHost(tmp_path)) if file.path.startswith(EXTRA)]
    assert [(file.path, file.role, file.kind, file.named_in) for file in files] == [
        (CONFIG, FileRole.CONFIG, ConfigKind.ADMISSION, ""),
        (f"{EXTRA}/images.yaml", FileRole.CONFIG, ConfigKind.IMAGE_POLICY, CONFIG),
        (f"{EXTRA}/hook/hook.conf", FileRole.KUBECONFIG, ConfigKind.KUBECONFIG, f"{EXTRA}/images.yaml"),
        (f"{EXTRA}/ca.crt", FileRole.CERTIFICATE, None, f"{EXTRA}/hook/hook.conf"),
    ]
    assert {(file.flag, file.is_mounted_alone) for file in files} == {("admission-control-config-file", False)}


@pytest.mark.parametrize("program", ["api", "etcd", "manager", "scheduler"])
def test_the_list_tells_kubeadms_keys_certificates_and_kubeconfigs(program):
    roles = {"crt": FileRole.CERTIFICATE, "conf": FileRole.KUBECONFIG}
    files = host_files(kubeadm_pod(program), NO_HOST)
    assert files
    for file in files:
        assert file.role is roles.get(file.path.rpartition(".")[2], FileRole.PRIVATE_KEY)
        assert file.is_mounted_alone == file.path.endswith(".conf")


def test_the_list_has_the_files_that_any_pod_mounts_singly():
    pod = {"spec": {"containers": [{"name": "haproxy", "volumeMounts": []}], "volumes": []}}
    with_mount(pod, "/haproxy.cfg", {"hostPath": {"path": "/etc/haproxy.cfg", "type": "File"}})
    with_mount(pod, "/out.log", {"hostPath": {"path": "/srv/out.log", "type": "FileOrCreate"}})
    with_mount(pod, "/data")
    assert [(file.path, file.container_path, file.flag) for file in host_files(pod, NO_HOST)] == [
        ("/etc/haproxy.cfg", "/haproxy.cfg", "")
    ]
