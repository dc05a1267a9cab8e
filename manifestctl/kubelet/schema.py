"""Loads the bundled JSON Schemas of Pod, in the form that the decoder walks."""

import json
import os
from functools import cache

from manifestctl.findings import Json
from manifestctl.kubelet.releases import Release

SELF_DECODING = ("Quantity", "IntOrString", "Time", "FieldsV1")


class Shape:
    """One field's type. `kind` is struct, map, array, string, boolean, integer, or one of SELF_DECODING."""

    __slots__ = ("any_zone", "fields", "item", "kind", "maximum", "name")
    item: "Shape"

    def __init__(self, kind: str, name: str = "", maximum: int = 0) -> None:
        self.kind, self.name, self.maximum = kind, name, maximum
        self.fields: dict[str, Shape] = {}
        self.any_zone = False


STRING, BOOLEAN = Shape("string"), Shape("boolean")


def schema_path(release: Release) -> str:
    package = os.path.dirname(os.path.dirname(__file__))
    in_wheel = os.path.join(package, "schemas")
    folder = in_wheel if os.path.isdir(in_wheel) else os.path.join(os.path.dirname(package), "schemas", "pod")
    return os.path.join(folder, f"{release}.json")


@cache
def pod_shape(release: Release) -> Shape:
    with open(schema_path(release), "rb") as file:
        root = json.load(file)
    definitions = {**root["definitions"], "Pod": root}
    shapes = {
        name: Shape(name if name in SELF_DECODING else "struct", name, schema.get("maximum", 0))
        for name, schema in definitions.items()
    }

    def shape_of(schema: Json) -> Shape:
        if "$ref" in schema:
            return shapes[schema["$ref"].rpartition("/")[2]]
        kind = schema["type"][0] if "type" in schema else "string"
        if kind in ("string", "boolean"):
            return STRING if kind == "string" else BOOLEAN
        shape = Shape("map" if kind == "object" else kind, maximum=schema.get("maximum", 0))
        if kind != "integer":
            shape.item = shape_of(schema.get("items") or schema["additionalProperties"])
        return shape

    for name, schema in definitions.items():
        shapes[name].fields = {key: shape_of(field) for key, field in schema.get("properties", {}).items()}
    shapes["Time"].any_zone = release.has("any-time-zone")
    return shapes["Pod"]
