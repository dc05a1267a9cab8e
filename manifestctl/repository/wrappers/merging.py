"""Applies patches to located values. What a patch is meant for is seldom all known, so none of this fails."""

from collections.abc import Iterable

from manifestctl.components.kubeadm import MERGE_KEYS
from manifestctl.document.limits import MAX_DEPTH
from manifestctl.repository.wrappers.located import Located

DELETE_FROM = "$deleteFromPrimitiveList/"


def merged(base: Located, patch: Located, is_strategic: bool = False) -> Located:
    """Returns `base` with a merge patch laid over it."""
    if not isinstance(patch.data, dict):
        return patch
    entries = {} if patch["$patch"].text == "replace" else dict(base.mapping)
    for key, value in patch.mapping.items():
        if not value.exists or value["$patch"].text == "delete":
            entries.pop(key, None)
        elif is_strategic and key in MERGE_KEYS and isinstance(value.data, list):
            entries[key] = _merged_list(base[key], value, MERGE_KEYS[key])
        elif not key.startswith(("$patch", "$setElementOrder/", "$retainKeys", DELETE_FROM)):
            entries[key] = merged(base[key], value, is_strategic)
    for key, value in patch.mapping.items() if is_strategic else ():
        if key.startswith(DELETE_FROM) and (name := key.removeprefix(DELETE_FROM)) in entries:
            entries[name] = _without(entries[name], value)
    return Located(entries, patch.origin)


def _without(base: Located, deleted: Located) -> Located:
    """Takes items out by their text. The value of a flag that kubeadm writes is a guess, so there the name decides."""
    texts = {item.text for item in deleted.items}
    names = {text.partition("=")[0] for text in texts}
    kept = [
        one for one in base.items if one.text not in texts and (one.origin or one.text.partition("=")[0] not in names)
    ]
    return Located(kept, base.origin)


def _merged_list(base: Located, patch: Located, key: str) -> Located:
    items = {item[key].text: item for item in base.items}
    for item in patch.items:
        name = item[key].text
        if item["$patch"].text == "delete":
            items.pop(name, None)
        elif item.plain == {"$patch": "replace"}:
            return Located([other for other in patch.items if other is not item], patch.origin)
        else:
            items[name] = merged(items.get(name, Located()), item, is_strategic=True)
    return Located(list(items.values()), patch.origin)


def apply_operations(root: Located, operations: Iterable[Located]) -> Located:
    """Changes `root` by a JSON patch, and returns it. Parents that are absent are made."""
    for operation in operations:
        steps = [step.replace("~1", "/").replace("~0", "~") for step in operation["path"].text.split("/")[1:]]
        if 0 < len(steps) < MAX_DEPTH and operation["op"].text in ("add", "replace", "remove"):
            _apply(root, steps, operation)
    return root


def _apply(parent: Located, steps: list[str], operation: Located) -> None:
    step, verb, named = steps[0], operation["op"].text, operation["path"].origin
    is_index = step == "-" or (step.isdecimal() and len(step) < 10)
    if not isinstance(parent.data, dict | list):
        parent.data = [] if is_index else {}
    value = (
        Located(operation["value"].data, operation["value"].origin, named) if len(steps) == 1 else Located(None, named)
    )
    if isinstance(parent.data, dict):
        if len(steps) > 1:
            _apply(parent.data.setdefault(step, value), steps[1:], operation)
        elif verb == "remove":
            parent.data.pop(step, None)
        else:
            parent.data[step] = value
    elif is_index:
        index = len(parent.data) if step == "-" else int(step)
        if len(steps) == 1:
            # A list's item has no name that the path could give.
            added = [] if verb == "remove" else [operation["value"]]
            parent.data[index : index + (verb != "add")] = added
        elif index < len(parent.data):
            _apply(parent.data[index], steps[1:], operation)
