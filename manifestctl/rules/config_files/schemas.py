"""Loads a schema of schemas/config as one release has it, and checks the formats of text that it names.

The README there explains the `x-` keywords.
"""

import binascii
import json
import os
import re
from base64 import b64decode
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from manifestctl.components.forms import seconds
from manifestctl.findings import Json
from manifestctl.kubelet.releases import NEWEST
from manifestctl.rules.config_files import cel
from manifestctl.rules.config_files.kinds import ConfigKind

CERTIFICATE = r"(?m)^-----BEGIN CERTIFICATE-----[ \t\r]*\n([A-Za-z0-9+/=\s]*)^-----END CERTIFICATE-----"


@cache
def schema_for(kind: ConfigKind, minor: int) -> Json:
    """Returns the schema with its references filled in, and without what the release lacks."""
    schema: Json = _narrowed(_load(f"{kind}.json"), f"{kind}.json", minor)
    return schema


def is_strict(kind: ConfigKind, minor: int) -> bool:
    """Whether the release's program exits at an unknown or a repeated key."""
    since = schema_for(kind, minor).get("x-strict-since")
    return since is not None and minor >= since


def _narrowed(part: Any, file: str, minor: int) -> Any:
    if isinstance(part, list):
        return [_narrowed(item, file, minor) for item in part if _since(item) <= minor]
    if not isinstance(part, dict):
        return part
    result = {}
    for key, value in part.items():
        if _since(value) > minor:
            continue
        if key not in ("$defs", "$ref", "$schema"):
            result[key] = _narrowed(value, file, minor)
    if "$ref" in part:
        other, _, name = part["$ref"].partition("#/$defs/")
        result = _narrowed(_load(other or file)["$defs"][name], other or file, minor) | result
    if later := {key: _since(value) for key, value in part.get("properties", {}).items() if _since(value) > minor}:
        result["x-keys-since"] = later
    if "enum" in part:
        since, until = part.get("x-values-since", {}), part.get("x-values-until", {})
        result["enum"] = [word for word in part["enum"] if since.get(word, 0) <= minor <= until.get(word, NEWEST.minor)]
    return result


def _since(part: Any) -> int:
    return int(part.get("x-since", 0)) if isinstance(part, dict) else 0


@cache
def _load(name: str) -> Json:
    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    in_wheel = os.path.join(package, "schemas", "config")
    folder = in_wheel if os.path.isdir(in_wheel) else os.path.join(os.path.dirname(package), "schemas", "config")
    with open(os.path.join(folder, name), "rb") as file:
        schema: Json = json.load(file)
    return schema


def decoded_base64(text: str) -> bytes | None:
    """Decodes base64, or returns None. Go skips line ends, and nothing else."""
    letters = text.replace("\n", "").replace("\r", "")
    try:
        return None if len(letters) % 4 else b64decode(letters, validate=True)
    except (binascii.Error, ValueError):
        return None


def _base64(text: str) -> str | None:
    return "" if decoded_base64(text) is None else None


def _duration(text: str) -> str | None:
    return "" if seconds(text) is None else None


def whole_certificates(pem: str) -> list[bool]:
    """Says of each certificate whether it is whole. It starts with its own length, which shows if lines were lost."""
    blocks = [der for body in re.findall(CERTIFICATE, pem) if (der := decoded_base64("".join(body.split())))]
    return [der[:2] == b"\x30\x82" and int.from_bytes(der[2:4], "big") + 4 == len(der) for der in blocks]


def _certificates(text: str) -> str | None:
    found = whole_certificates(text)
    if not all(found):
        return "a certificate in it is damaged"
    return None if found else ""


FORMATS: dict[str, Callable[[str], str | None]] = {
    "base64": _base64,
    "go-duration": _duration,
    "pem-certificates": _certificates,
    "cel-claims-value": partial(cel.expression_fault, "claims", False),
    **{f"cel-{variable}-condition": partial(cel.expression_fault, variable, True) for variable in cel.FIELDS},
}
