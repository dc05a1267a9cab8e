"""The bundled schemas, and the decoder's fast pass held against jsonschema on them."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from manifestctl.document.scalars import Number
from manifestctl.kubelet.decode import Decoded
from manifestctl.kubelet.releases import RELEASES
from manifestctl.kubelet.schema import pod_shape, schema_path
from tests.support import CASES, ROOT, SHARED

STRAYS = [
    None,
    True,
    0,
    -1,
    2**31,
    -(2**31) - 1,
    2**63,
    Number("0.5"),
    "",
    "text",
    "250m",
    "1GB",
    [],
    ["a"],
    {},
    {"a": 1},
]
FITTING = {"string": "text", "boolean": False, "integer": 7, "Quantity": "1Gi", "IntOrString": 80, "FieldsV1": {}}
FITTING["Time"] = "2025-01-31T12:00:00Z"
each_release = pytest.mark.parametrize("release", RELEASES, ids=str)


def load(release):
    return json.loads(Path(schema_path(release)).read_text())


def random_value(shape, chance):
    if chance.random() < 0.1:
        return chance.choice(STRAYS)
    if shape.kind == "struct":
        return random_struct(shape, chance)
    if shape.kind in ("array", "map"):
        items = [random_value(shape.item, chance) for _ in range(chance.randint(1, 2))]
        return items if shape.kind == "array" else {f"key{index}": item for index, item in enumerate(items)}
    return FITTING[shape.kind]


def random_struct(shape, chance):
    names = [name for name in shape.fields if shape.name != "Pod" or name not in ("apiVersion", "kind")]
    value = {name: random_value(shape.fields[name], chance) for name in chance.sample(names, min(len(names), 4))}
    return value | ({"stray": 1} if chance.random() < 0.1 else {})


@each_release
def test_the_fast_pass_finds_what_jsonschema_finds(release):
    """A required field is no matter of decoding: Pod validation asks for it, and is held against a kubelet."""
    validator, chance, faulty = Draft7Validator(load(release)), random.Random(release.minor), 0
    for _ in range(200):
        document = random_struct(pod_shape(release), chance)
        decoded = Decoded(document, pod_shape(release))
        ours = {("unknown", misfit.field[:-1]) for misfit in decoded.unknown}
        ours |= {("type", misfit.field) for misfit in decoded.mistyped}
        theirs = {
            ("unknown" if error.validator == "additionalProperties" else "type", tuple(error.absolute_path))
            for error in validator.iter_errors(document)
            if error.validator != "required"
        }
        assert ours == theirs, document
        faulty += bool(ours)
    assert faulty > 100


@each_release
def test_each_is_a_standard_schema_that_takes_kubeadms_manifests(release):
    Draft7Validator.check_schema(load(release))
    assert "(?" not in json.dumps(load(release)), "validators written in Go have no look-arounds"
    validator = Draft7Validator(load(release))
    for path in CASES.glob("kubeadm/*/*"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"apiVersion": "v1", "kind": "Pod", "metadata": {}, "spec": {}})


@each_release
@pytest.mark.skipif(not SHARED.exists(), reason="Kubernetes' OpenAPI files are not here")
def test_each_is_what_the_generator_makes(release, tmp_path):
    source = SHARED / f"openapi/v{release}.json"
    subprocess.run([sys.executable, ROOT / "schemas/generate.py", str(release), source, "--into", tmp_path], check=True)
    assert (tmp_path / f"{release}.json").read_text() == Path(schema_path(release)).read_text()
