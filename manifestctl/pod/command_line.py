"""Reads a control-plane container's flags as the program reads them."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import NamedTuple

from manifestctl.findings import FieldPath, Json
from manifestctl.pod.launch import Build, Launch, build_of, find_launch, may_run_control_plane
from manifestctl.pod.words import Word, build_tuple

# How Go spells the two values of a switch.
TRUE = ("true", "True", "TRUE", "t", "T", "1")
FALSE = ("false", "False", "FALSE", "f", "F", "0")


class Flag(NamedTuple):
    """`value` is None for a bare flag. `is_split` where the value is the next word, which stands at `value_field`.

    Inside `sh -c`, both fields are the script's item. `known` is false where the value is filled in later.
    """

    name: str
    value: str | None
    field: FieldPath
    value_field: FieldPath
    known: bool = True
    dashes: int = 2
    is_split: bool = False


class CommandLine:
    """Holds one container's flags. `field` is the container's; `strays` are words that belong to no flag."""

    def __init__(self, field: FieldPath, container: Json, launch: Launch) -> None:
        self.field, self.container, self.launch, self.program = field, container, launch, launch.program
        self.build: Build | None = build_of(launch.program, container.get("image", ""))
        self.flags: list[Flag] = []
        self.strays: list[Word] = []
        self._read(launch.arguments)
        self._last = {flag.name: flag for flag in self.flags}

    def _read(self, words: Sequence[Word]) -> None:
        is_kubernetes = self.program.startswith("kube-")
        for word in words:
            text, field, known = word
            head, equals, value = text.partition("=")
            name, dashes = _name_and_dashes(head, is_kubernetes)
            if dashes != 2 and self._take_as_value(word):
                continue
            if name:
                parts = name, value if equals else None, field, field, known, dashes, False
                self.flags.append(build_tuple(Flag, parts))
            else:
                self.strays.append(word)

    def _take_as_value(self, word: Word) -> bool:
        """Gives the word to a bare flag before it, unless it looks like a flag itself."""
        if not self.flags or (last := self.flags[-1]).value is not None:
            return False
        if word.text[:1] == "-" and word.text[1:2].isalpha() and last.name != "controllers":
            return False
        self.flags[-1] = last._replace(value=word.text, value_field=word.field, known=word.known, is_split=True)
        return True

    def with_defaults(self, flags: Iterable[Flag]) -> "CommandLine":
        """Returns the command line with those of `flags` that it lacks."""
        if not (added := {flag.name: flag for flag in flags if flag.name not in self._last}):
            return self
        line = copy(self)
        line.flags, line._last = [*self.flags, *added.values()], self._last | added
        line.__dict__.pop("_by_name", None)
        return line

    @property
    def is_open_ended(self) -> bool:
        """Tells whether a variable may expand to further flags."""
        return any(word.text.lstrip("-")[:1] in "$`{<" for word in self.launch.arguments if not word.known)

    @property
    def has_repeats(self) -> bool:
        return len(self._last) < len(self.flags)

    def uses(self, name: str) -> list[Flag]:
        if name not in self._last:
            return []
        return self._by_name[name] if self.has_repeats else [self._last[name]]

    @cached_property
    def _by_name(self) -> dict[str, list[Flag]]:
        by_name: dict[str, list[Flag]] = {}
        for flag in self.flags:
            by_name.setdefault(flag.name, []).append(flag)
        return by_name

    def flag(self, name: str) -> Flag | None:
        """Returns the flag's last use, which counts unless the flag takes a list. `name` has no dashes in front."""
        return self._last.get(name)

    def value(self, name: str) -> str | None:
        """Returns the flag's value, or None where the flag is absent or bare, or its value cannot be known."""
        flag = self._last.get(name)
        return flag.value if flag and flag.known else None


@lru_cache(maxsize=512)
def _name_and_dashes(head: str, is_kubernetes: bool) -> tuple[str, int]:
    """The name is empty for a word that is no flag. Kubernetes takes an underscore for a dash."""
    name = head.lstrip("-")
    dashes = len(head) - len(name)
    if not dashes or name[:1] == " ":
        return "", dashes
    return name.replace("_", "-") if is_kubernetes and " " not in name else name, dashes


def read_command_line(field: FieldPath, container: Json) -> CommandLine | None:
    """Returns the container's flags, or None where it runs no control-plane program."""
    launch = find_launch(field, container) if may_run_control_plane(container) else None
    return CommandLine(field, container, launch) if launch else None


def command_lines_of(containers: Sequence[tuple[FieldPath, Json]]) -> Iterator[CommandLine]:
    for field, container in containers:
        if line := read_command_line(field, container):
            yield line


def programs_of(pod: Json) -> dict[str, CommandLine]:
    """Returns the control-plane programs that a pod's main containers run, by name."""
    containers = pod["spec"].get("containers", ()) if pod else ()
    lines = command_lines_of([(("spec", "containers", index), spec) for index, spec in enumerate(containers)])
    return {line.program: line for line in lines}
