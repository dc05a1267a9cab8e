"""Makes jsonschema read a value as Go does: null, empty text and an empty list count as unset."""

from collections.abc import Iterator
from typing import Any

from manifestctl.components.forms import seconds
from manifestctl.findings import Json
from manifestctl.rules.config_files.config import select
from manifestctl.rules.config_files.formats import FORMATS
from manifestctl.rules.json_schema import ValidationError, validator_with

Errors = Iterator[ValidationError]
ZEROS = {"object": {}, "string": ""}


def violations(schema: Json, value: Any) -> Errors:
    errors: Errors = _GoValidator(schema).iter_errors(value)
    return errors


def _properties(validator: Any, properties: Json, value: Any, _: Json) -> Errors:
    for key, item in value.items() if isinstance(value, dict) else ():
        if key not in properties or item is None:
            continue
        part = properties[key]
        if item != "" or part.get("type") != "string" or "minLength" in part:
            yield from validator.descend(item, part, path=key)


def _additional_properties(validator: Any, part: Json | bool, value: Any, schema: Json) -> Errors:
    for key in value if isinstance(value, dict) else ():
        if isinstance(part, dict):
            yield from _properties(validator, {key: part}, {key: value[key]}, schema)
        elif key not in schema["properties"]:
            yield ValidationError(key, path=[key])


def _required(_: Any, keys: list[str], value: Any, schema: Json) -> Errors:
    unset: tuple[object, ...] = (None,) if schema.get("x-may-be-empty") else (None, "", [])
    for key in keys if isinstance(value, dict) else ():
        if value.get(key) in unset:
            yield ValidationError(key)


def _items(validator: Any, part: Json, value: Any, _: Json) -> Errors:
    for index, item in enumerate(value) if isinstance(value, list) else ():
        yield from validator.descend(ZEROS.get(part.get("type", "string")) if item is None else item, part, path=index)


def _unique(_: Any, keys: list[str], value: Any, __: Json) -> Errors:
    """The message is the index of the earlier item."""
    for key in keys if isinstance(value, list) else ():
        seen: dict[tuple[str, ...], int] = {}
        for index, item in enumerate(value):
            found = [pair for path in key.split("+") for pair in select(item, path)]
            if found and (first := seen.setdefault(tuple(str(word) for _, word in found), index)) != index:
                yield ValidationError(str(first), path=[index, *found[0][0]])


def _format(_: Any, name: str, value: Any, __: Json) -> Errors:
    if isinstance(value, str) and (detail := FORMATS[name](value)) is not None:
        yield ValidationError(detail)


def _seconds(_: Any, bounds: list[Any], value: Any, __: Json) -> Errors:
    length = seconds(value) if isinstance(value, str) else None
    if length is not None and not bounds[0] <= length <= (bounds[1] or length):
        yield ValidationError("")


_GoValidator = validator_with(
    {
        "properties": _properties,
        "additionalProperties": _additional_properties,
        "required": _required,
        "items": _items,
        "uniqueItems": lambda validator, _, value, schema: _unique(validator, [""], value, schema),
        "x-unique": _unique,
        "format": _format,
        "x-seconds": _seconds,
    }
)
