"""Loads a schema of schemas/config as one release has it. The README there explains the `x-` keywords."""

import json
import os
from functools import cache
from typing import Any

from manifestctl.findings import Json
from manifestctl.kubelet.releases import NEWEST
from manifestctl.rules.config_files.kinds import ConfigKind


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
