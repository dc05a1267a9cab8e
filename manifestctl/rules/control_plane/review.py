"""Runs every rule about one command line, in an order that reports each mistake once."""

from collections.abc import Iterator

from manifestctl.findings import Finding
from manifestctl.rules.control_plane import clients, connections, etcd
from manifestctl.rules.control_plane.arguments import arguments
from manifestctl.rules.control_plane.combinations import combinations
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.paths import paths
from manifestctl.rules.control_plane.probes import probes
from manifestctl.rules.endpoints import ServerEndpoint


def review(inspection: Inspection) -> Iterator[Finding]:
    is_etcd = inspection.program == "etcd"
    yield from arguments(inspection)
    yield from paths(inspection)
    if inspection.sees_files and not is_etcd:
        from manifestctl.rules.config_files.review import config_faults

        yield from config_faults(inspection)
    if is_etcd:
        yield from etcd.shadowed_variables(inspection)
        yield from etcd.new_cluster(inspection)
    # The rest reasons from flags that are absent, and from defaults that older releases did not have.
    if inspection.is_whole and not inspection.is_garbled and (inspection.table.covers or _is_modern(inspection)):
        yield from etcd.etcd_combinations(inspection) if is_etcd else combinations(inspection)
        yield from probes(inspection)
        if inspection.program == "kube-apiserver":
            yield from clients.node_authorizer(inspection)
            yield from clients.proxied_webhooks(inspection)
        if inspection.subject.pod["spec"].get("hostNetwork"):
            yield from connections.absent_addresses(inspection)
            inspection.subject.endpoints += connections.endpoints_of(inspection)
    elif is_etcd:
        inspection.subject.endpoints.append(ServerEndpoint("etcd", inspection.line.field, ()))


def _is_modern(inspection: Inspection) -> bool:
    """Whether an image without a version has no sign of being older than the tables."""
    line = inspection.line
    return not line.build and not line.launch.is_hyperkube and all(inspection.table.kind(f.name) for f in line.flags)
