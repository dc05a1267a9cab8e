"""What the control plane's own programs make of their command lines."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from manifestctl.findings import FieldPath, Finding
from manifestctl.rules.control_plane.command_line import command_lines_of
from manifestctl.rules.subject import Subject


class Component(NamedTuple):
    """A control-plane program in a pod, and the field of the image that gives its version."""

    program: str
    version: tuple[int, int]
    field: FieldPath


def command_lines(subject: Subject) -> Iterator[Finding]:
    yield from ()


def components(subject: Subject) -> tuple[Component, ...]:
    lines = command_lines_of(subject)
    return tuple(Component(line.program, line.build.version, (*line.field, "image")) for line in lines if line.build)


def version_skew(files: Sequence[tuple[str, Component]]) -> Iterator[tuple[str, Finding]]:
    """Findings, by file name, for the components that run side by side from one directory."""
    yield from ()


def change_advice(before: Subject, after: Subject) -> Iterator[Finding]:
    """Findings that only the step from one revision to the next can show."""
    yield from ()
