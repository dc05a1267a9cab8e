import pytest

from manifestctl import validate_content
from tests.support import findings, pod

VOLUME = "  volumes:\n  - name: data\n"


def with_args(*items):
    return pod().partition("    command:")[0] + "    args:\n" + "".join(f"    - {item}\n" for item in items)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (pod().replace("hostNetwork", "host_network"), 'did you mean "hostNetwork"?'),
        (pod().replace("command", "comand"), 'did you mean "command"?'),
        (pod() + "    volumes: []\n", "it belongs under spec"),
        (pod() + "  env: []\n", "it belongs under spec.containers[0]"),
        (pod() + "volumes: []\n", "it belongs under spec"),
        (pod() + "    privileged: true\n", "it belongs under spec.containers[0].securityContext"),
        (pod() + "  securityContext: {privileged: true}\n", "it belongs under spec.containers[0].securityContext"),
        (pod() + "    readinessProbe: {exec: {command: [a]}}\n    periodSeconds: 1\n", "[0].readinessProbe"),
        (pod() + VOLUME + "    hostPath: {path: /a}\n    type: File\n", "it belongs under spec.volumes[0].hostPath"),
        (pod().replace("spec:", "  status: {}\nspec:"), "it belongs at the top level"),
        (pod() + "  hostnameOverride: a\n", "in 1.33; it exists from 1.34"),
        (pod() + "  \xa0\xa0tty: true\n", "it is indented with no-break spaces"),
        (pod() + "  zzz: a\n", "is not a field of PodSpec"),
    ],
)
def test_an_unknown_key_gets_a_guess(text, hint):
    (found,) = validate_content(text, kubernetes_version="1.33").findings
    assert (found.rule, found.severity) == ("unknown-field", "error")
    assert found.message.endswith(hint)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x-shared: &a {b: c}\n" + pod(), [("unknown-field", "note", 1)]),
        (pod() + "  hostNetwork: true\n", [("duplicate-key", "warning", 15)]),
        (pod() + "  hostNetwork: false\n", [("duplicate-key", "error", 15)]),
        (pod() + "---\n# two\nnot: [yaml\n", [("extra-document", "error", 17)]),
        ("  " + pod().replace("\n", "\n  ").rstrip(" ") + "status: {}\n", [("extra-document", "error", 15)]),
        (pod() + VOLUME, [("volume-without-source", "warning", 16)]),
        (
            pod() + VOLUME + "    hostpath: {path: /a}\n",
            [("volume-without-source", "error", 16), ("unknown-field", "error", 17)],
        ),
        (with_args("--a\n      --b"), [("folded-item", "error", 13)]),
        (with_args("\u2014a=1"), [("typographic-character", "error", 12)]),
        (with_args("--a=\u201cb\u201d"), [("typographic-character", "warning", 12)]),
        (with_args("--a=b\xa0"), [("typographic-character", "warning", 12)]),
        (with_args("--a=${ADDRESS}"), [("unrendered-template", "warning", 12)]),
        (pod().replace("busybox:1", "busybox:${TAG}"), [("unrendered-template", "error", 10)]),
        (pod().replace("busybox:1", "busybox:1:2"), [("invalid-image", "error", 10)]),
        (pod().replace("lab.local", "https://lab.local"), [("invalid-image", "error", 10)]),
        (pod().replace(":1", "@sha256:abc"), [("invalid-image", "error", 10)]),
        (pod() + "  serviceAccountName: a\n", [("api-reference", "warning", 15)]),
    ],
)
def test_what_nobody_meant(text, expected):
    report = validate_content(text, kubernetes_version="1.33")
    assert report.verdict == "accepted"
    assert [(found.rule, found.severity, found.line) for found in report.findings] == expected


@pytest.mark.parametrize(
    "text",
    [
        pod() + "---\n# nothing more\n...\n",
        pod().replace("kind:", "Kind:"),
        pod(command="echo ${HOME} - it\u2019s \u201cfine\u201d \u2014 really"),
        pod(command="run\n      --verbose"),
        pod(command="docker ps --format '{{.ID}}'"),
        pod() + VOLUME + "    emptyDir:\n",
        pod() + VOLUME + "    hostPath: {path: /etc/cni/net.d}\n",
        pod().replace("lab.local/busybox:1", f"Host.example:5000/a_b/c--d:V1.0_x@sha256:{'0' * 64}"),
        pod().replace("lab.local", "'[::1]:5000").replace(":1\n", "'\n"),
        with_args("--log-format={{.Message}}", "--name=$(NAME)", "a - b", """'--json={"a":{"b":1}}'"""),
        pod().replace("metadata:", "metadata:\n  annotations: {note: '{{ .Data }}'}"),
        pod().replace("metadata:", "metadata:\n  <<: {name: base}"),
    ],
)
def test_no_false_alarm(text):
    assert findings(text) == []


def test_every_fault_shows_at_once_and_none_echoes():
    text = pod("Web").replace("image: lab.local/busybox:1", "image: 1\n    tty: 'no'\n    Stdin: true")
    assert findings(text) == [
        ("invalid-value", 4, 9),
        ("wrong-type", 10, 12),
        ("wrong-type", 11, 10),
        ("unknown-field", 12, 5),
    ]


def test_the_fix_for_a_colon_is_the_quoted_item():
    (found,) = validate_content(with_args("--prefix=oidc:  # why")).findings
    assert found.fix == '- "--prefix=oidc:"'


def test_a_comment_silences_its_line_the_next_line_or_the_file():
    text, comment = pod() + "  one: 1\n  two: 2\n", "# manifestctl: ignore fixed-uid, unknown-field"
    assert findings(text.replace("one: 1", f"one: 1 {comment}")) == [("unknown-field", 16, 3)]
    assert findings(text.replace("  two", f"  {comment}\n  two")) == [("unknown-field", 15, 3)]
    assert findings(f"{comment}\n{text}") == findings(text, ignore=["unknown-field"]) == []


def test_a_rejection_cannot_be_silenced():
    text = "# manifestctl: ignore wrong-type\n" + with_args("1")
    assert findings(text, ignore=["wrong-type"]) == [("wrong-type", 13, 7)]
