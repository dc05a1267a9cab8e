"""Checks the pods of one node against each other: their ports, and each client against its server."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, product

from manifestctl.components.addresses import EVERYWHERE, Listener, canonical, is_loopback, split_address
from manifestctl.findings import Consequence, FieldPath, Finding, start_failure
from manifestctl.pod.launch import PROGRAMS
from manifestctl.rules.endpoints import ClientEndpoint, Endpoint, ServerEndpoint
from manifestctl.rules.host import Host
from manifestctl.rules.ports import HostPort

# No node runs one program more often. A directory that does is a collection of several nodes' manifests.
MOST_COPIES = 4
CLIENT_LISTENERS = ("secure-port", "listen-client-urls")
NamedServer = tuple[str, ServerEndpoint]


def faults(
    endpoints: Sequence[tuple[str, Endpoint]], declared: Sequence[tuple[str, HostPort]], host: Host
) -> Iterator[tuple[str, Finding]]:
    """Yields findings by file name. `declared` are the host ports in the pods' `ports`."""
    servers = [(name, one) for name, one in endpoints if isinstance(one, ServerEndpoint)]
    if not servers or max(Counter(server.program for _, server in servers).values()) > MOST_COPIES:
        return
    declared = [(name, port) for name, port in declared if port.protocol == "TCP"]
    yield from _clashes(servers, declared)
    ports = {(name, port.number) for name, port in declared}
    ports |= {(name, one.port) for name, server in servers for one in server.listeners}
    found = {}
    for name, client in endpoints:
        if isinstance(client, ClientEndpoint):
            targets = [(file, server) for file, server in servers if server.program == client.target]
            others = {port for file, port in ports if file not in dict(targets)}
            for owner, finding in _connection(name, client, targets, others, host):
                # A fault of one certificate is reported once, however many clients meet it.
                found[(finding.path, finding.fix) if finding.path else (owner, finding.message)] = owner, finding
    yield from found.values()


def _clashes(servers: Sequence[NamedServer], declared: Sequence[tuple[str, HostPort]]) -> Iterator[tuple[str, Finding]]:
    """Finds what the kubelet cannot see. A port that both pods declare is left to the rule about declared ones."""
    numbers = {(name, port.number) for name, port in declared}
    # The finding goes to a load balancer rather than to the control plane, and else to the later file.
    ordered = sorted(servers, key=lambda one: one[1].program not in PROGRAMS)
    for (rival_name, rival), (name, server) in combinations(ordered, 2):
        if server.shares_ports and rival.shares_ports:
            continue
        for port in sorted({one.port for one in server.listeners for other in rival.listeners if _overlap(one, other)}):
            if name == rival_name or not {(name, port), (rival_name, port)} <= numbers:
                yield name, _clash(server.program, port, server.field, f"{rival.program} in {rival_name}")
    # Of any other pod, the declared ports are all that is known.
    known = {name for name, server in servers if server.listeners or server.program in PROGRAMS}
    for (name, wanted), (rival_name, rival) in product(declared, servers):
        if name in known or name == rival_name or (rival_name, wanted.number) in numbers:
            continue
        if met := [one for one in rival.listeners if _overlap(one, Listener("", wanted.address, wanted.number, ""))]:
            finding = _clash("this pod", wanted.number, wanted.field, f"{rival.program} in {rival_name}")
            # A pod that names no address may bind one that is still free.
            is_sure = wanted.address not in EVERYWHERE or any(one.host in EVERYWHERE for one in met)
            yield name, finding if is_sure else finding._replace(severity="warning")


def _clash(program: str, port: int, field: FieldPath, rival: str) -> Finding:
    message = f"{program} takes port {port} of the node, and so does {rival}"
    fix, effect = "give one of them another port", "the two compete for the port, and one cannot serve"
    return Finding("host-port-clash", "error", message, field, fix, effect)


def _overlap(one: Listener, other: Listener) -> bool:
    hosts = {canonical(host).replace("localhost", "127.0.0.1") for host in (one.host, other.host)}
    return one.port == other.port != 0 and (len(hosts) == 1 or not hosts.isdisjoint(EVERYWHERE))


def _connection(
    name: str, client: ClientEndpoint, servers: Sequence[NamedServer], other_ports: Collection[int], node: Host
) -> Iterator[tuple[str, Finding]]:
    """`other_ports` belong to pods that may forward to the server. So may a process on the node that is no pod."""
    if not client.urls:
        yield from _virtual_address(name, client, servers)
    problems = []
    for scheme, host, port in filter(None, map(split_address, client.urls)):
        local = [(file, server) for file, server in servers if _is_own(host, server)]
        reached = [(file, server) for file, server in local if _listener(server, scheme, host, port)]
        if reached:
            yield from _handshake(name, client, reached[0], host, scheme or "https", port)
        elif local and port not in other_ports and all(one.pod for one in node.listeners(port) or ()):
            file, server = local[0]
            wanted = _url(Listener(scheme, host, port, ""))
            serves = ", ".join(_url(one) for one in server.listeners if one.flag in CLIENT_LISTENERS)
            problems.append(f"{client.source} names {wanted}, but {server.program} in {file} serves at {serves}")
    # A server whose listeners are not known may be the one that is meant.
    for message in problems if all(server.listeners for _, server in servers) else ():
        effect = f"{client.program} cannot reach {client.target}"
        finding = start_failure("server-mismatch", message, client.field, "make the two agree", effect)
        # A proxy on the node often stands before the API server, and etcd's other members may answer.
        if client.target != "etcd" or len(problems) < len(client.urls):
            finding = finding.starts_but(f"{effect} there").doubted("something forwards it")
        yield name, finding


def _is_own(host: str, server: ServerEndpoint) -> bool:
    return is_loopback(host) or host in server.names or any(host == canonical(one.host) for one in server.listeners)


def _listener(server: ServerEndpoint, scheme: str, host: str, port: int) -> Listener | None:
    for one in server.listeners:
        bound = canonical(one.host)
        is_named = "localhost" in (host, bound) and is_loopback(host) and is_loopback(bound)
        # An advertised host may be a name for the listener, or be translated to it.
        is_advertised = host in server.names and not is_loopback(host) and not is_loopback(bound)
        is_reached = bound in (host, *EVERYWHERE) or is_named or is_advertised
        if one.flag in CLIENT_LISTENERS and one.port == port and scheme in ("", one.scheme) and is_reached:
            return one
    return None


def _url(listener: Listener) -> str:
    host = f"[{listener.host}]" if ":" in listener.host else listener.host or "0.0.0.0"
    return f"{listener.scheme}://{host}:{listener.port}".removeprefix("://")


def _handshake(
    name: str, client: ClientEndpoint, target: NamedServer, host: str, scheme: str, port: int
) -> Iterator[tuple[str, Finding]]:
    file, server = target
    if scheme != "https" or not _listener(server, "https", host, port):
        return
    # The API server exits when it cannot reach its only etcd.
    consequence = Consequence.NO_START if client.target == "etcd" and len(client.urls) == 1 else Consequence.OTHER
    if server.needs_client_certificate and not client.has_certificate:
        message = f"{server.program} in {file} demands a client certificate, and {client.program} has none"
        fix, effect = "add --etcd-certfile and --etcd-keyfile", f"{client.program} cannot connect to {server.program}"
        yield name, Finding("server-mismatch", "error", message, client.field, fix, effect, consequence)
    if server.certificate or server.client_ca:
        from manifestctl.rules.certificates import validity

        # A fault in the server's certificate is the server's finding.
        for finding in validity.handshake(client, server, host):
            yield (file, finding) if finding.path else (name, finding._replace(consequence=consequence))


def _virtual_address(
    name: str, client: ClientEndpoint, servers: Sequence[NamedServer]
) -> Iterator[tuple[str, Finding]]:
    """kube-vip does not connect to its address itself, but leads other clients there."""
    for _, server in servers:
        if server.certificate:
            from manifestctl.rules.certificates import validity

            why, effect = "the address of kube-vip", "clients that use that address refuse the certificate"
            for finding in validity.missing_name(server.certificate, client.server_name, why, "warning", effect):
                yield name, finding
