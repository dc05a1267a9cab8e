"""Checks the pods of one node against each other: their ports, and each client against its server."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

from manifestctl.findings import Finding
from manifestctl.pod.launch import PROGRAMS
from manifestctl.rules.endpoints import (
    EVERYWHERE,
    ClientEndpoint,
    Endpoint,
    Listener,
    ServerEndpoint,
    canonical,
    is_loopback,
    split_address,
)

# No node runs one program more often. A directory that does is a collection of several nodes' manifests.
MOST_COPIES = 4
CLIENT_LISTENERS = ("secure-port", "listen-client-urls")
Named = tuple[str, ServerEndpoint]


def faults(
    endpoints: Sequence[tuple[str, Endpoint]], declared: Collection[tuple[str, int]]
) -> Iterator[tuple[str, Finding]]:
    """Yields findings by file name. `declared` pairs file names with the host ports that their pods declare."""
    servers = [(name, one) for name, one in endpoints if isinstance(one, ServerEndpoint)]
    if max(Counter(server.program for _, server in servers).values(), default=0) > MOST_COPIES:
        return
    yield from _clashes(servers, declared)
    ports = {*declared, *((name, one.port) for name, server in servers for one in server.listeners)}
    found = {}
    for name, client in endpoints:
        if isinstance(client, ClientEndpoint):
            targets = [(file, server) for file, server in servers if server.program == client.target]
            others = {port for file, port in ports if file not in dict(targets)}
            for owner, finding in _connection(name, client, targets, others):
                # A fault of one certificate is reported once, however many clients meet it.
                found[(finding.path, finding.fix) if finding.path else (owner, finding.message)] = owner, finding
    yield from found.values()


def _clashes(servers: Sequence[Named], declared: Collection[tuple[str, int]]) -> Iterator[tuple[str, Finding]]:
    """Finds what the kubelet cannot see. A port that both pods declare is left to the rule about declared ones."""
    for (name, server), (rival_name, rival) in permutations(servers, 2):
        # The finding goes to the load balancer, and else to the later file.
        is_later = (server.program not in PROGRAMS, name, server.field) > (
            rival.program not in PROGRAMS,
            rival_name,
            rival.field,
        )
        if not is_later or (server.shares_ports and rival.shares_ports):
            continue
        ports = {one.port for one in server.listeners if any(_overlap(one, other) for other in rival.listeners)}
        for port in sorted(ports):
            if name == rival_name or (name, port) not in declared or (rival_name, port) not in declared:
                message = (
                    f"{server.program} listens on port {port} of the node, and so does {rival.program} in {rival_name}"
                )
                fix, effect = "give one of them another port", "whichever starts second cannot bind the port, and exits"
                yield name, Finding("host-port-clash", "error", message, server.field, fix, effect)


def _overlap(one: Listener, other: Listener) -> bool:
    hosts = {canonical(host).replace("localhost", "127.0.0.1") for host in (one.host, other.host)}
    return one.port == other.port != 0 and (len(hosts) == 1 or not hosts.isdisjoint(EVERYWHERE))


def _connection(
    name: str, client: ClientEndpoint, servers: Sequence[Named], other_ports: Collection[int]
) -> Iterator[tuple[str, Finding]]:
    """`other_ports` belong to pods that may forward to the server."""
    if not client.urls:
        yield from _virtual_address(name, client, servers)
    problems = []
    for scheme, host, port in filter(None, map(split_address, client.urls)):
        local = [(file, server) for file, server in servers if _is_own(host, server)]
        reached = [(file, server) for file, server in local if _listener(server, scheme, host, port)]
        if reached:
            yield from _handshake(name, client, reached[0], host, scheme or "https", port)
        elif local and port not in other_ports:
            file, server = local[0]
            wanted = _url(Listener(scheme, host, port, ""))
            serves = ", ".join(_url(one) for one in server.listeners if one.flag in CLIENT_LISTENERS)
            problems.append(f"{client.source} names {wanted}, but {server.program} in {file} serves at {serves}")
    for message in problems:
        # A proxy on the node often stands before the API server, and etcd's other members may answer.
        is_sure = client.target == "etcd" and len(problems) == len(client.urls)
        effect = f"{client.program} cannot reach {client.target}" + (
            "" if is_sure else " there, unless something forwards it"
        )
        yield (
            name,
            Finding(
                "server-mismatch",
                "error" if is_sure else "warning",
                message,
                client.field,
                "make the two agree",
                effect,
            ),
        )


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
    name: str, client: ClientEndpoint, target: Named, host: str, scheme: str, port: int
) -> Iterator[tuple[str, Finding]]:
    file, server = target
    if scheme != "https" or not _listener(server, "https", host, port):
        return
    if server.needs_client_certificate and not client.has_certificate:
        message = f"{server.program} in {file} demands a client certificate, and {client.program} has none"
        fix, effect = "add --etcd-certfile and --etcd-keyfile", f"{client.program} cannot connect to {server.program}"
        yield name, Finding("server-mismatch", "error", message, client.field, fix, effect)
    if server.certificate or server.client_ca:
        from manifestctl.rules.certificates import trust

        # A fault in the server's certificate is the server's finding.
        yield from ((file if finding.path else name, finding) for finding in trust.handshake(client, server, host))


def _virtual_address(name: str, client: ClientEndpoint, servers: Sequence[Named]) -> Iterator[tuple[str, Finding]]:
    """kube-vip does not connect to its address itself, but leads other clients there."""
    for _, server in servers:
        if server.certificate:
            from manifestctl.rules.certificates import trust

            why, effect = "the address of kube-vip", "clients that use that address refuse the certificate"
            for finding in trust.missing_name(server.certificate, client.server_name, why, "warning", effect):
                yield name, finding
