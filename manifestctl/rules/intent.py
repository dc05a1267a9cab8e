"""Guesses what an unknown key was meant to be: misspelt, at the wrong depth, or from another release."""

from collections.abc import Iterator
from typing import Any

from manifestctl.findings import FieldPath, dotted
from manifestctl.kubelet.decode import Misfit
from manifestctl.kubelet.releases import RELEASES, Release
from manifestctl.kubelet.schema import Shape, pod_shape
from manifestctl.rules.subject import Subject
from manifestctl.suggestions import nearest

Hint = tuple[str, str]
NEARBY_LEVELS = 3


def what_was_meant(misfit: Misfit, subject: Subject) -> Hint:
    """Returns the rest of the message, and the fix. Both are empty without a good guess."""
    return next(_guesses(misfit, subject), ("", ""))


def _guesses(misfit: Misfit, subject: Subject) -> Iterator[Hint]:
    parent, key = misfit.field[:-1], str(misfit.field[-1])[:100]
    # A key that is there already is not offered: written twice, one would override the other.
    absent = (name for name in misfit.shape.fields if not _is_written((*parent, name), subject.document.value))
    known = {name.lower(): name for name in absent}
    letters = "".join(filter(str.isalnum, key.lower()))
    if key[:1].isspace() and not key.isascii():
        yield "; it is indented with no-break spaces", "replace them with plain spaces"
    if letters in known:
        yield _spelling(key, known[letters])
    yield from _other_release(parent, key, subject.release)
    yield from _other_place(parent, key, subject)
    if near := nearest(letters, known.values()):
        yield _spelling(key, near)
    # A pod's securityContext and resources have fewer fields than a container's.
    in_container = ("spec", "containers", 0, *parent[1:])
    if len(parent) == 2 and (shape := _shape_at(in_container, subject.release)) and key in shape.fields:
        yield f"; it belongs under {dotted(in_container)}", f"move it into each container's {parent[1]}"


def _spelling(key: str, name: str) -> Hint:
    if key.isascii():
        return f'; did you mean "{name}"?', f'write "{name}"'
    return f'; did you mean "{name}"? It holds a no-break space or another odd character', f'type "{name}" anew'


def _other_release(parent: FieldPath, key: str, release: Release) -> Iterator[Hint]:
    having = [other for other in RELEASES if (shape := _shape_at(parent, other)) and key in shape.fields]
    if having:
        span = f"from {having[0]}" if having[0] > release else f"up to {having[-1]}"
        yield f" in {release}; it exists {span}", "remove it, or name the kubelet's release with -k"


def _other_place(parent: FieldPath, key: str, subject: Subject) -> Iterator[Hint]:
    """Finds where else the key is valid. It prefers the nearest block, and one that is in the file."""
    homes = [(home, steps) for home, steps, shape in _nearby(parent, subject.release) if key in shape.fields]
    homes.sort(key=lambda pair: (not _is_written(pair[0], subject.document.value), pair[1]))
    for home, _ in homes:
        where = f"under {dotted(home)}" if home else "at the top level"
        if home == parent[: len(home)]:
            yield f"; it belongs {where}", f"indent it less, in line with the other keys {where}"
        yield f"; it belongs {where}", f"move it {where}"


def _nearby(field: FieldPath, release: Release) -> Iterator[tuple[FieldPath, int, Shape]]:
    """Yields the structs above `field`, and those a little way below, with their distance in steps."""
    ancestors = [(field[:length], _shape_at(field[:length], release)) for length in range(len(field), -1, -1)]
    structs = [(path, shape) for path, shape in ancestors if shape and shape.kind == "struct"]
    for up, (path, shape) in enumerate(structs):
        level = [(path, shape)]
        for down in range(max(NEARBY_LEVELS - up, 1)):
            yield from ((inner, up + down, found) for inner, found in level)
            level = [child for inner, found in level for child in _children(inner, found)]


def _children(path: FieldPath, shape: Shape) -> Iterator[tuple[FieldPath, Shape]]:
    for name, inner in shape.fields.items():
        if inner.kind == "struct" and name != "status":
            yield (*path, name), inner
        elif inner.kind == "array" and inner.item.kind == "struct" and name != "ephemeralContainers":
            yield (*path, name, 0), inner.item


def _shape_at(field: FieldPath, release: Release) -> Shape | None:
    shape: Shape | None = pod_shape(release)
    for step in field:
        if shape is not None:
            shape = shape.item if shape.kind in ("array", "map") else shape.fields.get(str(step))
    return shape


def _is_written(field: FieldPath, value: Any) -> bool:
    for step in field:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return False
    return True
