"""Values that remember where they were written, so that adapters can move them into a pod."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import FieldPath, Finding
from manifestctl.repository.wrappers.excerpt import Excerpt
from manifestctl.repository.wrappers.placeholders import is_unknown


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
    """`data` is a scalar, or a dict or a list of these. What an adapter makes up has no `origin`.

    A flag is put together from two places; `name_origin` is that of its name. Reading never fails: what is absent or
    has another type is empty.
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
