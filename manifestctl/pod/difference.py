"""Finds the fields and flags that differ between two decoded pods. It hides no secrets."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from manifestctl.findings import Json
from manifestctl.pod.command_line import CommandLine, read_command_line
from manifestctl.pod.launch import Launch
from manifestctl.pod.words import container_words

CONTAINER_LISTS = ("spec.containers", "spec.initContainers")
WORD_KEYS = ("command", "args")
# The first of these that tells a list's items apart names them, so that an insertion does not shift the rest.
ITEM_KEYS = ("mountPath", "name", "containerPort", "ip", "key")


class Difference(NamedTuple):
    """One leaf, such as `spec.containers[etcd].image`, or one `flag` of the container that `field` names.

    None is absence, and True a flag without a value. Both values are None where only the order differs. Where the
    values are a command's words, `programs` are those among them that name the program.
    """

    field: str
    before: Any = None
    after: Any = None
    flag: str = ""
    programs: tuple[str, ...] = ()

    @property
    def kind(self) -> Literal["added", "removed", "changed", "reordered"]:
        if self.before is None:
            return "reordered" if self.after is None else "added"
        return "removed" if self.after is None else "changed"


def compare(before: Json, after: Json) -> list[Difference]:
    """Returns the differences between two `Manifest.pod` values, in which comments and defaults play no part."""
    return list(_values("", before, after))


def _values(field: str, before: Any, after: Any) -> Iterator[Difference]:
    if before == after:
        return
    inner: list[Difference] = []
    if all(isinstance(side, dict | None) for side in (before, after)):
        inner = list(_mappings(field, before or {}, after or {}))
    elif all(isinstance(side, list | None) for side in (before, after)):
        inner = list(_lists(field, before or [], after or []))
    yield from inner or [Difference(field, before, after)]


def _mappings(field: str, before: Json, after: Json) -> Iterator[Difference]:
    is_container = field.partition("[")[0] in CONTAINER_LISTS and field.endswith("]") and field.count("[") == 1
    if is_container:
        yield from _command_lines(field, before, after)
    for key in {**before, **after}:
        if not (is_container and key in WORD_KEYS):
            yield from _values(f"{field}.{key}" if field else key, before.get(key), after.get(key))


def _lists(field: str, before: list[Any], after: list[Any]) -> Iterator[Difference]:
    if not any(isinstance(item, dict) for item in before + after):
        return
    key = next((key for key in ITEM_KEYS if _tells_apart(key, before) and _tells_apart(key, after)), None)
    old, new = ({item[key] if key else at: item for at, item in enumerate(side)} for side in (before, after))
    for name in {**old, **new}:
        sides = [old.get(name), new.get(name)]
        inner = list(_values(f"{field}[{name}]", *sides))
        # The key is in the field's name already.
        yield from [each for each in inner if each.field != f"{field}[{name}].{key}"] or inner
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield Difference(field)


def _tells_apart(key: str, items: list[Any]) -> bool:
    return len({item[key] for item in items if isinstance(item, dict) and key in item}) == len(items)


def _command_lines(field: str, before: Json, after: Json) -> Iterator[Difference]:
    if all(before.get(key) == after.get(key) for key in WORD_KEYS):
        return
    (old_flags, old_words), (new_flags, new_words) = _flags_and_words(before), _flags_and_words(after)
    found = [
        Difference(field, old_flags.get(flag), new_flags.get(flag), flag)
        for flag in {**old_flags, **new_flags}
        if old_flags.get(flag) != new_flags.get(flag)
    ]
    if old_words != new_words:
        found.append(Difference(f"{field}.command", old_words or None, new_words or None))
    programs = tuple(side["command"][0] for side in (before, after) if side.get("command"))
    yield from (each._replace(programs=programs) for each in found or [_same_flags(field, before, after)])


def _same_flags(field: str, before: Json, after: Json) -> Difference:
    """Describes a command line that has changed although each flag has kept its value."""
    old, new = ([word for key in WORD_KEYS for word in side.get(key) or ()] for side in (before, after))
    if sorted(old) == sorted(new):
        return Difference(f"{field}.command")
    return Difference(f"{field}.command", " ".join(old) or None, " ".join(new) or None)


def _flags_and_words(container: Json) -> tuple[Json, str]:
    """Returns each flag's value (a list where it is repeated), and the words that belong to no flag."""
    # Without env, $(VAR) stays as written.
    bare = {key: container[key] for key in ("image", *WORD_KEYS) if container.get(key)}
    line = read_command_line((), bare) or CommandLine((), bare, Launch("", container_words((), bare)))
    uses: dict[str, list[object]] = {}
    for flag in line.flags:
        uses.setdefault("-" * flag.dashes + flag.name, []).append(True if flag.value is None else flag.value)
    words = [*(word.text for word in line.launch.prelude), line.program, *(word.text for word in line.strays)]
    return {flag: values if values[1:] else values[0] for flag, values in uses.items()}, " ".join(filter(None, words))
