"""Checks a config against its schema. No message quotes a value that could be a secret.

jsonschema is made to read a value as Go does: null, empty text and an empty list count as unset.
"""

import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any, cast

from manifestctl.components.forms import seconds
from manifestctl.findings import FieldPath, Finding, Json, dotted, quoted
from manifestctl.kubelet.releases import NEWEST
from manifestctl.rules.config_files.config import ConfigValue, select
from manifestctl.rules.config_files.schemas import FORMATS, is_strict
from manifestctl.rules.json_schema import ValidationError, validator_with
from manifestctl.suggestions import nearest

TYPES = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
FOUND_TYPES = {dict: "a mapping", list: "a list", str: "text", bool: "true or false", int: "a number"}
BOUNDS = {"minimum": "must be at least {}", "maximum": "must be at most {}", "maxItems": "can have at most {} items"}
# A slip can turn a secret into a key or put it into another field. These are words, which a secret hardly is.
WORD = r"(?:[A-Za-z][a-z]{1,14}|[A-Z]{2,5}|v[0-9](?:(?:alpha|beta)[0-9])?|k8s|[-./_ ]){1,12}"
Errors = Iterator[ValidationError]
ZEROS = {"object": {}, "string": ""}


def shape_faults(config: ConfigValue, schema: Json) -> Iterator[Finding]:
    """Yields at most one finding for each field."""
    seen = set()
    for error in violations(schema, config.value):
        finding = _finding(config, error, schema)
        if (key := (finding.field, error.validator == "required" and error.message)) not in seen:
            seen.add(key)
            yield finding


def _finding(config: ConfigValue, error: ValidationError, root: Json) -> Finding:
    field: FieldPath = (*config.field, *error.absolute_path)
    part, keyword = cast(Json, error.schema), str(error.validator)
    if keyword == "additionalProperties":
        return _unknown_key(config, field, part, root)
    if keyword == "type":
        return _wrong_type(config, field, part["type"], error.instance)
    if keyword == "enum":
        return _unknown_value(config, field, part, error.instance)
    if keyword in ("x-unique", "uniqueItems"):
        return config.fatal(field, f"repeats that of item {error.message} in its list", "remove or change one of them")
    if keyword == "required" and ("errorMessage" not in part or "type" in part):
        return _missing_key(config, field, error.message, part)
    if keyword in BOUNDS and "errorMessage" not in part:
        return config.fatal(field, BOUNDS[keyword].format(error.validator_value), "keep within that limit")
    problem = part.get("errorMessage", "cannot be empty")
    if keyword == "format" and error.message:
        problem += f": {error.message}"
    return config.fatal(field, problem, part.get("x-fix", "correct it"))


def _missing_key(config: ConfigValue, field: FieldPath, key: str, part: Json) -> Finding:
    choices, fix = part.get("properties", {}).get(key, {}).get("enum", ()), f"add {key}"
    if len(choices) == 1 or (choices and key in ("apiVersion", "kind")):
        fix += f": {choices[0]}"
    elif choices:
        fix += f", one of {', '.join(choices)}"
    return config.fatal(field, f"has no {key}", fix)._replace(field=(*field, key))


def _wrong_type(config: ConfigValue, field: FieldPath, wanted: str, value: Any) -> Finding:
    found = FOUND_TYPES.get(type(value), "a fraction")
    fix = f"write {TYPES[wanted]}"
    if wanted == "array":
        fix = 'start each item with "- ", or put the items in [ ]'
    elif wanted == "string" and not isinstance(value, dict | list):
        fix = "quote it"
    elif wanted == "object" and isinstance(value, list):
        fix = 'remove the "- "'
    elif wanted != "object" and isinstance(value, str):
        fix += ", without quotes or a unit"
    return config.fatal(field, f"must be {TYPES[wanted]}, not {found}", fix, "config-type")


def _unknown_value(config: ConfigValue, field: FieldPath, part: Json, value: Any) -> Finding:
    shown = quoted(value) if _is_word(value) else "something"
    problem = f"is {shown}, which {config.reader.label} does not take"
    if since := part.get("x-values-since", {}).get(str(value)):
        problem += f": it arrives in 1.{since}"
    choices = part["enum"]
    if len(choices) == 1 or field[-1] in ("apiVersion", "kind"):
        return _if_modelled(config, config.fatal(field, problem, f"write {choices[0]}"))
    near = nearest(str(value), choices)
    fix = f"did you mean {near}?" if near else f"write one of {', '.join(choices)}"
    return _if_modelled(config, config.fatal(field, problem, fix))


def _unknown_key(config: ConfigValue, field: FieldPath, part: Json, root: Json) -> Finding:
    key, holder = str(field[-1]), dotted(field[:-1]) or "the file"
    near = nearest(key, part["properties"])
    siblings = reduce(getitem, field[len(config.field) : -1], config.value)
    fix = f"did you mean {near}?" if near and near not in siblings else "remove it"
    owner = next(_owners(root, key, ""), None)
    if owner is not None and (near or "").lower() != key.lower():
        fix = f"correct its indentation: it belongs {f'under {owner}' if owner else 'at the top'}"
    is_shown = owner is not None or _is_word(key)
    message = f"{holder} has {f'the key {quoted(key)}' if is_shown else 'a key'}, which {config.reader.label} "
    if since := part.get("x-keys-since", {}).get(key):
        message, fix = f"{message}does not know: it arrives in 1.{since}", "remove it until then"
    else:
        message += "does not know"
    finding = config.fatal(field, "", fix, "config-unknown-key")._replace(
        message=message, at_key=True, has_odd_key=not is_shown
    )
    if not is_strict(config.kind, config.reader.modelled_minor):
        return finding.starts_but(_ignored(root, config))._replace(severity="warning")
    return _if_modelled(config, finding)


def _ignored(schema: Json, config: ConfigValue) -> str:
    effect = f"{config.reader.program} ignores it"
    return f"{effect}; from 1.{schema['x-strict-since']} it exits" if "x-strict-since" in schema else effect


def _if_modelled(config: ConfigValue, finding: Finding) -> Finding:
    return finding.doubted("it is new in this release") if config.reader.minor > NEWEST.minor else finding


def _owners(part: Json, key: str, name: str) -> Iterator[str]:
    """Yields the names of the mappings that do have the key."""
    if key in part.get("properties", ()):
        yield name
    for inner_name, inner in part.get("properties", {}).items():
        yield from _owners(inner.get("items", inner), key, inner_name)


def _is_word(value: object) -> bool:
    return isinstance(value, str) and len(value) <= 60 and not re.sub(WORD, "", value) and _has_long_words(value)


def _has_long_words(text: str) -> bool:
    """Random letters change case far more often than names do."""
    return len(re.findall("[A-Z][a-z]", text)) <= 1 + len(text) // 6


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
