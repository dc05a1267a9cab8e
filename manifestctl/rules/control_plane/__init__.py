"""Checks the command lines of the control plane's programs.

The rules and their tables are loaded only for a pod that runs one of those programs.
"""

from collections.abc import Iterator, Sequence

from manifestctl.findings import Finding
from manifestctl.pod.launch import ProgramVersion, build_of, program_of
from manifestctl.rules.subject import Advice, Subject
from manifestctl.stages import Staged

__all__ = ["ProgramVersion", "change_advice", "command_lines", "version_skew", "versions"]


def command_lines(subject: Subject) -> Staged[Advice]:
    advice = Advice([], [])
    for line in subject.command_lines:
        from manifestctl.rules.control_plane.review import review

        findings, endpoints = yield from review(subject, line)
        advice.findings.extend(findings)
        advice.endpoints.extend(endpoints)
    return advice


def versions(subject: Subject) -> tuple[ProgramVersion, ...]:
    found = []
    for field, container in subject.containers:
        if (program := program_of(container)) and (build := build_of(program, container.get("image", ""))):
            version = (1, subject.upgrade_to.minor) if subject.upgrade_to and program != "etcd" else build.version
            found.append(ProgramVersion(program, version, (*field, "image")))
    return tuple(found)


def version_skew(files: Sequence[tuple[str, ProgramVersion]]) -> Iterator[tuple[str, Finding]]:
    """Compares the versions of the components in one directory, and yields findings by file name."""
    if files:
        from manifestctl.rules.control_plane.skew import skewed

        yield from skewed(files)


def change_advice(before: Subject, after: Subject) -> Iterator[Finding]:
    """Finds the faults of the step from one revision to the next."""
    from manifestctl.rules.control_plane.changes import step_faults
    from manifestctl.rules.control_plane.inspection import Inspection

    earlier = {(line.program, line.container.get("name")): line for line in before.command_lines}
    by_program = {line.program: line for line in earlier.values()}
    for line in after.command_lines:
        if old := earlier.get((line.program, line.container.get("name"))) or by_program.get(line.program):
            yield from step_faults(Inspection(before, old), Inspection(after, line))
