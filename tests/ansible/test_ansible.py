"""The module and the playbook, run by real ansible-core over its local connection."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import CASES, ROOT, missing, pod, wait_until

CONTRIB = ROOT / "contrib/ansible"
SEARCH_PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture
def play(tmp_path):
    """Runs the playbook on hosts given by their variables. Gives each host's counts, and the output."""
    program = shutil.which("ansible-playbook", path=SEARCH_PATH) or missing("needs ansible-core")
    (tmp_path / "ansible.cfg").touch()
    environment = {
        **os.environ,
        "PATH": SEARCH_PATH,
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_CONFIG": str(tmp_path / "ansible.cfg"),
        "ANSIBLE_HOME": str(tmp_path / "home"),
        "ANSIBLE_REMOTE_TMP": str(tmp_path / "remote"),
    }
    common = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "ansible_become": False}
    common["require_up"] = "{{ on_node is defined }}"

    def run(hosts, tasks, *options):
        (tmp_path / "hosts.json").write_text(json.dumps({"control_plane": {"hosts": hosts, "vars": common}}))
        (tmp_path / "tasks.yml").write_text(json.dumps(tasks))
        command = [program, "-i", "hosts.json", CONTRIB / "rollout.yml", "-e", f"changes={tmp_path}/tasks.yml"]
        result = subprocess.run(
            [*command, *options], cwd=tmp_path, env=environment, input="", capture_output=True, text=True, timeout=600
        )
        print(result.stdout, result.stderr)
        recap = re.findall(r"^(\w+) +: ok=\d+ +changed=(\d+) .* failed=(\d+)", result.stdout, re.MULTILINE)
        states = {host: "failed" if int(failed) else "changed" if int(n) else "ok" for host, n, failed in recap}
        assert states
        assert (result.returncode != 0) == ("failed" in states.values())
        return states, result.stdout + result.stderr

    return run


def host(node):
    """Ansible's commands run inside the node, through a shell that enters it."""
    shell = node.folder / "shell"
    shell.write_text(f'#!/bin/sh\nexec {shlex.join(node.command("/bin/sh"))} "$@"\n')
    shell.chmod(0o755)
    return {
        "ansible_shell_executable": str(shell),
        "ansible_executable": str(shell),
        "on_node": True,
        "ansible_remote_tmp": str(node.folder / "ansible"),
    }


def test_no_secret_is_in_the_most_verbose_log(play, directory):
    (directory / "web.yaml").write_text(pod(command="run --password=sesame1"))
    common = {"dir": str(directory), "wait": False}
    tasks = [
        {"manifestctl": {"name": "web", "env": {"TOKEN": "sesame2", "GOGC": 50}, **common}},
        {"manifestctl": {"content": pod(command="run --password=sesame3"), **common}},
        {"manifestctl": {"name": "absent", "flags": {"password": "sesame4"}, **common}},
    ]
    states, output = play({"a": {}}, tasks, "-vvv", "--diff")
    assert (states, "sesame" in output, 'value: "50"' in output) == ({"a": "failed"}, False, True)


def test_check_mode_diff_and_changed(play, directory):
    manifest = shutil.copy(CASES / "kubeadm/1.34/kube-scheduler.yaml", directory / "kube-scheduler.yaml")
    before = manifest.read_text()
    changes = {"name": "kube-scheduler", "flags": {"profiling": False, "v": 2}, "env": {"WHERE": "$HOME/~"}}
    tasks = [{"manifestctl": {**changes, "unset_flags": ["leader-elect"], "dir": str(directory), "wait": False}}]
    states, output = play({"a": {}}, tasks, "--check", "--diff")
    assert (states, manifest.read_text()) == ({"a": "changed"}, before)
    assert "-    - --leader-elect=true\n+    - --profiling=false\n+    - --v=2\n" in output
    assert play({"a": {}}, tasks)[0] == {"a": "changed"}
    assert "      value: $HOME/~\n" in manifest.read_text()
    assert play({"a": {}}, tasks)[0] == {"a": "ok"}


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ({"content": pod().replace("image:", "imag:")}, "refused: the kubelet would reject it"),
        ({"content": pod()}, "so nothing was verified"),
        ({"content": ""}, "content is empty"),
        ({"name": "absent", "image": "i"}, "no manifest or pod 'absent'"),
        ({"name": "web", "flags": {"v": None}}, "must be text"),
        ({"restart": ["web"], "files": {"/absent/a": "b"}}, "a restart cannot be combined with files"),
    ],
)
def test_the_next_node_is_spared_what_fails(play, directory, parameters, complaint):
    states, output = play({"a": {}, "b": {}}, [{"manifestctl": {**parameters, "dir": str(directory)}}])
    assert states == {"a": "failed"}
    assert complaint in output


def test_the_documented_options_are_the_real_ones():
    pytest.importorskip("ansible")
    names = {"__name__": "manifestctl_module"}
    exec((CONTRIB / "library/manifestctl.py").read_text(), names)
    documented = yaml.safe_load(names["DOCUMENTATION"])["options"]
    assert all(option.pop("description") for option in documented.values())
    assert documented == names["PARAMETERS"]


def test_the_module_parses_on_python_3_6():
    """That is the system's Python on RHEL 8."""
    with pytest.raises(SyntaxError):
        ast.parse("(name := 1)", feature_version=(3, 6))
    tree = ast.parse((CONTRIB / "library/manifestctl.py").read_text(), feature_version=(3, 6))
    # These parse, but fail as the module is loaded.
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    annotations = [one for node in functions for one in (node.returns, *(word.annotation for word in node.args.args))]
    assert not any(isinstance(annotation, ast.Subscript | ast.BinOp) for annotation in annotations)


def test_files_are_written_with_the_manifest(play, directory, tmp_path):
    config = tmp_path / "web.conf"
    settings = {"files": {str(config): "$HOME\r\nü\n"}, "dir": str(directory), "wait": False}
    tasks = [{"manifestctl": {"content": pod(), **settings}}]
    states, output = play({"a": {}}, tasks, "--check", "-e", "rehearse=true")
    assert (states, config.exists(), "web.yaml was not rehearsed" in output) == ({"a": "changed"}, False, True)
    assert play({"a": {}}, [*tasks, {"manifestctl": settings, "register": "again", "failed_when": "again.changed"}])[
        0
    ] == {"a": "changed"}
    assert (config.read_bytes(), os.listdir(directory)) == ("$HOME\r\nü\n".encode(), ["web.yaml"])


@pytest.mark.slow
def test_restarts_and_rehearsal(play, node):
    config = node.folder / "kubernetes/web.conf"
    config.write_text("good")
    mount = "    volumeMounts: [{name: conf, mountPath: /web.conf}]\n"
    volume = "  volumes: [{name: conf, hostPath: {path: /etc/kubernetes/web.conf, type: File}}]\n"
    node.put("web.yaml", pod(command="grep good /web.conf || exit 1; sleep 1000") + mount + volume)
    wait_until(lambda: node.running("web"))

    def copy(text):
        return [{"copy": {"dest": "/etc/kubernetes/web.conf", "content": text, "mode": "0600"}}]

    # The second host is the same node, and a second attempt would show in the counts.
    hosts = {"first": host(node), "second": host(node)}
    states, output = play(hosts, copy("bad"), "-e", "restart_stale=true", "-e", "rehearse=true")
    assert (states, "the rehearsal of default/web failed" in output) == ({"first": "failed"}, True)
    assert node.operations() == ["ADD default/web"]

    assert play(hosts, copy("good again"), "-e", "restart_stale=true")[0] == {"first": "changed", "second": "ok"}
    assert node.operations().count("REMOVE default/web") >= 1
    assert play({"first": host(node)}, [{"manifestctl": {"restart": ["web"]}}])[0] == {"first": "changed"}


@pytest.mark.slow
def test_two_nodes_are_changed_in_turn_until_the_first_rollback(play, start_node):
    first, second = start_node(), start_node()
    hosts = {"first": host(first), "second": host(second)}
    manifest = pod(command='[ -z "$BREAK" ] || { echo broken by BREAK; exit 1; }; sleep 1000')
    assert play(hosts, [{"manifestctl": {"content": manifest}}])[0] == dict.fromkeys(hosts, "changed")
    assert first.running("web")
    assert second.running("web")

    breaking = [{"manifestctl": {"name": "web", "env": {"BREAK": 1}}}]
    states, output = play(hosts, breaking)
    assert states == {"first": "failed"}
    assert "rolled-back: " in output
    assert "broken by BREAK" in output
    assert second.operations() == ["ADD default/web"]
    assert [(node.manifests / "web.yaml").read_text() for node in (first, second)] == [manifest, manifest]
    assert play(hosts, [{"manifestctl": {"content": manifest}}])[0] == dict.fromkeys(hosts, "ok")

    # A second run finds nothing to change on a node that was left broken, and still stops there.
    first.manifestctl("set", "web", "--env", "BREAK=1", "--no-rollback", "--yes")
    assert play(hosts, breaking, "-e", "settle_seconds=0")[0] == {"first": "failed"}
    assert second.operations() == ["ADD default/web"]


def test_validate_guards_a_copy(play, node):
    def copy(text, **more):
        settings = {"dest": "/etc/kubernetes/manifests/web.yaml", "mode": "0600", "validate": "manifestctl validate %s"}
        return play({"a": host(node)}, [{"copy": {"content": text, **settings, **more}}], "-e", "require_up=false")

    assert copy(pod())[0] == {"a": "changed"}
    wait_until(lambda: node.running("web"))
    states, output = copy(pod().replace("hostNetwork", "hostnetwork"))
    assert (states, "unknown-field" in output) == ({"a": "failed"}, True)
    assert (node.operations(), os.listdir(node.manifests)) == (["ADD default/web"], ["web.yaml"])

    # The manual warns against backup: its copy stays in the directory and wins.
    copy(pod(command="sleep 2000"), backup=True)
    files = json.loads(node.manifestctl("validate", "-o", "json").stdout)["files"]
    assert [file["verdict"] for file in files] == ["shadowed", "accepted"]


@pytest.mark.slow
def test_the_example_on_a_control_plane(play, node):
    node.call("control-plane")
    hosts, tasks = {"a": host(node)}, yaml.safe_load((CONTRIB / "examples/audit.yml").read_text())
    assert play(hosts, tasks, "--check")[0] == {"a": "changed"}
    assert play(hosts, tasks)[0] == {"a": "changed"}
    assert (node.folder / "log/kubernetes/audit.log").stat().st_size
    assert play(hosts, tasks)[0] == {"a": "ok"}
