"""A small HTTPS server on the loopback device that answers like an API server, and kubeconfigs for it."""

import base64
import ipaddress
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def issue(name, authority=None, hosts=(), days=1):
    """A certificate and its key. Without an authority, it is one."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(timezone.utc)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer, signer = (authority[0].subject, authority[1]) if authority else (subject, key)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - timedelta(9), now + timedelta(days)
    ).add_extension(x509.BasicConstraints(not authority, None), True)
    if hosts:
        names = [x509.IPAddress(ipaddress.ip_address(one)) if one[0].isdigit() else x509.DNSName(one) for one in hosts]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    return builder.sign(signer, hashes.SHA256()), key


def pem(pair):
    private = pair[1].private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return pair[0].public_bytes(PEM), private


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.methods.add(self.command)
        user = self.connection.getpeercert()["subject"][0][0][1]
        status, body = self.server.answer(user, self.path)
        self.send_response(status)
        self.end_headers()
        with suppress(OSError):
            for piece in [json.dumps(body).encode()] if isinstance(body, dict) else body:
                self.wfile.write(piece)

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


class FakeApiServer(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.port, self.authority = folder, self.server_address[1], issue("authority")
        self.answer = lambda user, path: (200, {"user": user, "path": path})
        self.methods = set()
        self.present()

    def present(self, hosts=("127.0.0.1", "balancer.invalid"), days=1):
        (self.folder / "server.pem").write_bytes(b"".join(pem(issue("server", self.authority, hosts, days))))
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.folder / "server.pem")
        self.tls.load_verify_locations(cadata=pem(self.authority)[0].decode())
        self.tls.verify_mode = ssl.CERT_REQUIRED

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True), address

    def kubeconfig(self, user, host="127.0.0.1", authority=None):
        certificate, key, trusted = (
            base64.b64encode(part).decode()
            for part in (*pem(issue(user, self.authority)), pem(authority or self.authority)[0])
        )
        cluster = {"server": f"https://{host}:{self.port}", "certificate-authority-data": trusted}
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
        }
        (self.folder / f"{user}.conf").write_text(json.dumps(config))
        return str(self.folder / f"{user}.conf")


@contextmanager
def api_server(folder):
    with FakeApiServer(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
