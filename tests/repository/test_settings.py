"""Site schemas and the config file."""

import json
import socket

import pytest

from manifestctl import ManifestctlError, validate_content
from tests.support import findings, manifestctl, pod, validated

OUR_IMAGES = {"pattern": "^images\\.example/", "description": "use our own images"}


def image_schema(image):
    return {"properties": {"spec": {"properties": {"containers": {"items": {"properties": {"image": image}}}}}}}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write


def test_a_site_schema_has_positions_and_leaves_the_verdict(write):
    closed = "properties:\n  metadata:\n    additionalProperties: false\n    properties: {name: true}\n"
    report = validate_content(pod(), schemas=[write("a.json", image_schema(OUR_IMAGES)), write("b.yaml", closed)])
    assert (report.verdict, report.ok) == ("accepted", False)
    assert [(found.line, found.column, found.fix) for found in report.findings] == [
        (5, 3, None),
        (10, 12, "use our own images"),
    ]


@pytest.mark.parametrize("identity", [{}, {"$id": "https://schemas.example/site/pod.json"}])
def test_a_reference_may_lead_to_a_file_beside_it(write, identity):
    write("parts/image.json", OUR_IMAGES)
    schema = write("pod.json", identity | image_schema({"$ref": "parts/image.json"}))
    assert findings(pod(), schemas=[schema]) == [("site-schema", 10, 12)]


def test_nothing_is_downloaded(write):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = write("pod.json", {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/a.json"})
        result = manifestctl("validate", "--schema", schema, "-", input=pod())
        assert (result.returncode, "nothing is downloaded" in result.stderr) == (2, True)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        ("{,}", "pod.json:1:2"),
        ("[]", "is not a JSON Schema"),
        ({"type": "text"}, "is not a JSON Schema: type"),
        ({"pattern": "("}, "is not a JSON Schema: pattern"),
        ({"$ref": "#/absent"}, "does not define"),
        ({"$ref": "absent.json"}, "cannot read"),
        ({"$ref": "#"}, "without end"),
    ],
)
def test_a_bad_schema_is_named(write, schema, complaint):
    with pytest.raises(ManifestctlError, match=complaint):
        validate_content(pod(), schemas=[write("pod.json", schema)])


def test_the_config_file_of_a_repository_is_found_and_options_add_to_it(write, tmp_path):
    write(".git/HEAD", "")
    write("site.json", image_schema(OUR_IMAGES))
    write(
        ".manifestctl.yaml", "kubernetesVersion: 1.30\nignore: [unknown-field]\nschemas: [site.json]\nexclude: '*.md'\n"
    )
    write("node/a.yaml", pod() + "  stray: 1\n")
    write("node/README.md", "Notes")
    code, files = validated(".", cwd=tmp_path / "node")
    assert (code, list(files), files["a.yaml"]["releases"]) == (1, ["a.yaml"], {"1.30": "accepted"})
    assert [finding["rule"] for finding in files["a.yaml"]["findings"]] == ["site-schema"]
    code, files = validated("-k", "1.33", "--ignore", "site-schema", ".", cwd=tmp_path / "node")
    assert (code, files["a.yaml"]["releases"]) == (0, {"1.33": "accepted"})


def test_a_config_file_above_a_repository_or_outside_any_is_not_used(write, tmp_path):
    write(".manifestctl.yaml", "ignore: [unknown-field]\n")
    write("node/a.yaml", pod() + "  stray: 1\n")
    assert validated("a.yaml", cwd=tmp_path / "node")[0] == 1


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("ignores: []", ":1: unknown key"),
        ("strict: maybe", "true or false"),
        ("- a", "mapping"),
        ("version: 2", "upgrade manifestctl"),
        ("version: 1.34", "the release of Kubernetes is kubernetesVersion"),
    ],
)
def test_a_bad_config_file_is_named(write, text, complaint):
    result = manifestctl("validate", "--config", write("config.yaml", text), "-", input=pod())
    assert (result.returncode, complaint in result.stderr) == (2, True)


def test_the_format_version_may_be_quoted(write):
    assert manifestctl("validate", "--config", write("config.yaml", 'version: "1"'), "-", input=pod()).returncode == 0
