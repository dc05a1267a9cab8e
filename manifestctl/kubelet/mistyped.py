"""Says why a value has the wrong type, and how to write what was meant."""

import json
import re
from typing import Any

from manifestctl.document.document import Document
from manifestctl.findings import Finding, dotted, quoted, rejection
from manifestctl.kubelet.decode import Misfit

WANTED = {
    "struct": "a mapping",
    "map": "a mapping",
    "array": "a list",
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "IntOrString": "a whole number or a name",
    "Quantity": "an amount such as 250m or 1Gi",
    "Time": "a time such as 2025-01-31T12:00:00Z",
}
GIVEN = {dict: "a mapping", list: "a list", str: "text", bool: "a boolean", int: "a number"}


def explain_mistyped(misfit: Misfit, document: Document) -> Finding:
    field, value, shape = misfit
    node = document.node(field)
    written = document.text[node.target.start : min(node.target.end, node.target.start + 1000)] if node else ""
    name = next(step for step in reversed(field) if isinstance(step, str))
    if shape.kind == "string" and type(value) is dict and name in ("command", "args") and not written.startswith("{"):
        cause = "the colon at the end" if written.endswith(":") else "the colon and space"
        fix = f"- {_as_text(written)}" if "\n" not in written and "\r" not in written else "quote the whole item"
        return rejection("arg-is-mapping", f"{cause} makes this item a mapping", field, fix)
    subject = f"an item of {name}" if isinstance(field[-1], int) else dotted(field[-1:])
    if type(value) is int and shape.maximum:
        return rejection("wrong-type", f"{subject} is out of range: it holds at most {shape.maximum}", field)
    if type(value) is str and shape.kind in ("Quantity", "Time"):
        message = f"{subject} must be {WANTED[shape.kind]}, not {quoted(value)}"
        return rejection("wrong-type", message, field, _quantity_fix(value) if shape.kind == "Quantity" else "")
    given = GIVEN.get(type(value), "a number" if shape.kind == "string" else "a number with a fraction or an exponent")
    message = f"{subject} must be {WANTED[shape.kind]}, but is {given}"
    return rejection("wrong-type", message, field, _fix(value, written, shape.kind))


def _as_text(written: str) -> str:
    return json.dumps(written, ensure_ascii=False)


def _fix(value: Any, written: str, kind: str) -> str:
    is_scalar = type(value) not in (dict, list)
    if kind == "string":
        return f"write {_as_text(written)}" if is_scalar else "quote the value, or check its indentation"
    if kind == "array":
        return 'start each item with "- " on a line of its own'
    if kind in ("struct", "map"):
        return 'remove the "- " before its keys' if type(value) is list else 'write "key: value" pairs under it'
    if kind == "boolean":
        return "write true or false, without quotes"
    if type(value) is str and re.fullmatch(r"-?[0-9]+", value):
        return f"write {value}, without quotes"
    return "write digits only"


def _quantity_fix(value: str) -> str:
    if size := re.fullmatch(r"([0-9.]+) ?([KMGT])i?B?", value, re.IGNORECASE):
        return f"write {size[1]}{size[2].upper()}i"
    return "write a number and at most one of the suffixes m, k, M, G, T, Ki, Mi, Gi and Ti"
