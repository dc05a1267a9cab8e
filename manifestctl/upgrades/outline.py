"""Turns a pod into nested mappings, so that two can be compared whatever the order of their lists."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from manifestctl.components.kubeadm import MERGE_KEYS, PODS
from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.decode import Decoded
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.schema import pod_shape
from manifestctl.pod.command_line import CommandLine, Flag, read_command_line

# The way to a value in an outline: its keys in `fields`, or FLAGS and a flag's name.
Steps = tuple[str | int, ...]
FLAGS = "flags"


class Keyed(dict[Any, Any]):
    """A list's items by their merge key."""


class Outline(NamedTuple):
    """A pod in comparable form. `fields` has all but its identity and the program's image and command line.

    `flags` has each flag's uses, each as one word. `frame` is the command line without them.
    """

    target: str
    image: str
    frame: list[str]
    flags: dict[str, list[str]]
    fields: Json

    @property
    def repository(self) -> str:
        """The image without its tag and digest."""
        return re.sub(r"(:[\w.-]+)?(@.*)?$", "", self.image, count=1)

    @property
    def pod(self) -> Json:
        """The pod again, with each flag as one item."""
        command = [*self.frame, *(word for words in self.flags.values() for word in words)]
        program = ("spec", "containers", self.target)
        whole = self.with_values({(*program, "image"): self.image, (*program, "command"): command})
        return dict(plain(whole.fields))

    def at(self, path: Steps) -> Any:
        """Returns the value, or None where it is absent."""
        value: Any = {FLAGS: self.flags, **self.fields}
        for step in path:
            value = value.get(step) if isinstance(value, dict) else None
        return value

    def with_values(self, values: Mapping[Steps, Any]) -> "Outline":
        """Returns a copy with these values. None takes one out."""
        tree = {FLAGS: self.flags, **self.fields}
        for path, value in values.items():
            tree = _with_value(tree, path, value)
        return self._replace(flags=tree.pop(FLAGS), fields=tree)


def _with_value(tree: Any, path: Steps, value: Any) -> Any:
    step, copy = path[0], type(tree)(tree)
    if path[1:]:
        value = _with_value(tree.get(step, Keyed() if step in MERGE_KEYS else {}), path[1:], value)
    if value is None or (isinstance(value, Keyed) and not value):
        copy.pop(step, None)
    else:
        copy[step] = value
    return copy


def field_of(pod: Json, path: Steps) -> FieldPath:
    """Returns where a value of the outline stands in `pod`. An absent item comes after the last of its list."""
    if path[0] == FLAGS:
        program = field_of(pod, ("spec", "containers", pod["metadata"]["name"]))
        line = read_command_line(program, pod["spec"]["containers"][program[-1]])
        return flag.field if line and (flag := line.flag(str(path[1]))) else (*program, "command")
    field: FieldPath = ()
    value: Any = pod
    for step in path:
        if field and (key := MERGE_KEYS.get(str(field[-1]))):
            keys = [item.get(key) for item in value or ()]
            index = keys.index(step) if step in keys else len(keys)
            field, value = (*field, index), value[index] if step in keys else None
        else:
            field, value = (*field, step), (value or {}).get(step)
    return field


def outline_of(manifest: Manifest) -> Outline | None:
    """Returns None unless the pod is valid, has one of kubeadm's names, and has a container of that name."""
    if manifest.rejections or not manifest.document:
        return None
    pod = Decoded(manifest.document.value, pod_shape(manifest.release)).pod
    target = pod["metadata"]["name"]
    container = next((one for one in pod["spec"]["containers"] if one["name"] == target), None)
    if target not in PODS or container is None:
        return None
    frame, flags = _command_line(container)
    image = container.pop("image")
    for key in ("command", "args"):
        container.pop(key, None)
    metadata = {key: pod["metadata"].get(key, {}) for key in ("annotations", "labels")}
    return Outline(target, image, frame, flags, _keyed({"metadata": metadata, "spec": pod["spec"]}))


def _command_line(container: Json) -> tuple[list[str], dict[str, list[str]]]:
    line = read_command_line((), container)
    if not line or line.launch.script:
        return [*container.get("command", ()), *container.get("args", ())], {}
    flags: dict[str, list[str]] = {}
    for flag in line.flags:
        flags.setdefault(flag.name, []).append(_one_word(line, flag))
    return [*(word.text for word in line.launch.prelude), line.program, *(word.text for word in line.strays)], flags


def _one_word(line: CommandLine, flag: Flag) -> str:
    """Returns the flag as one item, with no variable filled in."""
    return "=".join(line.container[str(key)][index] for key, index in dict.fromkeys((flag.field, flag.value_field)))


def _keyed(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        # Sorted as kubeadm writes them, so that an export after an upgrade has the same text.
        return {key: _keyed(value[key], key) for key in sorted(value)}
    if isinstance(value, list) and name in MERGE_KEYS:
        items = Keyed({item.get(MERGE_KEYS[name]): _keyed(item) for item in value})
        return items if len(items) == len(value) else value
    return value


def plain(value: Any) -> Any:
    """Converts a part of `fields` back, so that it has lists again."""
    if isinstance(value, Keyed):
        return [plain(item) for item in value.values()]
    return {key: plain(member) for key, member in value.items()} if isinstance(value, dict) else value
