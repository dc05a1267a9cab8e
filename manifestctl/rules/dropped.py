"""Finds what is written in the file but never reaches the pod."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from manifestctl.findings import Finding, Severity, quoted
from manifestctl.kubelet.decode import Misfit
from manifestctl.rules.subject import Subject

if TYPE_CHECKING:
    from manifestctl.document.layout import Node

# Looking for what was meant is slow, and a file with more unknown keys than this is not a slip.
HINTED_KEYS = 200
LISTED_KEYS = 1000


def unknown_fields(subject: Subject) -> Iterator[Finding]:
    if (unlisted := len(subject.dropped) - LISTED_KEYS) > 0:
        message = f"{unlisted:,} more unknown keys start here, and are not listed"
        yield Finding("unknown-field", "error", message, subject.dropped[LISTED_KEYS].field, at_key=True)
    for count, misfit in enumerate(subject.dropped[:LISTED_KEYS]):
        key = str(misfit.field[-1])
        if len(misfit.field) == 1 and key.lower() in ("apiversion", "kind"):
            continue
        from manifestctl.rules.intent import what_was_meant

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
