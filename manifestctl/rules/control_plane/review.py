"""Runs every rule about one command line, in an order that reports each mistake once."""

from manifestctl.pod.command_line import CommandLine
from manifestctl.rules.control_plane import combinations, connections, etcd
from manifestctl.rules.control_plane.arguments import arguments
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.paths import paths
from manifestctl.rules.control_plane.probes import probes
from manifestctl.rules.endpoints import Endpoint, ServerEndpoint
from manifestctl.rules.subject import Advice, Subject
from manifestctl.stages import Staged


def review(subject: Subject, line: CommandLine) -> Staged[Advice]:
    yield
    inspection, is_etcd = Inspection(subject, line), line.program == "etcd"
    endpoints: list[Endpoint] = []
    yield
    findings, faulty = arguments(inspection)
    yield
    if faulty:
        inspection = inspection.with_faulty(faulty)
    is_known = inspection.table.covers or _is_modern(inspection)
    if is_etcd:
        findings += etcd.shadowed_variables(inspection)
        inspection = inspection.with_variables()
    findings += paths(inspection)
    yield
    if inspection.sees_files and not is_etcd:
        from manifestctl.rules.config_files.review import config_faults

        found, configs = config_faults(inspection)
        findings += found
        inspection = inspection.with_configs(configs)
    if is_etcd:
        findings += etcd.new_cluster(inspection)
    # The rest reasons from flags that are absent, and from defaults that older releases did not have.
    if is_known and inspection.is_whole and not inspection.is_garbled:
        findings += etcd.etcd_combinations(inspection) if is_etcd else combinations.combinations(inspection)
        yield
        findings += probes(inspection)
        yield
        if inspection.program == "kube-apiserver":
            findings += combinations.node_authorizer(inspection)
            findings += combinations.proxied_webhooks(inspection)
        if subject.pod["spec"].get("hostNetwork"):
            findings += connections.absent_addresses(inspection)
            endpoints += connections.endpoints_of(inspection)
    elif is_etcd:
        endpoints.append(ServerEndpoint("etcd", line.field, ()))
    return Advice(findings, endpoints)


def _is_modern(inspection: Inspection) -> bool:
    """Whether an image without a version has no sign of being older than the tables."""
    line = inspection.line
    return not line.build and not line.launch.is_hyperkube and all(inspection.table.kind(f.name) for f in line.flags)
