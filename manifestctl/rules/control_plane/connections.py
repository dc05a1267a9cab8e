"""Works out from a command line where the program listens and connects, and holds that against the node."""

from collections.abc import Iterator

from manifestctl.components import forms
from manifestctl.components.addresses import EVERYWHERE, canonical, is_loopback
from manifestctl.components.api_server import ApiServer
from manifestctl.findings import ChangeProbe, FieldPath, Finding
from manifestctl.rules.control_plane.address_holders import files_with_address
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.probes import port_number
from manifestctl.rules.endpoints import ClientEndpoint, Endpoint, ServerEndpoint
from manifestctl.rules.host import Host

PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


def endpoints_of(inspection: Inspection) -> Iterator[Endpoint]:
    line = inspection.line
    yield _server(inspection)
    if isinstance(server := inspection.component, ApiServer) and line.flag("etcd-servers"):
        client = ClientEndpoint(
            line.program, "etcd", tuple(server.etcd_servers), "--etcd-servers", server.field_of("etcd-servers")
        )
        client = client._replace(has_certificate=line.flag("etcd-certfile") is not None)
        if client.urls:
            yield client
        client = client._replace(source="--etcd-servers-overrides", field=server.field_of("etcd-servers-overrides"))
        yield from (client._replace(urls=tuple(urls)) for urls in server.etcd_overrides.values())


def _server(inspection: Inspection) -> ServerEndpoint:
    line = inspection.line
    server = ServerEndpoint(line.program, (*line.field, "command"), tuple(inspection.listeners))
    if (bound := line.flag("bind-address")) and not bound.known:
        return server._replace(listeners=())
    if line.program != "etcd":
        advertised = canonical(line.value("advertise-address") or "")
        return server._replace(names=(advertised,), shares_ports=inspection.component.is_on("permit-port-sharing"))
    urls = filter(None, map(forms.split_url, (line.value("advertise-client-urls") or "").split(",")))
    return server._replace(
        names=tuple(canonical(url[1]) for url in urls),
        needs_client_certificate=bool(line.value("trusted-ca-file")) or inspection.component.is_on("client-cert-auth"),
        shares_ports=inspection.component.is_on("socket-reuse-port"),
    )


def absent_addresses(inspection: Inspection) -> Iterator[Finding]:
    """Finds the addresses that the program binds, advertises or is probed at, but that the node lacks."""
    line, host = inspection.line, inspection.subject.host
    present = host.addresses()
    if present is None:
        yield from _probed_elsewhere(inspection)
        return

    def is_absent(address: str) -> bool:
        return bool(forms.ip_version(address)) and not is_loopback(address) and address not in (*EVERYWHERE, *present)

    usable = sorted(one for one in present if not is_loopback(one) and not one.startswith("fe80:"))
    has = f"it has {', '.join(usable[:8]) or 'none but loopback'}"
    reported = set()
    for listener in inspection.listeners:
        address, flag = canonical(listener.host), line.flag("bind-address") or line.flag(listener.flag)
        if flag and is_absent(address) and not _may_bind_any(host, address):
            reported.add(address)
            message = f"--{flag.name} binds {address}, which no interface of this node has; {has}"
            yield inspection.fatal("address-absent", message, flag.value_field, _way_out(host, address))
    advertised = canonical(line.value("advertise-address") or "")
    if is_absent(advertised) and advertised not in reported and (flag := line.flag("advertise-address")):
        reported.add(advertised)
        message = f"--advertise-address is {advertised}, which no interface of this node has; {has}"
        effect = "clients and probes that use it miss the server, unless it is translated to this node"
        yield Finding("address-absent", "warning", message, flag.value_field, _way_out(host, advertised), effect)
    for field, address in _probed_hosts(inspection):
        if is_absent(address) and address not in reported:
            reported.add(address)
            message = f"{field[3]} asks {address}, which no interface of this node has; {has}"
            effect = f"the kubelet judges {line.program} by another server, and kills it when that does not answer"
            yield Finding("address-absent", "warning", message, field, "probe an address of the node", effect)


def _way_out(host: Host, address: str) -> str:
    files = ", ".join(files_with_address(host, address)) or "every manifest, kubeconfig and certificate"
    return f"give the node that address again, or change it in {files}, as docs/recipes.md in the manual shows"


def _may_bind_any(host: Host, address: str) -> bool:
    family = "ipv6" if ":" in address else "ipv4"
    return (host.read(f"/proc/sys/net/{family}/ip_nonlocal_bind") or b"").strip() == b"1"


def _probed_elsewhere(inspection: Inspection) -> Iterator[Finding]:
    """Away from the node, probes that were left behind show only against the advertised address."""
    advertised = canonical(inspection.line.value("advertise-address") or "")
    if advertised in EVERYWHERE or inspection.line.value("bind-address") not in (None, *EVERYWHERE):
        return
    for field, address in _probed_hosts(inspection):
        if address not in (advertised, *EVERYWHERE) and not is_loopback(address) and forms.ip_version(address):
            message = f"{field[3]} asks {address}, but --advertise-address is {advertised}"
            effect = f"unless the node has both addresses, the kubelet kills {inspection.program} again and again"
            finding = Finding(
                "probe-mismatch", "warning", message, field, f"set each probe's host to {advertised}", effect
            )
            yield finding._replace(remedy=ChangeProbe("host"), flags=("advertise-address",))
            return


def _probed_hosts(inspection: Inspection) -> Iterator[tuple[FieldPath, str]]:
    """Leaves out probes of other ports than the program's, which may be meant for a load balancer."""
    container, ports = inspection.line.container, [listener.port for listener in inspection.listeners]
    for name in PROBES:
        for kind in ("httpGet", "tcpSocket"):
            action = container.get(name, {}).get(kind, {})
            if "host" in action and port_number(container, action.get("port")) in ports:
                yield (*inspection.line.field, name, kind, "host"), canonical(action["host"])
