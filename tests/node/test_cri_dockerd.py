"""Docker behind cri-dockerd: the form of its answers, and of its logs."""

import gzip
import json
import subprocess
import sys
import time

import pytest

from manifestctl.node.logs.container import begun, last_lines, read_log
from tests.node import cri_dockerd
from tests.support import pod, wait_until

# gRPC cannot be used after a fork, so the tests' own process leaves it alone.
LOOK = """
import json, sys
from manifestctl.node.health.matching import differences, uncompared
from manifestctl.node.cri import Runtime, RuntimeUnavailable
runtime, specs = Runtime(sys.argv[1]), json.load(sys.stdin)
(container,) = runtime.containers("sandbox")
try:
    address = runtime.address("removed")
except RuntimeUnavailable as error:
    address = error.code
found = [[differences({"spec": {}}, spec, container, runtime), uncompared(spec, container)] for spec in specs]
print(json.dumps([container.pid, container.finished, address, found]))
"""


@pytest.fixture
def look(tmp_path):
    socket, facts_file = tmp_path / "cri.sock", tmp_path / "facts.json"

    def run(facts, specs):
        facts_file.write_text(json.dumps(facts))
        command = [sys.executable, "-c", LOOK, socket]
        return json.loads(subprocess.run(command, input=json.dumps(specs), stdout=subprocess.PIPE, text=True).stdout)

    with subprocess.Popen([sys.executable, cri_dockerd.__file__, socket, facts_file], stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield run
        server.kill()


def test_only_what_was_compared_counts_as_matching(look):
    same = {"image": "lab.local/busybox:1", "command": ["cat", "-u"], "env": [{"name": "A", "value": "1"}]}
    other = same | {"command": ["cat", "-v"], "env": [{"name": "A", "value": "2"}]}
    mounting = same | {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    with subprocess.Popen(["cat", "-u"], stdin=subprocess.PIPE, env={"A": "1"}) as process:
        found = [[[], []], [[], ["command", "env"]], [[], ["mounts"]]]
        assert look({"pid": process.pid}, [same, other, mounting]) == [process.pid, 0, "", found]
    facts = {"pid": 0, "error": "Cannot connect to the Docker daemon"}
    assert look(facts, [same]) == [0, 0, "UNKNOWN", [[[], ["command", "env"]]]]


def test_status_says_matching_only_of_what_it_compared(node):
    node.call("kubelet", "stop")
    config = node.folder / "kubelet/config.yaml"
    config.write_text(config.read_text().replace("/run/containerd/containerd.sock", "/run/cri.sock"))
    facts = node.folder / "facts.json"
    start = ("sh", "-c", '"$@" >/dev/null 2>&1 & echo $!', "sh")
    node.run(*start, sys.executable, cri_dockerd.__file__, "/run/cri.sock", facts)
    facts.write_text(json.dumps({"node": "node1", "pid": int(node.run(*start, "sleep", "600").stdout)}))
    wait_until(lambda: node.run("test", "-S", "/run/cri.sock").returncode == 0)

    def matches(seconds):
        node.put("web.yaml", pod().partition("command:")[0] + f"command: [sleep, '{seconds}']\n")
        # With the kubelet down, a sandbox that is older than the file never counts as matching.
        facts.write_text(json.dumps(json.loads(facts.read_text()) | {"created": time.time_ns()}))
        (found,) = json.loads(node.manifestctl("status", "-o", "json").stdout)["pods"]
        return found["state"], found["matches"]

    assert matches(600) == ("running", True)
    assert matches(601) == ("running", None)


def record(text, stream="stderr", second=5):
    return json.dumps({"log": text, "stream": stream, "time": f"2026-01-01T00:00:{second:02}.5Z"}).encode() + b"\n"


def test_dockers_json_log_behind_its_link(tmp_path):
    real, link = tmp_path / "docker/id-json.log", tmp_path / "0.log"
    real.parent.mkdir()
    link.symlink_to(real)
    real.with_name("id-json.log.10.gz").write_bytes(gzip.compress(record("oldest\n")))
    real.with_name("id-json.log.2").write_bytes(record("older\n"))
    real.write_bytes(record('Error: "é"') + record("between\n", "stdout", 6) + record(" <end>\r\n") + b'{"log":1}\n')
    assert last_lines(str(link)) == ["oldest", "older", "between", 'Error: "é" <end>', '{"log":1}']
    assert list(read_log(str(link)))[2] == ("2026-01-01T00:00:06.5Z", "stdout", "between")
    assert begun(str(link)) == 1767225605.5
