"""The probe fields of 1.37: `protocol: HTTP2` and `mode: TLS`. No kubelet of that release is at hand."""

import socket
import subprocess
import sys
import threading
from contextlib import suppress

import h2.config
import h2.connection
import h2.events
import pytest

from manifestctl.node.cri import Container
from manifestctl.node.probes.run import run_probes
from tests.support import program

GRPC_SERVER = """
import sys, grpc
from concurrent.futures import ThreadPoolExecutor
def check(asked, context):
    if b"absent" in asked:
        context.abort(grpc.StatusCode.NOT_FOUND, "no such service")
    return bytes([8, 1])
handlers = {"Check": grpc.unary_unary_rpc_method_handler(check)}
server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("grpc.health.v1.Health", handlers)])
pem = open(sys.argv[1], "rb").read()
port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)]))
server.start()
print(port, flush=True)
sys.stdin.read()
"""


def probe(gates, handler, seconds=30, **action):
    spec = {"readinessProbe": {handler: action, "timeoutSeconds": seconds}}
    return run_probes(spec, Container("id", "sandbox", "main", 0, "running"), "127.0.0.1", None, gates)[0]


def serve_h2c(listener):
    """Answers with the status that the path names, and never ends the answer to /200?stall."""
    with suppress(OSError):
        while True:
            with listener.accept()[0] as connection, suppress(h2.exceptions.ProtocolError, ConnectionError):
                session = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
                session.initiate_connection()
                while data := connection.recv(4096):
                    for event in session.receive_data(data):
                        if isinstance(event, h2.events.RequestReceived):
                            path = dict(event.headers)[b":path"]
                            session.send_headers(1, [(b":status", path[1:4])], end_stream=b"stall" not in path)
                    connection.sendall(session.data_to_send())


@pytest.fixture
def h2c_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_h2c, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_http2_without_tls_is_spoken_only_where_the_kubelet_has_the_gate(h2c_port):
    action, gates = {"port": h2c_port, "protocol": "HTTP2"}, ["H2CContainerProbe"]
    assert probe(gates, "httpGet", path="/200", **action).passed is True
    assert probe(gates, "httpGet", path="/503", **action).detail.endswith("answers 503")
    assert probe(gates, "httpGet", 1, path="/200?stall", **action).detail.endswith("timed out")
    assert probe([], "httpGet", path="/200", **action).passed is False


def test_grpc_with_tls_checks_no_certificate(tmp_path):
    pem = tmp_path / "server.pem"
    make = ["req", "-x509", "-nodes", "-subj", "/CN=other", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    pem.write_bytes(subprocess.run([program("openssl"), *make, "-keyout", "-"], capture_output=True, check=True).stdout)
    command = [sys.executable, "-c", GRPC_SERVER, pem]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        action, gates = {"port": int(server.stdout.readline()), "mode": "TLS"}, ["GRPCContainerProbeTLS"]
        assert probe(gates, "grpc", **action).passed is True
        assert probe(gates, "grpc", service="absent", **action).detail.endswith("no such service")
        assert probe([], "grpc", **action).passed is False
