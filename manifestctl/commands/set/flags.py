"""Sets and unsets a container's flags, and the items of those that take a list."""

import re
from collections.abc import Sequence
from itertools import takewhile

from manifestctl.commands.set.container import TargetContainer
from manifestctl.commands.set.request import FlagValue, items_of
from manifestctl.components.programs import component_of
from manifestctl.document.editing import Uneditable
from manifestctl.findings import FieldPath
from manifestctl.pod.command_line import CommandLine, Flag, read_command_line
from manifestctl.pod.launch import SHELLS, WRAPPERS, Launch, base_name
from manifestctl.pod.words import Word, container_words

# Lists that amend the program's defaults. Any other list flag replaces them.
AMENDING = ("feature-gates", "enable-admission-plugins", "disable-admission-plugins", "runtime-config")
BOOLEANS = ("true", "false")

ItemChanges = dict[FieldPath, str | None]


def set_flag(container: TargetContainer, wanted: Sequence[FlagValue]) -> None:
    """Makes the flag occur exactly once for each of `wanted`, which all have one name."""
    name = wanted[0].name
    _drop_surplus(container, name, [flag.value for flag in wanted])
    line = _command_line(container)
    uses, changes = _uses(line, name), ItemChanges()
    for use, flag in zip(uses, wanted, strict=False):
        changes |= _replacement(container, line, use, flag.value)
    container.editor.change_items(changes)
    for flag in wanted[len(uses) :]:
        _add(container, flag, next(reversed(_uses(_command_line(container), name)), None))


def unset_flag(container: TargetContainer, name: str) -> None:
    if not _uses(_command_line(container), name):
        container.notes.append(f"--{name} is not set")
    _drop_surplus(container, name, [])


def add_items(container: TargetContainer, flag: FlagValue) -> None:
    """Adds items to a list flag. An item `KEY=VALUE` replaces one with the same key."""
    items = {_key(item): item for item in items_of(flag.value)}
    line = _command_line(container)
    uses, changes = _uses(line, flag.name), ItemChanges()
    if not uses:
        # A value replaces the default, so that is spelt out first.
        default = items_of(component_of({}, line).setting(flag.name) or "")
        _add(container, flag._replace(value=",".join(({_key(item): item for item in default} | items).values())), None)
        if flag.name not in AMENDING and not default:
            container.notes.append(f"--{flag.name} was not set, so its items now replace the program's default")
    listed = {_key(part) for use in uses for part in _parts(container, use)}
    for use in uses:
        parts = _parts(container, use)
        new = [item for key, item in items.items() if key not in listed] if use is uses[-1] else []
        if new or any(_key(part) in items for part in parts):
            value = ",".join([*(items.get(_key(part), part) for part in parts), *new])
            changes |= _replacement(container, line, use, value)
    container.editor.change_items(changes)


def remove_items(container: TargetContainer, flag: FlagValue) -> None:
    """Removes items, and the flag if none is left. An item without a value also removes `ITEM=VALUE`."""
    items, line = dict.fromkeys(items_of(flag.value)), _command_line(container)
    listed, changes = set[str](), ItemChanges()
    for use in _uses(line, flag.name):
        parts = _parts(container, use)
        listed |= {*map(str.strip, parts), *map(_key, parts)}
        kept = [part for part in parts if part.strip() not in items and _key(part) not in items]
        if kept != parts:
            changes |= _replacement(container, line, use, ",".join(kept)) if kept else _deletion(use)
    container.editor.change_items(changes)
    container.notes += [f"--{flag.name} does not list {item}" for item in items if item not in listed]
    if changes and flag.name not in AMENDING and not _uses(_command_line(container), flag.name):
        container.notes.append(f"--{flag.name} has no items left, so the program's default now applies")


def _key(item: str) -> str:
    return item.partition("=")[0].strip()


def _parts(container: TargetContainer, use: Flag) -> list[str]:
    return [part for part in (_written_value(container, use) or "").split(",") if part.strip()]


def _command_line(container: TargetContainer) -> CommandLine:
    field, value = container.field, container.value
    line = read_command_line(field, value)
    if line and not line.launch.script:
        return line
    return CommandLine(field, value, Launch("", _arguments(container_words(field, value))))


def _arguments(words: Sequence[Word]) -> Sequence[Word]:
    """Returns the words of an unknown program among which a flag may stand, from its name on."""
    texts = [word.text for word in words]
    for index, text in enumerate(texts[1:-1], 1):
        if re.fullmatch(r"-[a-z]*c[a-z]*", text) and any(base_name(word) in SHELLS for word in words[:index]):
            # The word after the script is its $0, and the rest its arguments.
            script = texts[index + 1]
            if len(words) > index + 2 and re.search(r"\$\{?[@*]", script) and not re.search(r"\s--\w", script):
                return words[index + 2 :]
            raise Uneditable("the container's flags are inside a shell script, which set does not rewrite")
    if "--" in texts[:-1] and base_name(words[0]) in WRAPPERS:
        words = words[texts.index("--") + 1 :]
    return list(takewhile(lambda word: word.text != "--", words))


def _uses(line: CommandLine, name: str) -> list[Flag]:
    """Returns the flag's uses, also those written as "--name value" in one item, so that `set` mends them."""
    name = name.replace("_", "-") if line.program.startswith("kube-") else name
    return [flag for flag in line.flags if flag.name.partition(" ")[0] == name]


def _written(container: TargetContainer, field: FieldPath) -> str:
    """Returns the item as the file has it, with no variable filled in."""
    return str(container.editor.get(field))


def _written_value(container: TargetContainer, use: Flag) -> str | None:
    if use.is_split:
        return _written(container, use.value_field)
    return next(iter(re.split("[= ]", _written(container, use.field), maxsplit=1)[1:]), None)


def _drop_surplus(container: TargetContainer, name: str, values: Sequence[str | None]) -> None:
    """Removes uses until there is at most one for each value, first those whose value is not wanted."""
    wanted = set(values)
    uses = sorted(_uses(_command_line(container), name), key=lambda use: _written_value(container, use) in wanted)
    surplus = uses[: max(len(uses) - len(values), 0)]
    container.editor.change_items({field: None for use in surplus for field in _deletion(use)})


def _deletion(use: Flag) -> ItemChanges:
    return {use.field: None, use.value_field: None}


def _replacement(container: TargetContainer, line: CommandLine, use: Flag, value: str | None) -> ItemChanges:
    spelling = re.split("[= ]", _written(container, use.field))[0]
    if len(use.name) > 1 and line.program.startswith("kube-"):
        spelling = "--" + spelling.lstrip("-")
    joined: ItemChanges = {use.field: spelling if value is None else f"{spelling}={value}"}
    if not use.is_split or _is_switch(container, use, value):
        return joined
    # Go gives a boolean flag no value but that after its equals sign.
    if value is not None and value not in BOOLEANS and not value.startswith("-"):
        return {use.value_field: value}
    return {**joined, use.value_field: None}


def _is_switch(container: TargetContainer, use: Flag, value: str | None) -> bool:
    """Guesses from its new value that a flag takes no separate value, as in `--verbose serve`."""
    return value in (None, *BOOLEANS) and _written(container, use.value_field).lower() not in BOOLEANS


def _add(container: TargetContainer, flag: FlagValue, after: Flag | None) -> None:
    line = _command_line(container)
    long_flags = [other for other in line.flags if len(other.name) > 1]
    has_one_dash = not line.program and long_flags and all(other.dashes == 1 for other in long_flags)
    dashes = flag.dashes if flag.dashes and not line.program else "-" if has_one_dash else "--"
    word = dashes + flag.name + ("" if flag.value is None else f"={flag.value}")
    if previous := after.value_field if after else _last_flag(line):
        container.editor.insert(previous[:-1], int(previous[-1]) + 1, word)
        return
    if not container.value.get("command") and not container.value.get("args"):
        container.notes.append("the container had no command and no args, so this flag replaces the image's own CMD")
    container.editor.insert((*container.field, "args"), 0, word)


def _last_flag(line: CommandLine) -> FieldPath | None:
    """Finds the item that a new flag should follow. Go's parser stops at the first operand."""
    if line.flags and (line.program or line.flags[-1].dashes == 2 or len(line.flags[-1].name) > 1):
        return line.flags[-1].value_field
    words = line.launch.arguments or (container_words(line.field, line.container) if line.program else ())
    return words[-1].field if words else None
