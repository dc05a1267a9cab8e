"""CRI-O's answers about a container or sandbox that is being removed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import pod, wait_until

MOCK = Path(__file__).with_name("cri_o.py")
# gRPC cannot be used after a fork, so the tests' own process leaves it alone.
ASK = """
import sys
from manifestctl.node.cri import Runtime, RuntimeUnavailable
runtime = Runtime(sys.argv[1])
try:
    print(eval(sys.argv[2]))
except RuntimeUnavailable as error:
    print(error)
"""
CONTAINERS = "[(one.id, str(one.state), one.pid) for one in runtime.containers('sandbox')]"


@pytest.fixture
def ask(tmp_path):
    socket, facts_file = tmp_path / "cri.sock", tmp_path / "facts.json"

    def run(expression, **facts):
        facts_file.write_text(json.dumps(facts))
        return subprocess.check_output([sys.executable, "-c", ASK, socket, expression], text=True).strip()

    command = [sys.executable, MOCK, socket, facts_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield run
        server.kill()


def test_a_container_that_is_being_removed_does_not_hide_the_others(ask):
    assert ask(CONTAINERS) == str([("ended", "exited", 0), ("running", "running", 7)])


def test_status_goes_on_while_a_container_is_being_removed(node):
    node.call("kubelet", "stop")
    config = node.folder / "kubelet/config.yaml"
    config.write_text(config.read_text().replace("/run/containerd/containerd.sock", "/run/cri.sock"))
    (facts := node.folder / "facts.json").write_text("{}")
    node.run("sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", sys.executable, MOCK, "/run/cri.sock", facts)
    wait_until(lambda: node.run("test", "-S", "/run/cri.sock").returncode == 0)
    node.put("web.yaml", pod())
    result = node.manifestctl("status", "-o", "json")
    assert "creating container info" not in result.stdout + result.stderr
    assert [one["state"] for one in json.loads(result.stdout)["pods"]] == ["running"]


def test_a_sandbox_that_the_kubelet_removes_at_the_same_time_is_removed(ask):
    assert ask("runtime.remove_sandbox('sandbox')") == "None"


def test_an_error_that_stays_is_reported(ask):
    assert ask(CONTAINERS, error="it is broken").endswith("says: it is broken")
