"""The tarball, the .deb and the .rpm, built once and used as on a node that has no Python."""

import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.lab.control_plane import is_ready
from tests.support import ROOT, pod, program, wait_until
from tests.writing.tools import answered, state_of

pytestmark = [pytest.mark.slow, pytest.mark.install]

SUDO_PATH = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"
UNIT = "/usr/lib/systemd/system/manifestctl-watch.service"
CRASH = "--flag=audit-policy-file=/etc/kubernetes/pki/ca.crt"


def output(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def hide_python(node):
    """The node's root is a throw-away copy, except for the folders that it shares with us."""
    for folder in {sys.prefix, sys.base_prefix, sysconfig.get_path("purelib")} - {"/usr", "/usr/local"}:
        node.run("mount", "-t", "tmpfs", "tmpfs", folder)
    node.run("sh", "-c", "rm -rf /usr/bin/python* /usr/local/bin/python* /usr/lib/python* /usr/local/lib/python*")
    assert node.run("env", "-i", SUDO_PATH, "sh", "-c", "command -v python3").stdout == ""


def test_the_packages(start_node, tmp_path):
    for name in ("micromamba", "rpmbuild", "objdump"):
        program(name)
    output(ROOT / "contrib/package", tmp_path)
    output("sha256sum", "--check", *tmp_path.glob("SHA256SUMS-*"), cwd=tmp_path)
    check_rpm(*tmp_path.glob("*.rpm"), tmp_path / "root")
    node = start_node()
    for package in (*tmp_path.glob("*.tar.gz"), *tmp_path.glob("*.deb")):
        (node.folder / package.name).write_bytes(package.read_bytes())
    node.run("dpkg", "-i", *node.folder.glob("*.deb"), check=True)
    check_unit(node)
    node.call("control-plane")
    hide_python(node)
    check_on_node(node, "manifestctl", "2h")
    assert (
        node.run("sh", "-c", "ls /usr/share/man/man1/manifestctl-edit.1.gz /usr/share/*/*/*manifestctl*").returncode
        == 0
    )

    node.run("dpkg", "--purge", "manifestctl", check=True)
    assert node.run("test", "-e", "/opt/manifestctl").returncode == 1
    assert (state_of(node.manifests) / "history/kube-apiserver.yaml/000001.yaml").exists()
    node.run("tar", "-C", "/srv", "-xf", *node.folder.glob("*.tar.gz"), check=True)
    check_on_node(node, "/srv/manifestctl/bin/manifestctl", "3h")


def check_rpm(package, root):
    output("rpm", "--root", root, "--install", package)
    command = root / "usr/bin/manifestctl"
    (manifests := root / "manifests").mkdir()
    for number in range(700):
        (manifests / f"{number}.yaml").write_text(pod(f"web{number}"))
    assert "700 accepted" in output(command, "validate", manifests)

    editor = {"EDITOR": f"sh -c 'env > {root}/seen'", "PATH": "/usr/bin:/bin", "PYTHONHOME": "/absent"}
    output(command, "edit", manifests / "0.yaml", env=editor)
    assert re.findall(r"^(?:LD_|PYTHON).*", (root / "seen").read_text(), re.MULTILINE) == ["PYTHONHOME=/absent"]

    files = [path for path in (root / "opt").rglob("*") if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]
    versions = re.findall(r"GLIBC_2\.(\d+)", output("objdump", "-p", *files))
    assert (len(files) > 50, max(map(int, versions)) <= 28) == (True, True)
    needed = set(re.findall(r"NEEDED\s+(\S+)", output("objdump", "-p", *files))) - {path.name for path in files}
    assert all(re.match(r"ld-linux|lib(c|dl|m|pthread|rt|util)\.so", name) for name in needed), needed


def check_unit(node):
    node.put("web.yaml", pod())
    log = node.folder / "watch.log"
    confined = sys.executable, Path(__file__).with_name("confined.py"), UNIT
    command = node.command("env", SUDO_PATH, "MANIFESTCTL_RECORD=1", *confined, "manifestctl", "watch", "-o", "json")
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file):
        try:
            wait_until(lambda: log.read_text())
            node.put("web.yaml", pod(command="sleep 2000"))
            history = state_of(node.manifests) / "history/web.yaml"
            wait_until(lambda: any("sleep 2000" in path.read_text() for path in history.glob("*.yaml")))
            wait_until(lambda: '"observed"' in log.read_text())
        finally:
            node.run("pkill", "-f", "libexec/manifestctl")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [finding for line in lines for finding in line["findings"]] == []
    assert {line["severity"] for line in lines if line["change"] == "observed"} == {"note"}
    (node.manifests / "web.yaml").unlink()


def check_on_node(node, command, ttl):
    def run(*arguments):
        return answered(node.run("env", "-i", SUDO_PATH, command, *arguments, "-o", "json"))

    assert run("validate")["exit"] == 0
    wait_until(
        lambda: [pod["state"] for pod in run("status")["pods"] if pod["file"] != "web.yaml"] == ["healthy"] * 4, 300
    )
    result = run("set", "kube-apiserver", f"--flag=event-ttl={ttl}", "-y")
    assert (result["outcome"], result["rehearsal"]["result"]) == ("healthy", "passed"), result
    result = run("set", "kube-apiserver", CRASH, "--force", "--no-rehearse", "-y")
    assert (result["outcome"], is_ready(node)) == ("rolled-back", True), result
