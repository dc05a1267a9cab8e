"""Every rule about a single pod."""

from collections.abc import Iterator

from manifestctl.findings import Finding
from manifestctl.rules import control_plane
from manifestctl.rules.subject import Rule, Subject

RULES: tuple[Rule, ...] = (control_plane.command_lines,)


def advise(subject: Subject) -> Iterator[Finding]:
    for rule in RULES:
        yield from rule(subject)
