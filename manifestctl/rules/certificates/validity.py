"""Checks a certificate by itself and with its key, and as the other end of a connection will check it."""

import codecs
import time
from collections.abc import Iterator, Sequence

from manifestctl.components import pem
from manifestctl.components.addresses import canonical
from manifestctl.findings import AddCertificateName, Consequence, FieldPath, Finding, Severity
from manifestctl.rules.certificates.sources import CertificateUse, read_pem
from manifestctl.rules.config_files.host_files import HostFile
from manifestctl.rules.config_files.kinds import FileRole
from manifestctl.rules.control_plane.paths import NEVER_EMPTY
from manifestctl.rules.endpoints import ClientEndpoint, PemFile, ServerEndpoint
from manifestctl.rules.host import MAX_FILE_BYTES, Host

WARNING_DAYS = 30
# kubeadm's names for `kubeadm certs renew`, by the file below /etc/kubernetes.
KUBEADM_NAMES = {
    **{f"{name}.conf": f"{name}.conf" for name in ("admin", "super-admin", "controller-manager", "scheduler")},
    **{f"pki/apiserver{name}.crt": f"apiserver{name}" for name in ("", "-etcd-client", "-kubelet-client")},
    **{f"pki/etcd/{name}.crt": f"etcd-{name}" for name in ("server", "peer", "healthcheck-client")},
    "pki/front-proxy-client.crt": "front-proxy-client",
}
# A fault in what these lead to breaks one call-out, and the program goes on without it.
OPTIONAL = (
    "webhook-config-file",
    "authorization-config",
    "admission-control-config-file",
    "oidc-ca-file",
    "egress-selector-config-file",
)
MOST_NAMES = 12


def faults(uses: Sequence[CertificateUse], now: float) -> Iterator[Finding]:
    for use in uses:
        if unreadable := _unreadable(use):
            yield unreadable
        elif certificate := decisive(use):
            yield from _period(use, certificate, now)
            yield from _key(use, certificate)


def oversized(files: Sequence[HostFile], host: Host) -> Iterator[Finding]:
    for file in files:
        if file.role in (FileRole.CERTIFICATE, FileRole.PRIVATE_KEY) and host.status(file.path).size > MAX_FILE_BYTES:
            message = f"{file.path} has more than {MAX_FILE_BYTES >> 20} MiB, far more than any {file.role}"
            fix, effect = "see that it is the right file", "it was not checked"
            yield Finding("certificate-unreadable", "warning", message, (), fix, effect, path=file.path)


def decisive(use: CertificateUse) -> pem.Certificate | None:
    """Returns the first of a chain, or the CA of a bundle that lasts longest: bundles keep old CAs without harm."""
    found = pem.certificates(use.certificate.content)
    if use.is_identity:
        return found[0] if found else None
    return max(filter(None, found), key=lambda one: one.ends, default=None)


def _unreadable(use: CertificateUse) -> Finding | None:
    source, found = use.certificate, pem.certificates(use.certificate.content)
    # An empty bundle can be meant, and other empty files have a finding of their own.
    if not source.content and (not use.is_identity or use.file.flag.endswith(NEVER_EMPTY)):
        return None
    if not found:
        message, fix = f"{source} holds no PEM certificate{_why_no_block(source)}", "put the whole PEM file there"
        finding = _finding(use, source, "certificate-unreadable", message, fix, f"{_reader(use)} cannot load it")
        # A webhook may be down, but its kubeconfig must load at start.
        is_loaded = use.file.flag.endswith(("token-webhook-config-file", "authorization-webhook-config-file"))
        return finding._replace(severity="error") if is_loaded or use.file.flag == "authorization-config" else finding
    if decisive(use) is None:
        message, effect = f"the certificate of {source} cannot be parsed", f"{_reader(use)} probably cannot load it"
        finding = _finding(use, source, "certificate-unreadable", message, "copy or issue it again", effect)
        return finding._replace(severity="warning")
    return None


def _why_no_block(source: PemFile) -> str:
    if source.content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ", since Go does not read past its byte order mark"
    if source.content.startswith(b"\x30\x82"):
        return "; it looks like DER"
    return ""


def _period(use: CertificateUse, certificate: pem.Certificate, now: float) -> Iterator[Finding]:
    source = use.certificate
    refusal = f"peers refuse {_reader(use)}" if use.is_identity else f"{_reader(use)} trusts nothing that it signed"
    if now > certificate.ends:
        message = f"{source} expired on {date(certificate.ends)}"
        yield _finding(use, source, "certificate-expired", message, _renewal(use), refusal)
    elif now < certificate.starts and (use.is_identity or len(pem.certificates(source.content)) == 1):
        message = f"{source} is not valid before {date(certificate.starts)}"
        fix = "check the clock, here and where it was issued"
        yield _finding(use, source, "certificate-not-yet-valid", message, fix, f"until then {refusal}")
    elif certificate.ends - now < WARNING_DAYS * 86400:
        message = f"{source} expires on {date(certificate.ends)}"
        finding = _finding(use, source, "certificate-expiring", message, _renewal(use), f"from then on {refusal}")
        yield finding._replace(severity="warning")


def kubeadm_name(path: str, field: FieldPath = ()) -> str | None:
    """Returns the name by which kubeadm renews the certificate. It renews no CA, not even one in a kubeconfig."""
    return None if "certificate-authority-data" in field else KUBEADM_NAMES.get(path.removeprefix("/etc/kubernetes/"))


def _renewal(use: CertificateUse) -> str:
    name = kubeadm_name(use.certificate.path, use.certificate.field)
    renew = f"renew it with `kubeadm certs renew {name}`" if name and use.is_identity else "renew it"
    return f"{renew}, then run `manifestctl restart --stale`"


def _key(use: CertificateUse, certificate: pem.Certificate) -> Iterator[Finding]:
    key, effect = use.key, f"{_reader(use)} cannot load the pair"
    if key is None or (not key.content and use.file.flag.endswith(NEVER_EMPTY)):
        return
    if (public := pem.public_half(key.content)) is None:
        labels = [label + text[:40] for label, text in pem.blocks(key.content, "PRIVATE KEY")]
        fix = "put the PEM key there, without a passphrase"
        finding = _finding(use, key, "certificate-unreadable", "", fix, effect)
        if not labels:
            yield finding._replace(message=f"{key} holds no PEM private key{_why_no_block(key)}")
        elif b"ENCRYPTED" in labels[0]:
            yield finding._replace(message=f"the key of {key} is encrypted")
        else:
            yield finding._replace(message=f"the key of {key} cannot be parsed", severity="warning")
    elif public != certificate.public_key:
        message = f"the key of {key} does not belong to {use.certificate}{_pair_flags(use)}"
        yield _finding(use, key, "key-mismatch", message, "name or restore the key that it was issued for", effect)


def _pair_flags(use: CertificateUse) -> str:
    return f" (--{use.key_flag} and --{use.file.flag})" if use.key_flag else ""


def signing_key(files: Sequence[HostFile], host: Host) -> Iterator[Finding]:
    """Checks that the API server can verify the service account tokens that it signs."""
    for signer in (file for file in files if file.flag == "service-account-signing-key-file"):
        sources = [read_pem(file, host) for file in files if file.flag == "service-account-key-file"]
        known = [key for source in sources for key in (pem.public_keys(source.content) if source else [None])]
        public = pem.public_half(host.read(signer.path) or b"")
        if public and known and None not in known and public not in known:
            message = f"no --service-account-key-file holds the public key of {signer.path}"
            fix, effect = "add a file with that public key", "kube-apiserver refuses every token that it signs"
            yield Finding("key-mismatch", "error", message, signer.field, fix, effect)


def date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def _reader(use: CertificateUse) -> str:
    return use.file.program or f"the container {use.file.container}"


def _finding(use: CertificateUse, source: PemFile, rule: str, message: str, fix: str, effect: str) -> Finding:
    is_only_mounted = not use.file.flag and not use.is_identity
    severity: Severity = "warning" if is_only_mounted or use.file.flag.endswith(OPTIONAL) else "error"
    # A program loads the files that its flags name before it serves. Of a file that is only mounted, nothing is known.
    is_fatal = rule in ("certificate-unreadable", "key-mismatch") and bool(use.file.flag)
    consequence = Consequence.NO_START if is_fatal else Consequence.OTHER
    return Finding(rule, severity, message, source.field, fix, effect, consequence, path=source.path)


def handshake(client: ClientEndpoint, server: ServerEndpoint, host: str) -> Iterator[Finding]:
    """Finds why the two would refuse each other when the client connects to `host`."""
    effect = f"{client.program} cannot connect to {server.program}"
    if server.certificate and client.ca:
        if problem := distrust(server.certificate, client.ca, is_server=True):
            yield _untrusted(problem, client.field, effect)
        name = canonical(client.server_name) or host
        instead = ", or give --master a host that it lists" if client.source == "--master" else ""
        for finding in missing_name(server.certificate, name, f"which {client.source} uses", "error", effect):
            yield finding._replace(fix=finding.fix + instead)
    if client.certificate and server.client_ca and (problem := distrust(client.certificate, server.client_ca)):
        yield _untrusted(problem, client.field, f"{server.program} does not accept {client.program}'s certificate")


def own_authority(certificate: PemFile, ca: PemFile, field: FieldPath) -> Iterator[Finding]:
    """Checks etcd's peer certificate against its own CA file, which the other members presumably share."""
    if problem := distrust(certificate, ca, is_server=True) or distrust(certificate, ca):
        yield _untrusted(problem, field, "members that trust the same CA refuse this one")._replace(severity="warning")


def distrust(certificate: PemFile, ca: PemFile, is_server: bool = False) -> str | None:
    """Says why a peer that trusts `ca` refuses the certificate. Files that cannot be parsed give no reason."""
    chain, roots = _parsed(certificate), _parsed(ca)
    if not chain or not roots:
        return None
    if not pem.leads_to(chain, roots):
        return f"{certificate} was issued by {chain[0].issuer}, and its chain leads to no CA of {ca}"
    if is_server and not chain[0].serves:
        return f"{certificate} was not issued for a server: it lacks the usage serverAuth"
    if not is_server and not chain[0].identifies_client:
        return f"{certificate} was not issued for a client: it lacks the usage clientAuth"
    return None


def is_issued_by(certificate: PemFile, ca: PemFile) -> bool:
    chain, roots = _parsed(certificate), _parsed(ca)
    return bool(chain) and pem.leads_to(chain, roots)


def missing_name(certificate: PemFile, host: str, why: str, severity: Severity, effect: str) -> Iterator[Finding]:
    chain = _parsed(certificate)
    if chain and not chain[0].covers(host):
        names = chain[0].names
        listed = ", ".join(names[:MOST_NAMES]) + (", ..." if len(names) > MOST_NAMES else "")
        message = f"{certificate} does not list {host}, {why}; it lists {listed or 'no host'}"
        fix = f"issue it again with {host} among its subject alternative names"
        finding = Finding("certificate-lacks-address", severity, message, (), fix, effect, path=certificate.path)
        yield finding._replace(remedy=AddCertificateName(host))


def _parsed(source: PemFile) -> list[pem.Certificate]:
    found = pem.certificates(source.content)
    return list(filter(None, found)) if all(found) else []


def _untrusted(problem: str, field: FieldPath, effect: str) -> Finding:
    fix = "issue the certificate again from the CA that the peer trusts, or name the right files"
    return Finding("certificate-untrusted", "error", problem, field, fix, effect)
