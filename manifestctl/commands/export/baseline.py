"""Works out what kubeadm itself would have written, from a history that may hold upgrades and start after edits."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from manifestctl.commands.export.outline import Keyed, Outline
from manifestctl.components.kubeadm import PODS, VOLUMES
from manifestctl.findings import Json
from manifestctl.pod.launch import build_of

MOST_NAMED = 12


class FileContent(NamedTuple):
    """One content of a file. It is `foreign` where another program wrote it."""

    label: str
    outline: Outline
    foreign: bool


def baseline_of(steps: Sequence[FileContent]) -> tuple[Outline, list[str]]:
    """Returns the last content without the edits made since the first, and notes on each upgrade between."""
    outlines = [step.outline for step in steps]
    baselines, notes = outlines[:1], []
    for before, step in zip(outlines, steps[1:], strict=False):
        baseline = baselines[-1]
        if (first := outlines.index(step.outline)) < len(baselines):
            # A rollback, perhaps to before an upgrade.
            baseline = baselines[first]
        elif step.foreign and step.outline.image != before.image:
            notes += _lost(baseline, before, step, outlines[-1])
            if is_other_release(before, step.outline):
                baseline = _rebased(baseline, before, step.outline)
                notes.append(_attribution(before, step))
        baselines.append(baseline)
    return baselines[-1], notes


def is_other_release(one: Outline, other: Outline) -> bool:
    """Tells whether different kubeadm releases may have written the two. etcd's tag does not show that."""
    old, new = (build_of(side.target, side.image) for side in (one, other))
    if old and new:
        return old.version != new.version or (one.target == "etcd" and old.patch != new.patch)
    return one.image != other.image


def _rebased(base: Outline, edited: Outline, upgraded: Outline) -> Outline:
    flags = dict(_unedited(base.flags, edited.flags, upgraded.flags))
    for name, words in edited.flags.items():
        # Where the new release has its own value for a patched flag, the patch's comes after it.
        if words != base.flags.get(name) and upgraded.flags.get(name, [])[-len(words) :] == words:
            flags[name] = upgraded.flags[name][: -len(words)] or base.flags.get(name, [])
    return upgraded._replace(flags=flags, fields=_unedited(base.fields, edited.fields, upgraded.fields))


def _unedited(base: Any, edited: Any, upgraded: Any) -> Any:
    """Returns `upgraded` without the edits that were carried over into it. None stands for an absent value."""
    if upgraded == edited:
        return base
    if not (isinstance(base, dict | None) and isinstance(edited, dict) and isinstance(upgraded, dict)):
        return upgraded
    base = base or {}
    parts = {key: _unedited(base.get(key), edited.get(key), upgraded.get(key)) for key in {**upgraded, **base}}
    return type(upgraded)({key: part for key, part in parts.items() if part is not None})


def _lost(base: Outline, edited: Outline, step: FileContent, current: Outline) -> list[str]:
    flags = [
        f"--{name}"
        for name in {**base.flags, **edited.flags}
        if edited.flags.get(name) != base.flags.get(name) == current.flags.get(name)
    ]
    lost = ", ".join([*flags, *_lost_fields(base.fields, edited.fields, current.fields)])
    return [f"{step.label} dropped earlier edits, which are therefore not exported: {lost}"] if lost else []


def _lost_fields(base: Json, edited: Json, current: Json, path: str = "") -> Iterator[str]:
    for key in {**base, **edited}:
        sides = [side.get(key) for side in (base, edited, current)]
        name = f"{path}[{key}]" if isinstance(edited, Keyed) else f"{path}.{key}".lstrip(".")
        if sides[0] != sides[1] and all(isinstance(side, dict) for side in sides):
            yield from _lost_fields(base[key], edited[key], current[key], name)
        elif sides[1] != sides[0] == sides[2]:
            yield name


def _attribution(before: Outline, step: FileContent) -> str:
    new = [f"--{name}" for name, words in step.outline.flags.items() if words != before.flags.get(name)]
    examples = f" ({', '.join(new)})" if new else ""
    return (
        f"{step.label} is taken for kubeadm's upgrade to {step.outline.image}, so what it changed{examples} is not "
        "exported; if it was an edit, give kubeadm's own manifest with --base"
    )


def older_edits(base: Outline, edited: Outline, label: str) -> list[str]:
    """Returns a note if the baseline `label` differs from kubeadm's defaults in a way that `edited` still does."""
    standing = set(_differences(edited))
    found = [difference for difference in _differences(base) if difference in standing]
    if not found:
        return []
    more = f" and {len(found) - MOST_NAMED} more" if found[MOST_NAMED:] else ""
    return [
        f"{label} already differs from kubeadm's defaults in {', '.join(found[:MOST_NAMED])}{more}. Edits older than "
        "the history are not in these patches, and an upgrade drops them unless kubeadm's config has them; to export "
        "them, give kubeadm's own manifest with --base"
    ]


def _differences(base: Outline) -> Iterator[str]:
    stock = PODS[base.target]
    for name in {**base.flags, **stock.fixed_flags}:
        uses, value = base.flags.get(name, []), stock.fixed_flags.get(name)
        if not stock.writes_flag(name) or uses[1:] or (value and uses != [f"--{name}={value}"]):
            yield f"--{name}"
    spec = base.fields["spec"]
    yield from (f"the volume {name}" for name in spec.get("volumes", ()) if name not in VOLUMES)
    yield from (f"the container {name}" for name in spec["containers"] if name != base.target)
    container = spec["containers"][base.target]
    # kubeadm passes its own proxy settings on.
    variables = container["env"] if isinstance(container.get("env"), dict) else ()
    yield from (f"the variable {name}" for name in variables if not name.lower().endswith("_proxy"))
    if "limits" in container.get("resources", ()):
        yield "resources.limits"
