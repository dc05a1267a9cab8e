"""Values that remember where they were written, and the patches that adapters apply to them.

What a patch is meant for is seldom all known, so applying one never fails.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from manifestctl.components.kubeadm import MERGE_KEYS
from manifestctl.document.document import Document
from manifestctl.document.limits import MAX_DEPTH
from manifestctl.document.source import Refused
from manifestctl.findings import FieldPath, Finding
from manifestctl.repository.wrappers.excerpt import Excerpt, is_unknown

DELETE_FROM = "$deleteFromPrimitiveList/"


class Origin(NamedTuple):
    excerpt: Excerpt
    document: Document
    field: FieldPath
    at_key: bool = False

    def placed(self, finding: Finding) -> Finding:
        place = self.excerpt.place(self.document.locate(self.field, self.at_key or finding.at_key))
        return finding._replace(field=self.excerpt.field + self.field, place=place)


class Unreadable(Exception):
    """A text is no YAML, even with its placeholders masked. `finding` is about `excerpt`."""

    def __init__(self, excerpt: Excerpt, finding: Finding) -> None:
        super().__init__(finding.message)
        self.excerpt, self.finding = excerpt, finding


class Located:
    """A value with the place where it was written.

    `data` is a scalar, or a dict or a list of these. What an adapter makes up has no `origin`. A flag is put together
    from two places; `name_origin` is that of its name. Reading never fails: what is absent or has another type is
    empty.
    """

    def __init__(self, data: Any = None, origin: Origin | None = None, name_origin: Origin | None = None) -> None:
        self.data, self.origin, self.name_origin = data, origin, name_origin

    def __getitem__(self, key: str) -> "Located":
        return self.mapping.get(key) or Located()

    def at(self, *keys: str) -> "Located":
        return self[keys[0]].at(*keys[1:]) if keys else self

    @property
    def exists(self) -> bool:
        return self.data is not None

    @property
    def mapping(self) -> dict[str, "Located"]:
        return self.data if isinstance(self.data, dict) else {}

    @property
    def items(self) -> list["Located"]:
        return self.data if isinstance(self.data, list) else []

    @property
    def text(self) -> str:
        """A scalar as a command line would have it."""
        if isinstance(self.data, bool):
            return str(self.data).lower()
        return "" if isinstance(self.data, dict | list | None) else str(self.data)

    @property
    def plain(self) -> Any:
        if isinstance(self.data, dict):
            return {key: value.plain for key, value in self.data.items()}
        return [item.plain for item in self.data] if isinstance(self.data, list) else self.data

    @property
    def is_unknown(self) -> bool:
        return is_unknown(self.data)

    @property
    def key(self) -> Origin | None:
        return self.origin and self.origin._replace(at_key=True)

    def path(self, field: FieldPath) -> Iterator["Located"]:
        """Yields this value and each one on the way to `field`, as far as they exist."""
        value = self
        yield value
        for step in field:
            if not (step in value.mapping or (isinstance(step, int) and step < len(value.items))):
                return
            value = value.data[step]
            yield value

    def excerpt(self) -> Excerpt | None:
        """Returns a string as a text of its own."""
        if not isinstance(self.data, str) or not self.origin:
            return None
        outer, document, field, _ = self.origin
        if not (node := document.node(field)):
            return None
        return outer.scalar(self.data, node.target.start, node.target.end, outer.field + field)

    def fault(self, finding: Finding) -> Iterator[Finding]:
        """Yields the finding at this value's place."""
        if self.origin:
            yield self.origin.placed(finding)


def built(value: Any, origin: Origin | None = None) -> Located:
    """Wraps plain data, which may hold located values."""
    if isinstance(value, Located):
        return value
    if isinstance(value, dict):
        return Located({key: built(inner) for key, inner in value.items()}, origin)
    return Located([built(item) for item in value] if isinstance(value, list) else value, origin)


def read(excerpt: Excerpt) -> Located:
    """Returns the first document. Raises Unreadable."""
    try:
        document = Document(excerpt.content)
    except Refused as refused:
        raise Unreadable(excerpt, refused.finding) from None

    def located(value: Any, field: FieldPath) -> Located:
        if isinstance(value, dict):
            value = {key: located(inner, (*field, key)) for key, inner in value.items()}
        elif isinstance(value, list):
            value = [located(item, (*field, index)) for index, item in enumerate(value)]
        return Located(value, Origin(excerpt, document, field))

    return located(document.value, ())


def read_string(value: Located) -> Located:
    """Returns the YAML inside a string. Raises Unreadable."""
    excerpt = value.excerpt()
    return read(excerpt) if excerpt else Located()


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
