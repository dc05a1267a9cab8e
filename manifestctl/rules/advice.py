"""Runs every rule about a single pod."""

from collections.abc import Iterator

from manifestctl.findings import Finding
from manifestctl.rules import control_plane, dropped, runtime, slips, static
from manifestctl.rules.subject import Rule, Subject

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
    control_plane.command_lines,
)


def advise(subject: Subject) -> Iterator[Finding]:
    for rule in RULES:
        yield from rule(subject)
