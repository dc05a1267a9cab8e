"""Builds the two patches that turn a baseline into the edited pod, and warns of what they cannot express.

`command` is one value to a strategic merge patch, which can only take items out of it by their text. A JSON patch can
append to it. Neither needs a flag's position, so both fit a release whose list has another length and order.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from manifestctl.checking.file import CheckSettings, check_content
from manifestctl.checking.hosts import NO_HOST
from manifestctl.commands.export.baseline import is_other_release
from manifestctl.components.kubeadm import MERGE_KEYS
from manifestctl.document.spelling import Formatting, block_lines
from manifestctl.findings import Json
from manifestctl.upgrades.outline import Keyed, Outline, plain

CONTAINER = "/spec/containers/0"
NAME_RULES = ("unknown-flag", "unknown-feature-gate", "locked-feature-gate", "unknown-admission-plugin")
ADDRESS_FLAGS = ("advertise-address", "initial-advertise-peer-urls")


HEADER = "# Written by manifestctl export-patches, for kubeadm's --patches option."


class Patches(NamedTuple):
    """One pod's patches. `files` has both of its file names, with no text for one that is not needed.

    `fallback` says why the baseline is only that of the history, where it is.
    """

    pod: str
    baseline: str
    files: dict[str, str]
    notes: list[str]
    fallback: str = ""


class FlagChanges(NamedTuple):
    removed: list[str]
    added: list[str]


def patches_for(base: Outline, edited: Outline, baseline: str, policy: CheckSettings) -> Patches:
    flags = flag_changes(base, edited)
    # kubeadm applies files in the order of their names.
    files = {
        f"{edited.target}0manifestctl+strategic.yaml": _text(
            strategic_patch(base, edited, flags),
            "Flags are taken out by their text; the next file appends those that are to be there.",
        ),
        f"{edited.target}1manifestctl+json.yaml": _text(
            json_patch(edited.target, flags), "Appends flags to those that kubeadm writes."
        ),
    }
    notes = [*caveats(base, edited, flags, "".join(files.values())), *next_release_faults(edited, flags, policy)]
    return Patches(edited.target, baseline, files, list(dict.fromkeys(notes)))


def _text(patch: object, purpose: str) -> str:
    return "".join(f"{line}\n" for line in (HEADER, f"# {purpose}", *block_lines(patch, Formatting()))) if patch else ""


def flag_changes(base: Outline, edited: Outline) -> FlagChanges:
    """Returns the flags to remove and add. A repeated flag is written again whole, since its order can matter."""
    changes = FlagChanges([], [])
    # A side without flags has them out of reach, in a script.
    for name in sorted({*edited.flags, *base.flags}) if base.flags and edited.flags else ():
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


def caveats(base: Outline, edited: Outline, flags: FlagChanges, text: str) -> Iterator[str]:
    """Returns the warnings for one pod, whose patches have this `text`."""
    if edited.image != base.image:
        yield f"the image {edited.image} is not exported, so that an upgrade brings its own"
    if is_other_release(base, edited):
        yield f"the baseline has {base.image}; if kubeadm has upgraded the pod since, its changes are exported as yours"
    if edited.frame != base.frame:
        yield "the command around the flags is not exported, nor flags in a script: that would pin every flag"
    for word in flags.removed:
        if word not in flags.added:
            yield _by_text(word, edited)
    for address in sorted(_addresses(base) | _addresses(edited)):
        if re.search(rf"(?<![\w.]){re.escape(address)}(?![\w.])", text):
            yield f"the patches hold this node's address, {address}; export on each node rather than copying them"


def _by_text(word: str, edited: Outline) -> str:
    name = word.partition("=")[0]
    if name.lstrip("-") in edited.flags:
        return f"{name} is matched by its text: if kubeadm comes to write another value, yours is added after that one"
    return f"{name} is matched by its text: if kubeadm comes to write another value, the flag is back"


def _addresses(outline: Outline) -> set[str]:
    words = [word.partition("=")[2] for name in ADDRESS_FLAGS for word in outline.flags.get(name, ())]
    return {re.sub(r"^\w+://\[?(.*?)\]?:\d+$", r"\1", word) for word in words if word}


def next_release_faults(edited: Outline, flags: FlagChanges, policy: CheckSettings) -> Iterator[str]:
    """Reports the exported flags that the program's next release does not accept."""
    tag = re.fullmatch(r"(.*:v?\d+\.)(\d{1,4})\.\d+(?:-\d+)?", edited.image)
    if not tag or not flags.added:
        return
    image = f"{tag[1]}{int(tag[2]) + 1}.0"
    container = {"name": edited.target, "image": image, "command": [edited.target, *flags.added]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": edited.target}, "spec": {"containers": [container]}}
    for finding in check_content("", json.dumps(pod).encode(), policy._replace(host=NO_HOST)).findings:
        if finding.rule in NAME_RULES:
            yield f"before upgrading to {image}: {finding.message}"
