"""Turns a pod into nested mappings, so that two can be compared whatever the order of their lists."""

from typing import Any, NamedTuple

from manifestctl.components.kubeadm import MERGE_KEYS, PODS
from manifestctl.findings import Json
from manifestctl.kubelet.decode import Decoded
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.schema import pod_shape
from manifestctl.pod.command_line import CommandLine, Flag, read_command_line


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
        return {key: _keyed(member, key) for key, member in value.items()}
    if isinstance(value, list) and name in MERGE_KEYS:
        items = Keyed({item.get(MERGE_KEYS[name]): _keyed(item) for item in value})
        return items if len(items) == len(value) else value
    return value


def plain(value: Any) -> Any:
    """Converts a part of `fields` back, so that it has lists again."""
    if isinstance(value, Keyed):
        return [plain(item) for item in value.values()]
    return {key: plain(member) for key, member in value.items()} if isinstance(value, dict) else value
