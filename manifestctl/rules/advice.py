"""Runs every rule about a single pod."""

from manifestctl.rules import control_plane, dropped, kube_vip, load_balancers, ports, runtime, slips, static
from manifestctl.rules.host import FileKind
from manifestctl.rules.subject import Advice, Rule, Subject
from manifestctl.stages import Staged

RULES: tuple[Rule, ...] = (
    dropped.unknown_fields,
    dropped.duplicate_keys,
    dropped.further_documents,
    dropped.sourceless_volumes,
    static.mirror_annotation,
    static.fixed_uid,
    static.priority_class_only,
    static.tolerated_references,
    slips.folded_items,
    slips.typography,
    slips.template_markers,
    runtime.images,
    runtime.untyped_host_files,
    ports.probe_port_names,
    kube_vip.faults,
)


def advise(subject: Subject) -> Staged[Advice]:
    findings = [found for rule in RULES for found in rule(subject)]
    about_programs, endpoints = yield from control_plane.command_lines(subject)
    findings += about_programs
    if subject.host.status("/").kind is FileKind.UNKNOWN:
        return Advice(findings, endpoints)
    if subject.pod["spec"].get("hostNetwork"):
        endpoints += load_balancers.servers(subject)
    if subject.command_lines or _may_mount_a_file(subject):
        from manifestctl.rules.certificates.review import review

        certificate_findings, endpoints = review(subject, endpoints)
        findings += certificate_findings
    return Advice(findings, endpoints)


def _may_mount_a_file(subject: Subject) -> bool:
    sources = (volume["hostPath"] for volume in subject.pod["spec"].get("volumes", ()) if "hostPath" in volume)
    return any(source.get("type", "") in ("", "File", "FileOrCreate") for source in sources)
