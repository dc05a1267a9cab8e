"""Builds the files of a kubeadm node below a directory, and checks them there."""

import base64
import json
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address
from typing import NamedTuple

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from manifestctl.checking.directory import check_directory
from manifestctl.checking.hosts import RootHost
from tests.rules.control_plane.manifests import POLICY, SHORT, kubeadm_pod

ADDRESS = "192.0.2.10"
API_NAMES = ("kubernetes", "kubernetes.default.svc", "10.96.0.1", ADDRESS)
ETCD_NAMES = ("localhost", "127.0.0.1", "::1", ADDRESS)
SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
PEM = serialization.Encoding.PEM


class Pair(NamedTuple):
    crt: bytes
    key: bytes


def issue(name, ca=None, hosts=(), days=(-1, 365), usages=(), key=None, is_ca=False):
    """`days` are the start and the end, from now. Without `ca` the certificate signs itself."""
    private = serialization.load_pem_private_key(key, None) if key else ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    issuer = x509.load_pem_x509_certificate(ca.crt).subject if ca else subject
    start, end = (datetime.now(timezone.utc) + timedelta(days=day) for day in days)
    builder = x509.CertificateBuilder(issuer, subject, private.public_key(), x509.random_serial_number(), start, end)
    builder = builder.add_extension(x509.BasicConstraints(is_ca or not ca, None), True)
    if hosts:
        names = [x509.IPAddress(ip_address(one)) if one[-1].isdigit() else x509.DNSName(one) for one in hosts]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    if usages:
        builder = builder.add_extension(x509.ExtendedKeyUsage(usages), False)
    signed = builder.sign(serialization.load_pem_private_key(ca.key, None) if ca else private, hashes.SHA256())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return Pair(signed.public_bytes(PEM), private.private_bytes(PEM, form, serialization.NoEncryption()))


def kubeconfig(ca, user, server=f"https://{ADDRESS}:6443", **cluster):
    def encoded(content):
        return base64.b64encode(content).decode()

    identity = {"client-certificate-data": encoded(user.crt), "client-key-data": encoded(user.key)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": "c", "cluster": {"server": server, "certificate-authority-data": encoded(ca.crt), **cluster}}
        ],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
        "users": [{"name": "u", "user": identity}],
    }
    return yaml.safe_dump(config)


class StagedHost(RootHost):
    """A root directory that also has addresses and interfaces, and a cluster with allocations."""

    def __init__(self, root):
        super().__init__(str(root))
        self.has, self.allocations = {"127.0.0.1", ADDRESS}, {}

    def addresses(self):
        return self.has

    def interfaces(self):
        return {"lo", "eth0"}

    def allocated(self, allocation):
        return self.allocations.get(allocation)


class KubeadmRoot:
    def __init__(self, root, release="1.34"):
        self.folder, self.host = root / "etc/kubernetes", StagedHost(root)
        self.ca, self.etcd_ca, proxy_ca = issue("kubernetes"), issue("etcd-ca"), issue("front-proxy-ca")
        pairs = {
            "ca": self.ca,
            "etcd/ca": self.etcd_ca,
            "front-proxy-ca": proxy_ca,
            "apiserver": issue("kube-apiserver", self.ca, API_NAMES, usages=[SERVER]),
            "apiserver-kubelet-client": issue("kubelet-client", self.ca, usages=[CLIENT]),
            "apiserver-etcd-client": issue("etcd-client", self.etcd_ca, usages=[CLIENT]),
            "front-proxy-client": issue("front-proxy-client", proxy_ca, usages=[CLIENT]),
            "etcd/server": issue("node1", self.etcd_ca, ETCD_NAMES, usages=[SERVER, CLIENT]),
            "etcd/peer": issue("node1", self.etcd_ca, ETCD_NAMES, usages=[SERVER, CLIENT]),
            "sa": issue("sa"),
        }
        for name, pair in pairs.items():
            self.put_pair(name, pair)
        public = x509.load_pem_x509_certificate(pairs["sa"].crt).public_key()
        self.put("pki/sa.pub", public.public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
        for name in ("admin", "controller-manager", "scheduler"):
            self.put(f"{name}.conf", kubeconfig(self.ca, issue(name, self.ca, usages=[CLIENT])))
        for program in SHORT:
            self.put_pod(kubeadm_pod(program, release=release))

    def put(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def put_pair(self, name, pair):
        self.put(f"pki/{name}.crt", pair.crt)
        self.put(f"pki/{name}.key", pair.key)

    def put_pod(self, pod):
        self.put(f"manifests/{pod['metadata']['name']}.yaml", json.dumps(pod, indent=1))

    def change(self, program, *changes):
        self.put_pod(kubeadm_pod(program, *changes))

    def reports(self):
        return check_directory(str(self.folder / "manifests"), POLICY._replace(host=self.host))

    def findings(self):
        return [finding for report in self.reports() for finding in report.findings]

    def found(self):
        """Each finding's severity, rule and file, which is the manifest unless it lies in another."""
        return sorted(
            f"{one.severity} {one.rule} {one.path.removeprefix(f'{self.folder}/') or report.name}"
            for report in self.reports()
            for one in report.findings
        )
