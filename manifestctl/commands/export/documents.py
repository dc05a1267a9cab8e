"""Builds the two patches that turn a baseline into the edited pod, and that mention nothing else.

`command` is one value to a strategic merge patch, which can only take items out of it by their text. A JSON patch can
append to it. Neither needs a flag's position, so both fit a release whose list has another length and order.
"""

from typing import Any, NamedTuple

from manifestctl.commands.export.outline import Keyed, Outline, plain
from manifestctl.components.kubeadm import MERGE_KEYS
from manifestctl.findings import Json

CONTAINER = "/spec/containers/0"


class FlagChanges(NamedTuple):
    removed: list[str]
    added: list[str]


def flag_changes(base: Outline, edited: Outline) -> FlagChanges:
    """Returns the flags to remove and add. A repeated flag is written again whole, since its order can matter."""
    changes = FlagChanges([], [])
    # A side without flags has them out of reach, in a script.
    for name in {**edited.flags, **base.flags} if base.flags and edited.flags else ():
        old, new = base.flags.get(name, []), edited.flags.get(name, [])
        kept = len(old) if new[: len(old)] == old else 0
        changes.removed.extend(old[kept:])
        changes.added.extend(new[kept:])
    return changes


def strategic_patch(base: Outline, edited: Outline, flags: FlagChanges) -> Json:
    """Builds the merge patch. It removes the added flags too, in case kubeadm writes one itself."""
    patch = _mapping_patch(base.fields, edited.fields)
    words = list(dict.fromkeys([*flags.removed, *flags.added]))
    containers = {one["name"]: one for one in patch.get("spec", {}).get("containers", ())}
    if words or containers:
        program = containers.pop(edited.target, {"name": edited.target})
        if words:
            program["$deleteFromPrimitiveList/command"] = words
        # A patch's order becomes the pod's, and the JSON patch needs the program to stay first.
        patch.setdefault("spec", {})["containers"] = [program, *containers.values()]
    return patch


def json_patch(target: str, flags: FlagChanges) -> list[Json]:
    """Builds the patch that adds flags. Its test stops kubeadm if another patch has put a container first."""
    appends = [{"op": "add", "path": f"{CONTAINER}/command/-", "value": word} for word in flags.added]
    return [{"op": "test", "path": f"{CONTAINER}/name", "value": target}, *appends] if appends else []


def _mapping_patch(before: Json, after: Json) -> Json:
    patch: Json = {}
    for key in {**after, **before}:
        old, new = before.get(key), after.get(key)
        if old == new:
            continue
        if isinstance(old, Keyed) and isinstance(new, Keyed | None):
            patch |= _list_patch(key, old, new or Keyed())
        elif type(old) is dict and type(new) is dict:
            patch[key] = _mapping_patch(old, new)
        elif old and new and key in MERGE_KEYS and isinstance(new, list | Keyed):
            patch[key] = [*plain(new), {"$patch": "replace"}]
        else:
            patch[key] = plain(new)
    return patch


def _list_patch(name: str, before: Keyed, after: Keyed) -> Json:
    key = MERGE_KEYS[name]
    items = [_item_patch(name, before.get(id_), item) for id_, item in after.items() if item != before.get(id_)]
    items += [{key: id_, "$patch": "delete"} for id_ in before if id_ not in after]
    # New items go first unless told otherwise, but a variable can refer only to those before it.
    order = {"$setElementOrder/env": [{key: id_} for id_ in after]} if name == "env" and before and after else {}
    return {**order, name: items} if items else {}


def _item_patch(name: str, before: Json | None, after: Json) -> Any:
    """Patches a list item. All but containers are given whole, to stay valid where a release lacks them."""
    if before is None:
        return plain(after)
    changes = _mapping_patch(before, after)
    return {"name": after["name"], **changes} if name == "containers" else _overlaid(plain(after), changes)


def _overlaid(whole: Json, changes: Json) -> Json:
    both = {key: _overlaid(whole[key], part) for key, part in changes.items() if type(part) is dict and key in whole}
    return whole | changes | both
