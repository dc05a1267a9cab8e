"""Probes against servers of the test's own. This process stands in for the container's."""

import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from manifestctl.node.cri import Container, Runtime
from manifestctl.node.probes.run import KINDS, run_probes
from manifestctl.node.sockets import port_owner

OURS = Container("id", "sandbox", "main", 0, "running", pid=os.getpid())
ROUTES = {"/ok?a=b": (200, ""), "/moved": (302, "/broken"), "/away": (302, "//away.invalid/"), "/loop": (302, "/loop")}
GRPC_SCRIPT = """
import os, grpc
from concurrent.futures import ThreadPoolExecutor
from tests.node.probes.test_probes import probe
check = grpc.unary_unary_rpc_method_handler(lambda asked, _: bytes([8, 2 if b"sick" in asked else 1]))
health = grpc.method_handlers_generic_handler("grpc.health.v1.Health", {"Check": check})
server = grpc.server(ThreadPoolExecutor(1), [health])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(*(probe("grpc", port=port, service=service).passed for service in ("", "sick")))
"""
FORK_SCRIPT = """
import os, sys
from manifestctl.node.cri import Runtime, RuntimeUnavailable
runtime = Runtime(sys.argv[1])
def ask():
    try:
        runtime.sandboxes()
    except RuntimeUnavailable as error:
        print(error.code, flush=True)
def in_child():
    if os.fork() == 0:
        ask()
        os._exit(0)
    os.wait()
in_child(), ask(), in_child()
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, location = (204, "") if self.headers["Host"] == "named" else ROUTES.get(self.path, (500, ""))
        self.send_response(status)
        self.send_header("Location", location)
        self.end_headers()


@pytest.fixture
def port():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_port
        server.shutdown()


def probe(handler, container=OURS, named=0, seconds=30, **action):
    spec = {
        "ports": [{"name": "web", "containerPort": named}],
        "livenessProbe": {handler: action, "timeoutSeconds": seconds},
    }
    (result,) = run_probes(spec, container, "127.0.0.1", Runtime(os.devnull))
    return result


@pytest.mark.parametrize(
    ("path", "passed"), [("ok?a=b", True), ("/broken", False), ("/moved", False), ("/away", True), ("/loop", False)]
)
def test_http_goes_by_status_and_uses_no_proxy(port, path, passed, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
    assert probe("httpGet", port=port, path=path).passed is passed


def test_named_ports_headers_and_a_wrong_scheme(port):
    assert probe("httpGet", named=port, port="web", httpHeaders=[{"name": "host", "value": "named"}]).passed
    assert probe("httpGet", named=port, port="wbe").detail == "the container has no port named wbe"
    assert probe("httpGet", port=port, path="/ok?a=b", scheme="HTTPS").passed is False


def test_a_silent_server_passes_tcp_and_fails_http():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        number = server.getsockname()[1]
        assert (probe("tcpSocket", port=number).passed, port_owner(OURS, number)) == (False, "nobody")
        server.listen()
        assert (probe("tcpSocket", port=number).passed, port_owner(OURS, number)) == (True, "container")
        assert probe("httpGet", seconds=1, port=number).detail.endswith("timed out")


def test_no_probe_waits_for_another():
    def answer_all_at_once(server):
        for connection in [server.accept()[0] for _ in KINDS]:
            with connection:
                connection.recv(4096)
                connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_all_at_once, args=(server,), daemon=True).start()
        spec = {kind: {"httpGet": {"port": server.getsockname()[1]}, "timeoutSeconds": 10} for kind in KINDS}
        assert [one.passed for one in run_probes(spec, OURS, "127.0.0.1", Runtime(os.devnull))] == [True] * 3


def test_an_answer_after_the_container_has_ended_is_not_its_own(port):
    with subprocess.Popen(["true"]) as ended:
        ended.wait()
    assert probe("tcpSocket", OURS._replace(pid=ended.pid), port=port).passed is None


def test_grpc_health():
    assert subprocess.run([sys.executable, "-c", GRPC_SCRIPT], capture_output=True, text=True).stdout == "True False\n"


def test_a_fork_before_the_first_call_works_and_one_after_it_is_refused(tmp_path):
    result = subprocess.run([sys.executable, "-c", FORK_SCRIPT, tmp_path / "none"], capture_output=True, timeout=120)
    assert result.stdout.split() == [b"UNAVAILABLE", b"UNAVAILABLE", b"FAILED_PRECONDITION"]
