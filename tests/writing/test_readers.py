"""Which pod a host file belongs to where its folder is mounted, and who may read a new one."""

import os
import subprocess

import pytest

from manifestctl.checking.hosts import NodeHost
from manifestctl.rules.config_files.host_files import host_files
from manifestctl.store.managed_file import ManagedFile, readable_by
from manifestctl.store.state import Store
from tests.support import MANIFESTCTL, missing, pod, program, wait_until
from tests.writing.simulation import container, decoded
from tests.writing.tools import editor, has_process, on_node, start_pod

FOLDER = "/etc/kubernetes/web"


def reader(name="web", path="/in/web.conf", folder=FOLDER, user=0):
    """A pod that sleeps for as long as its file says, and exits if that is no number."""
    return pod(name).replace("sleep 1000 & wait", f"sleep `cat {path}` & wait $!") + (
        f"    securityContext: {{runAsUser: {user}}}\n"
        "    volumeMounts: [{name: in, mountPath: /in, readOnly: true}]\n"
        f"  volumes: [{{name: in, hostPath: {{path: {folder}}}}}]\n"
    )


def put(node, path, text, *arguments):
    return on_node(node, "apply", "--put", f"{path}=-", "-y", *arguments, input=text)


@pytest.mark.parametrize(
    ("fields", "is_read_only", "expected"),
    [
        ({"command": ["proxy", "-f", "/in/a.cfg", "--state=/in/state"]}, False, ["a.cfg"]),
        ({"command": ["proxy", "-f", "/in/a.cfg", "--state=/in/state"]}, True, ["a.cfg", "state"]),
        ({"command": ["sh", "-c", "exec proxy </in/a.cfg >/elsewhere/a.cfg"]}, True, ["a.cfg"]),
        ({"env": [{"name": "CONFIG", "value": "/in/a.cfg"}]}, True, ["a.cfg"]),
        ({"command": ["proxy", "--dir=/in"]}, True, ["a.cfg"]),
        ({"command": ["proxy", "--dir=/in"]}, False, []),
        ({"command": ["proxy", "https://example.test/in/a.cfg"]}, True, []),
    ],
)
def test_a_file_that_the_command_names_belongs_to_the_pod(tmp_path, fields, is_read_only, expected):
    for name in ("a.cfg", "a.cfg.bak", "state"):
        (tmp_path / name).touch()
    spec = container(volumeMounts=[{"name": "in", "mountPath": "/in", "readOnly": is_read_only}], **fields)
    files = host_files(decoded(spec, volumes=[{"name": "in", "hostPath": {"path": str(tmp_path)}}]), NodeHost())
    assert [file.path for file in files] == [str(tmp_path / name) for name in expected]


def test_a_config_in_a_mounted_folder_is_guarded(node):
    (settings := node.folder / "kubernetes/web/web.conf").parent.mkdir()
    settings.write_text("2001")
    start_pod(node, reader())
    result = on_node(node, "edit", f"{FOLDER}/web.conf", "-y", env=editor(node.folder, "save('2002')"))
    assert (result["outcome"], has_process(node, "sleep 2002")) == ("running", True), result
    result = put(node, f"{FOLDER}/web.conf", "nonsense")
    assert (result["outcome"], settings.read_text()) == ("rolled-back", "2002"), result
    assert on_node(node, "rollback", "web", "--dry-run")["files"] == [f"{FOLDER}/web.conf"]
    settings.write_text("2003")
    assert on_node(node, "restart", "--stale", "--dry-run")["effects"] == [{"action": "restart", "pod": "default/web"}]


def test_so_is_one_that_was_put_there_for_a_pod_which_is_not_root(node):
    start_pod(node, reader("other", path="/dev/null; echo 3000", folder="/etc/kubernetes"), "other")
    (node.folder / "web.yaml").write_text(reader(path="/i?/n*", user=1234))
    command = "sh", "-c", 'umask 077; exec "$@"', "sh", *MANIFESTCTL, "apply", "-f", node.folder / "web.yaml", "-y"
    result = node.run(*command, f"--put={FOLDER}/number=-", input="2001")
    assert (result.returncode, has_process(node, "sleep 2001")) == (0, True), result
    status = (number := node.folder / "kubernetes/web/number").stat()
    assert (status.st_uid, status.st_mode & 0o777) == (1234, 0o600)

    number.write_text("2002")
    wait_until(lambda: [one["stale"] for one in on_node(node, "status")["pods"]] == [[], [f"{FOLDER}/number"]])
    assert put(node, "/etc/kubernetes/unrelated", "text")["effects"] == []


def test_several_users_may_all_read_a_new_file(directory, tmp_path):
    if os.geteuid():
        missing("only root can give a file away")
    path = tmp_path / "shared"
    (store := Store(directory)).prepare()
    ManagedFile(store, str(path)).replace(None, b"text", readable_by(path, [1234, 99, 1234]))
    listed = subprocess.run([program("getfacl"), "-n", path], capture_output=True, text=True).stdout.split("\n")
    assert {"# owner: 1234", "user:99:r--", "group::---", "other::---"} <= set(listed)
