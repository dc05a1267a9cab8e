"""Takes the baseline from a history that may hold upgrades, for where kubeadm itself cannot be asked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from manifestctl.pod.launch import build_of
from manifestctl.upgrades.outline import Outline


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
        elif step.foreign and is_other_release(before, step.outline):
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


def _attribution(before: Outline, step: FileContent) -> str:
    new = [f"--{name}" for name, words in step.outline.flags.items() if words != before.flags.get(name)]
    examples = f" ({', '.join(new)})" if new else ""
    return (
        f"{step.label} is taken for kubeadm's upgrade to {step.outline.image}, so what it changed{examples} is not "
        "exported; if it was an edit, give kubeadm's own manifest with --base"
    )
