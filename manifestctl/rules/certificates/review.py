"""Runs the certificate rules for one pod, and adds its certificates to its endpoints."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_network

from manifestctl.components.addresses import EVERYWHERE, canonical, is_loopback, split_address
from manifestctl.components.forms import ip_version
from manifestctl.findings import Finding
from manifestctl.pod.command_line import CommandLine
from manifestctl.rules import kube_vip
from manifestctl.rules.certificates.sources import Connection, certificate_uses, flag_pem, read_connection
from manifestctl.rules.config_files.host_files import HostFile, host_files
from manifestctl.rules.config_files.kinds import FileRole
from manifestctl.rules.endpoints import ClientEndpoint, Endpoint, PemFile
from manifestctl.rules.host import Host
from manifestctl.rules.subject import Advice, Subject

# The flags of a server's certificate, and of the CA for its clients.
SERVER_FLAGS = {"kube-apiserver": ("tls-cert-file", "client-ca-file"), "etcd": ("cert-file", "trusted-ca-file")}
API_KUBECONFIGS = ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig", "config")
# The clients on a kubeadm node that are no pods.
NODE_KUBECONFIGS = ("/etc/kubernetes/admin.conf", "/etc/kubernetes/kubelet.conf")


def review(subject: Subject, endpoints: Sequence[Endpoint]) -> Advice:
    """Returns the findings, and `endpoints` with their certificates and the clients that kubeconfigs describe."""
    host, files = subject.host, host_files(subject.pod, subject.host)
    completed = [_with_certificates(endpoint, files, host) for endpoint in endpoints]
    if subject.pod["spec"].get("hostNetwork"):
        completed += _api_clients(subject, files)
    if not any(file.role in (FileRole.CERTIFICATE, FileRole.PRIVATE_KEY, FileRole.KUBECONFIG) for file in files):
        return Advice([], completed)
    from manifestctl.rules.certificates import validity

    found = [*validity.faults(list(certificate_uses(files, host)), host.now()), *validity.oversized(files, host)]
    found += validity.signing_key(files, host)
    for line in subject.command_lines:
        found += _served_names(line, [file for file in files if file.container == line.container.get("name")], host)
    # Several flags often name one file.
    distinct = {(finding.path, finding.rule, finding.message): finding for finding in reversed(found)}
    return Advice(list(distinct.values()), completed)


def _with_certificates(endpoint: Endpoint, files: Sequence[HostFile], host: Host) -> Endpoint:
    own = [file for file in files if file.program == endpoint.program]
    if isinstance(endpoint, ClientEndpoint):
        return endpoint._replace(
            ca=flag_pem(own, "etcd-cafile", host), certificate=flag_pem(own, "etcd-certfile", host)
        )
    if endpoint.program not in SERVER_FLAGS:
        return endpoint
    served, client_ca = (flag_pem(own, flag, host) for flag in SERVER_FLAGS[endpoint.program])
    return endpoint._replace(certificate=None if _has_sni(own) else served, client_ca=client_ca)


def _has_sni(files: Sequence[HostFile]) -> bool:
    """With --tls-sni-cert-key, a client may be shown another certificate."""
    return any(file.flag == "tls-sni-cert-key" for file in files)


def _api_clients(subject: Subject, files: Sequence[HostFile]) -> Iterator[ClientEndpoint]:
    lines = {line.container.get("name", ""): line for line in subject.command_lines}
    named = [file for file in files if file.role is FileRole.KUBECONFIG and file.flag in API_KUBECONFIGS]

    def is_main(file: HostFile) -> bool:
        return file.flag == ("config" if lines[file.container].flag("config") else "kubeconfig")

    # Several flags often name one file, and then the one of the main connection stands for them.
    kubeconfigs = {file.path: file for file in sorted(named, key=is_main)}
    for path, file in kubeconfigs.items():
        line, connection = lines[file.container], read_connection(path, files, subject.host)
        if not (connection and (flag := line.flag(file.flag))):
            continue
        client = ClientEndpoint(
            line.program,
            "kube-apiserver",
            (connection.server,),
            path,
            flag.value_field,
            connection.ca,
            connection.certificate,
            connection.server_name,
        )
        if not (master := line.flag("master")) or (master.known and not master.value):
            yield client
        elif master.known and master.value and is_main(file):
            # It replaces only the kubeconfig's server.
            yield client._replace(urls=(master.value,), source="--master", field=master.value_field)
    for field, address in kube_vip.virtual_addresses(subject.pod):
        # Clients that know the address by a name do not look for it in the certificate.
        if not any(_is_name(_host_of(one)) for _, one in _node_connections(subject.host)):
            yield ClientEndpoint("kube-vip", "kube-apiserver", (), "kube-vip", field, server_name=address)


def _served_names(line: CommandLine, files: Sequence[HostFile], host: Host) -> Iterator[Finding]:
    from manifestctl.rules.certificates import validity

    effect = "clients that use that address refuse the certificate"
    if line.program == "etcd":
        for side, name in (("", "advertise-client-urls"), ("peer-", "initial-advertise-peer-urls")):
            served = flag_pem(files, f"{side}cert-file", host)
            for url in filter(None, map(split_address, (line.value(name) or "").split(","))):
                if served and url[0] == "https" and url[1] not in EVERYWHERE:
                    yield from validity.missing_name(served, url[1], f"which --{name} gives out", "warning", effect)
        served, ca = flag_pem(files, "peer-cert-file", host), flag_pem(files, "peer-trusted-ca-file", host)
        if served and ca and not line.flag("peer-client-cert-file") and (flag := line.flag("peer-cert-file")):
            yield from validity.own_authority(served, ca, flag.value_field)
    elif (
        line.program == "kube-apiserver" and not _has_sni(files) and (served := flag_pem(files, "tls-cert-file", host))
    ):
        for name, why in _api_server_names(line, served, host).items():
            yield from validity.missing_name(served, name, why, "warning", effect)


def _api_server_names(line: CommandLine, served: PemFile, host: Host) -> dict[str, str]:
    """Returns the hosts by which clients know the API server, each with the reason."""
    from manifestctl.rules.certificates import validity

    names = {}
    for path, connection in _node_connections(host):
        if connection.ca and validity.is_issued_by(served, connection.ca) and (name := _host_of(connection)):
            names[name] = f"which {path} uses"
    # Where the node's clients come through a name, the certificate may rightly list no address of the node.
    advertised = canonical(line.value("advertise-address") or "")
    if advertised not in EVERYWHERE and not is_loopback(advertised) and not any(map(_is_name, names)):
        names[advertised] = "the address of --advertise-address"
    with suppress(ValueError, IndexError):
        services = ip_network((line.value("service-cluster-ip-range") or "").partition(",")[0], strict=False)
        names[str(services[1])] = "the address of the Service kubernetes, which pods use"
    return names


def _node_connections(host: Host) -> list[tuple[str, Connection]]:
    return [(path, one) for path in NODE_KUBECONFIGS if (one := read_connection(path, (), host))]


def _host_of(connection: Connection) -> str:
    address = split_address(connection.server)
    return canonical(connection.server_name) or (address[1] if address else "")


def _is_name(host: str) -> bool:
    return bool(host) and host != "localhost" and not ip_version(host)
