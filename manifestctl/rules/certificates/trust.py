"""Checks a certificate as the other end of a connection will: who signed it, for what use, and for which hosts."""

from collections.abc import Iterator

from manifestctl.components import pem
from manifestctl.components.addresses import canonical
from manifestctl.findings import FieldPath, Finding, Severity
from manifestctl.rules.endpoints import ClientEndpoint, PemFile, ServerEndpoint

MOST_NAMES = 12


def handshake(client: ClientEndpoint, server: ServerEndpoint, host: str) -> Iterator[Finding]:
    """Finds why the two would refuse each other when the client connects to `host`."""
    effect = f"{client.program} cannot connect to {server.program}"
    if server.certificate and client.ca:
        if problem := distrust(server.certificate, client.ca, is_server=True):
            yield _untrusted(problem, client.field, effect)
        name = canonical(client.server_name) or host
        yield from missing_name(server.certificate, name, f"which {client.source} uses", "error", effect)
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
        yield Finding("certificate-lacks-address", severity, message, (), fix, effect, path=certificate.path)


def _parsed(source: PemFile) -> list[pem.Certificate]:
    found = pem.certificates(source.content)
    return list(filter(None, found)) if all(found) else []


def _untrusted(problem: str, field: FieldPath, effect: str) -> Finding:
    fix = "issue the certificate again from the CA that the peer trusts, or name the right files"
    return Finding("certificate-untrusted", "error", problem, field, fix, effect)
