#!/usr/bin/env python3
"""Make the JSON Schema of Pod for one release from Kubernetes' OpenAPI file (swagger.json).

Only facts are kept: names, types and which fields are required. The result describes what the kubelet can
decode without dropping anything, so null is allowed everywhere and an unknown key nowhere.
"""

import argparse
import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]

POD = "io.k8s.api.core.v1.Pod"
# No look-arounds: validators written in Go cannot compile them.
QUANTITY = r"^ *[+-]?[0-9]*(\.[0-9]*)?([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)? *$"
TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{1,2}:[0-9]{2}:[0-9]{2}([.,][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$"


def integer(bits: int) -> Json:
    return {"minimum": -(2 ** (bits - 1)), "maximum": 2 ** (bits - 1) - 1}


# OpenAPI calls these strings or objects, but they decode themselves.
SELF_DECODING: dict[str, Json] = {
    "Quantity": {"type": ["string", "number", "null"], "minLength": 1, "pattern": QUANTITY},
    "IntOrString": {"type": ["string", "integer", "null"], **integer(32)},
    "Time": {"type": ["string", "null"], "pattern": TIME},
    "FieldsV1": {},
}


def pod_schema(definitions: Json, release: str) -> Json:
    reached: Json = {}

    def convert(source: Json) -> Json:
        if "$ref" in source:
            full_name = source["$ref"].rpartition("/")[2]
            name = full_name.rpartition(".")[2]
            if name not in reached:
                reached[name] = SELF_DECODING[name] if name in SELF_DECODING else convert(definitions[full_name])
            return {"$ref": f"#/definitions/{name}"}
        schema: Json = {"type": [source["type"], "null"]}
        if source["type"] == "integer":
            schema |= integer(int(source["format"].removeprefix("int")))
        schema |= {key: convert(source[key]) for key in ("items", "additionalProperties") if key in source}
        if "properties" in source:
            schema |= {"required": source["required"]} if "required" in source else {}
            schema["additionalProperties"] = False
            schema["properties"] = {name: convert(field) for name, field in source["properties"].items()}
        return schema

    pod = convert(definitions[POD])
    pod["properties"] |= {"apiVersion": {"enum": ["v1"]}, "kind": {"enum": ["Pod"]}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"Pod (Kubernetes {release})",
        **pod,
        "type": "object",
        "required": ["apiVersion", "kind", "metadata", "spec"],
        "definitions": dict(sorted(reached.items())),
    }


def render(value: Any, indent: str = "") -> str:
    """One field a line, so that the difference between two releases is easy to read."""
    is_table = value and isinstance(value, dict) and all(isinstance(item, dict) for item in value.values())
    if not is_table and not (isinstance(value, dict) and "properties" in value):
        return json.dumps(value)
    lines = [f"{indent} {json.dumps(key)}: {render(item, indent + ' ')}" for key, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="such as 1.34")
    parser.add_argument("openapi", type=Path, help="that release's api/openapi-spec/swagger.json")
    parser.add_argument("--into", type=Path, default=Path(__file__).with_name("pod"), help="the folder to write to")
    arguments = parser.parse_args()
    schema = pod_schema(json.loads(arguments.openapi.read_bytes())["definitions"], arguments.release)
    (arguments.into / f"{arguments.release}.json").write_text(render(schema) + "\n")


if __name__ == "__main__":
    main()
