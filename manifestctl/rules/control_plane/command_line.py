"""A control-plane container's flags, read as the program reads them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from manifestctl.findings import FieldPath, Json
from manifestctl.rules.control_plane.launch import Build, Launch, build_of, find_launch, may_run_control_plane
from manifestctl.rules.control_plane.words import Word
from manifestctl.rules.subject import Subject


class Flag(NamedTuple):
    """`value` is None for a bare flag. `value_field` differs from `field` where the value is the next item.

    Inside `sh -c`, both are the script's item. `known` is false where the value is filled in later.
    """

    name: str
    value: str | None
    field: FieldPath
    value_field: FieldPath
    known: bool = True
    dashes: int = 2


class CommandLine:
    """`field` is the container's. `strays` are the words that are neither a flag nor a flag's value."""

    def __init__(self, field: FieldPath, container: Json, launch: Launch) -> None:
        self.field, self.container, self.launch, self.program = field, container, launch, launch.program
        self.build: Build | None = build_of(launch.program, container.get("image", ""))
        self.flags: list[Flag] = []
        self.strays: list[Word] = []
        self._read(launch.arguments)
        self._last = {flag.name: flag for flag in self.flags}

    def _read(self, words: Sequence[Word]) -> None:
        index = 0
        while index < len(words):
            text, field, known = words[index]
            index += 1
            bare = text.lstrip("-")
            if not bare or bare == text:
                self.strays.append(words[index - 1])
                continue
            name, equals, value = bare.partition("=")
            dashes = len(text) - len(bare)
            if equals or index == len(words) or words[index].text.startswith("-"):
                self.flags.append(Flag(name, value if equals else None, field, field, known, dashes))
            else:
                following = words[index]
                self.flags.append(Flag(name, following.text, field, following.field, following.known, dashes))
                index += 1

    def flag(self, name: str) -> Flag | None:
        """The last use, which is the one that counts unless the flag takes a list. `name` has no dashes in front."""
        return self._last.get(name)

    def value(self, name: str) -> str | None:
        """None where the flag is absent or bare, or its value cannot be known."""
        flag = self._last.get(name)
        return flag.value if flag and flag.known else None


def read_command_line(field: FieldPath, container: Json) -> CommandLine | None:
    """None where the container runs no control-plane program."""
    launch = find_launch(field, container) if may_run_control_plane(container) else None
    return CommandLine(field, container, launch) if launch else None


def command_lines_of(subject: Subject) -> Iterator[CommandLine]:
    for field, container in subject.containers():
        if line := read_command_line(field, container):
            yield line
