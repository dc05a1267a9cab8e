"""Finds text in a config file that never becomes part of its value: further documents and repeated keys."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from manifestctl.document.document import Document
from manifestctl.findings import Finding, start_failure
from manifestctl.rules.config_files.config import ConfigReader

if TYPE_CHECKING:
    from manifestctl.document.layout import Node


def unread_text(document: Document, reader: ConfigReader, is_strict: bool) -> Iterator[Finding]:
    program, source = reader.program, document.source
    if (offset := document.unread) is not None:
        message, fix = "the first YAML document ends above this", "join it to the first document, or remove it"
        effect = f"{program} reads only the first document, and ignores everything from here on"
        place = source.place(offset, len(source.text))
        yield Finding("config-ignored", "warning", message, (), fix, effect, place=place)
    if not document.repeats_keys and not (is_strict and "<<" in source.text):
        return
    for _, node in document.layout.walk():
        for earlier, key in _repeats(node, is_strict):
            message = f"this key is already set on line {source.place(earlier.start).line}"
            fix, place = 'set it once, or add the "- " that starts a new item', source.place(key.start, key.end)
            if is_strict:
                yield start_failure("config-syntax", message, (), fix, f"{program} exits at start")._replace(
                    place=place
                )
            else:
                effect = f"{program} ignores the earlier one"
                yield Finding("config-ignored", "warning", message, (), fix, effect, place=place)


def _repeats(node: "Node", counts_merges: bool) -> Iterator[tuple["Node", "Node"]]:
    """Yields each repeated key after its earlier use. A strict reader even refuses to override a merged key."""
    seen: dict[str, Node] = {}
    for key, value in node.pairs() if node.kind == "mapping" else ():
        keys = [key]
        if key.word == "<<" and not key.style:
            parts = value.children if value.kind == "sequence" else [value]
            keys = [merged for part in parts for merged, _ in part.target.entries.values() if counts_merges]
        for one in keys:
            if one.key in seen:
                yield seen[one.key], one
            seen[one.key] = one
