"""Finds what is written in the file but never reaches the pod, and guesses what an unknown key was meant to be."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from manifestctl.findings import FieldPath, Finding, Severity, dotted, quoted
from manifestctl.kubelet.decode import Misfit
from manifestctl.kubelet.releases import RELEASES, Release
from manifestctl.kubelet.schema import Shape, pod_shape
from manifestctl.rules.subject import Subject
from manifestctl.suggestions import nearest

if TYPE_CHECKING:
    from manifestctl.document.layout import Node

# Looking for what was meant is slow, and a file with more unknown keys than this is not a slip.
HINTED_KEYS = 200
LISTED_KEYS = 1000
Hint = tuple[str, str]
NEARBY_LEVELS = 3


def unknown_fields(subject: Subject) -> Iterator[Finding]:
    if (unlisted := len(subject.dropped) - LISTED_KEYS) > 0:
        message = f"{unlisted:,} more unknown keys start here, and are not listed"
        yield Finding("unknown-field", "error", message, subject.dropped[LISTED_KEYS].field, at_key=True)
    for count, misfit in enumerate(subject.dropped[:LISTED_KEYS]):
        key = str(misfit.field[-1])
        if len(misfit.field) == 1 and key.lower() in ("apiversion", "kind"):
            continue

        hint, fix = what_was_meant(misfit, subject) if count < HINTED_KEYS else ("", "")
        is_harmless = misfit.field[0] == "status" or (not hint and _holds_anchors(misfit, subject))
        severity: Severity = "note" if is_harmless else "error"
        yield Finding(
            "unknown-field",
            severity,
            f"{quoted(key)} is not a field of {misfit.shape.name}{hint}",
            misfit.field,
            fix or "remove it",
            "the kubelet drops it without a word" + ("" if is_harmless else ", and the pod runs without it"),
            at_key=True,
        )


def _holds_anchors(misfit: Misfit, subject: Subject) -> bool:
    """A top-level key that only defines anchors, as Compose files have them, loses nothing."""
    node = subject.document.node(misfit.field) if len(misfit.field) == 1 else None
    return node is not None and any(inner.anchor for _, inner in node.walk())


def duplicate_keys(subject: Subject) -> Iterator[Finding]:
    document = subject.document
    if not document.repeats_keys:
        return
    for field, node in document.layout.walk():
        earlier: dict[str, tuple[Node, Node]] = {}
        for key, value in node.pairs() if node.kind == "mapping" else ():
            if key.key in earlier and key.word != "<<":
                first_key, first_value = earlier[key.key]
                line = document.source.place(first_key.start).line
                is_same = value.kind == first_value.kind == "scalar" and value.word == first_value.word
                is_merged = document.source.is_json and value.kind != "scalar"
                yield Finding(
                    "duplicate-key",
                    "warning" if is_same else "error",
                    f"{quoted(key.key)} is already set on line {line}",
                    (*field, key.key),
                    'join the two, or add the "- " that starts a new item'
                    if type(field[-1:] and field[-1]) is int
                    else "join the two into one",
                    "the kubelet lays this one over the first"
                    if is_merged
                    else f"the kubelet drops the one on line {line}",
                    place=document.source.place(key.start, key.end),
                )
            earlier[key.key] = key, value


def further_documents(subject: Subject) -> Iterator[Finding]:
    if (offset := subject.document.unread) is not None:
        source = subject.document.source
        is_marked = source.text.startswith(("---", "..."), len(subject.document.text))
        yield Finding(
            "extra-document",
            "error",
            "a second YAML document starts here"
            if is_marked
            else "this is indented less than the pod, which ends above it",
            fix="give each pod a file of its own" if is_marked else "indent the whole manifest alike",
            effect="the kubelet reads only the first document, and ignores everything from here on",
            place=source.place(offset, len(source.text)),
        )


def sourceless_volumes(subject: Subject) -> Iterator[Finding]:
    for index, volume in enumerate(subject.pod["spec"].get("volumes", ())):
        if "emptyDir" not in volume:
            continue
        written = subject.document.value["spec"]["volumes"][index]
        if isinstance(written, dict) and "emptyDir" not in written:
            has_lost_source = len(written.keys() - {"name"}) > 0
            yield Finding(
                "volume-without-source",
                "error" if has_lost_source else "warning",
                f"volume {quoted(volume.get('name', ''))} has no source that the kubelet knows",
                ("spec", "volumes", index),
                'give it one, such as hostPath with "path" indented under it, or write "emptyDir: {}"',
                "it becomes an emptyDir: the container finds it empty, and what it writes there goes with the pod",
            )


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
