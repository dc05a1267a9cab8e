"""Parses strict JSON, as Go reads it into a struct."""

import json
import re
from typing import Any, NoReturn

from manifestctl.document import limits
from manifestctl.document.scalars import Number
from manifestctl.document.source import Refused, Source
from manifestctl.document.values import Parsed
from manifestctl.findings import rejection

# An unclosed string takes the rest of the text, so that no input is scanned twice.
TOKEN = r'"[^"\\]*(?:\\[\s\S][^"\\]*)*"?|[\[\]{}]|[^\s\[\]{},:"]+'


def read_json(source: Source) -> Parsed:
    text = source.text
    repeats_keys = False

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeats_keys
        result = dict(pairs)
        if len(result) < len(pairs):
            repeats_keys, result = True, {}
            for key, value in pairs:
                result[key] = _overlay(result.get(key), value)
        return result

    def constant(word: str) -> NoReturn:
        offset = next(token.start() for token in re.finditer(TOKEN, text) if token[0].startswith(word))
        raise json.JSONDecodeError(word, text, offset)

    _check_limits(source)
    try:
        value = json.loads(
            _without_lone_surrogates(text),
            object_pairs_hook=mapping,
            parse_int=lambda digits: int(digits) if len(digits) < 100 else Number(digits),
            parse_float=Number,
            parse_constant=constant,
        )
    except json.JSONDecodeError as error:
        _refuse(source, error)
    return Parsed(value, text, repeats_keys)


def _overlay(earlier: Any, later: Any) -> Any:
    """Merges a repeated key's value into the earlier one, as Go does."""
    if type(earlier) is dict and type(later) is dict:
        for key, value in later.items():
            earlier[key] = _overlay(earlier.get(key), value)
        return earlier
    if type(earlier) is list and type(later) is list:
        return [*map(_overlay, earlier, later), *later[len(earlier) :]]
    return earlier if later is None and type(earlier) is str else later


def _without_lone_surrogates(text: str) -> str:
    if "\\ud" not in text and "\\uD" not in text:
        return text
    escape = r"\\(?:ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f][0-9a-f]{2})|.)"
    return re.sub(escape, lambda match: r"\ufffd" if match[1] else match[0], text, flags=re.IGNORECASE)


def _check_limits(source: Source) -> None:
    text = source.text
    if len(text) <= limits.MAX_VALUES and text.count("{") + text.count("[") <= limits.MAX_DEPTH:
        return
    depth = closed = 0
    for count, token in enumerate(re.finditer(TOKEN, text), 1):
        if token[0] in "]}":
            depth, closed = depth - 1, closed + 1
        elif token[0] in "[{" and (depth := depth + 1) > limits.MAX_DEPTH:
            raise Refused(limits.too_deep(source.place(token.start())))
        elif count - closed > limits.MAX_VALUES:
            raise Refused(limits.too_many(source.place(token.start())))


def _refuse(source: Source, error: json.JSONDecodeError) -> NoReturn:
    from manifestctl.document.syntax import explain_bad_json

    message, fix, offset = explain_bad_json(source.text, error.msg, error.pos)
    raise Refused(rejection("json-syntax", message, fix=fix, place=source.place(offset))) from None
