"""Turns a request of `set` into a manifest's new content. Nothing here writes."""

from typing import NamedTuple

from manifestctl.commands.set import flags, mounts
from manifestctl.commands.set.container import TargetContainer
from manifestctl.commands.set.request import SetRequest
from manifestctl.kubelet.releases import Release


class Rewritten(NamedTuple):
    content: bytes
    notes: list[str]


def rewrite(content: bytes, request: SetRequest, release: Release, on_node: bool = False) -> Rewritten:
    """Raises Uneditable where the text cannot take the change. With `on_node`, host paths are this machine's."""
    container = TargetContainer(content, request.container, release)
    _change_flags(container, request)
    for name in request.unset_env:
        _unset_variable(container, name)
    for name, value in request.env:
        _set_variable(container, name, value)
    if request.image:
        container.editor.put((*container.field, "image"), request.image)
    # Mounts come after flags, since a flag can tell whether a path is a file.
    for mount in request.mounts:
        mounts.mount(container, mount, on_node)
    for target in request.unmounts:
        mounts.unmount(container, target)
    return Rewritten(container.editor.content, container.notes)


def _change_flags(container: TargetContainer, request: SetRequest) -> None:
    """Applies additions first, so that a list which is never empty keeps its place and its comments."""
    for name in dict.fromkeys(flag.name for flag in request.flags):
        flags.set_flag(container, list(dict.fromkeys(flag for flag in request.flags if flag.name == name)))
    for flag in request.additions:
        flags.add_items(container, flag)
    for flag in request.removals:
        flags.remove_items(container, flag)
    for name in request.unset_flags:
        flags.unset_flag(container, name)


def _variables(container: TargetContainer, name: str) -> list[int]:
    return [index for index, entry in enumerate(container.value.get("env", ())) if entry.get("name") == name]


def _set_variable(container: TargetContainer, name: str, value: str) -> None:
    editor, env = container.editor, (*container.field, "env")
    found = _variables(container, name)
    if not found:
        editor.append(env, {"name": name, "value": value})
        return
    # Of several with one name, the process gets the last.
    entry = (*env, found[-1])
    if value or editor.get((*entry, "value")) is not None:
        editor.put((*entry, "value"), value)
    if editor.get((*entry, "valueFrom")) is not None:
        editor.delete((*entry, "valueFrom"))


def _unset_variable(container: TargetContainer, name: str) -> None:
    found = _variables(container, name)
    if not found:
        container.notes.append(f"the variable {name} is not set")
    container.editor.change_items({(*container.field, "env", index): None for index in found})
