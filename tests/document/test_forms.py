"""Files as people save them, and the cause that is named where the kubelet refuses one."""

import json
import random

import pytest
import yaml

from manifestctl import validate_content
from tests.support import CASES, findings, pod

FAULTY = pod().replace("hostNetwork", "hostnetwork") + "    - --prefix=é:\n    - --a\n      - --b\n"
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "trailing blanks": lambda text: text.replace("\n", "  \n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_findings_at_the_same_places(save):
    assert findings(FAULTY) == [("unknown-field", 7, 3), ("arg-is-mapping", 15, 7), ("folded-item", 17, 7)]
    assert validate_content(save(FAULTY)) == validate_content(FAULTY)
    assert validate_content(save(pod())) == validate_content(pod())


@pytest.mark.parametrize(
    ("content", "rule", "line", "cause"),
    [
        (pod().replace("  hostNetwork", "\thostNetwork"), "tab-indent", 7, "tab"),
        (pod().replace("    - sh", "    -\tsh"), "tab-indent", 12, "tab"),
        (pod().replace("spec:\n", "\t\nspec:\n"), "tab-indent", 6, "tab"),
        (pod().replace("    image", "\xa0\xa0\xa0\xa0image"), "odd-space", 10, "no-break"),
        (pod().replace("image: ", "image:\xa0"), "odd-space", 10, "no-break"),
        (pod().replace("  ", "\xa0\xa0"), "odd-space", 4, "no-break"),
        (f"{pod()}# café\n".encode("latin-1"), "encoding", 15, "Latin-1"),
        (pod().encode("utf-16-le"), "encoding", 1, "UTF-16 without"),
        (pod() + "\0" * 50, "encoding", 15, "NUL bytes"),
        (f"\x1b[32m{pod()}", "encoding", 1, "escape codes"),
        (b"\x7fELF\x02\x01\0\0\0\x03", "encoding", 1, "binary"),
        (f"```yaml\n{pod()}```\n", "pasted-text", 1, "code fence"),
        (f"{pod()}EOF\n", "pasted-text", 15, "here-document"),
        (pod().replace("    - sh\n", "<<<<<<< HEAD\n    - sh\n=======\n>>>>>>> b\n"), "pasted-text", 12, "merge"),
        (pod().replace("lab.local/busybox:1", "{{ image }}"), "unrendered-template", 10, "template"),
        (pod().replace("    - -c", "    --v=2"), "yaml-syntax", 13, "not a list item"),
        (pod().replace("name: web", "name:web"), "yaml-syntax", 4, "space after its colon"),
        (pod().replace("- sh", '- "sh'), "yaml-syntax", 12, "never closed"),
        (pod().replace("- sh", r'- "\/bin\/sh"'), "yaml-syntax", 12, "no escape"),
        (pod() + "    args: [http://a/?b]\n", "yaml-syntax", 15, "ends an unquoted value at ?"),
        (f"%YAML 1.2\n---\n{pod()}", "yaml-syntax", 1, "YAML 1.1"),
        (f"---\n---\n{pod()}", "empty-file", 1, "first YAML document is empty"),
        ('{"a": [1,\n 2,\n]}', "json-syntax", 2, "no comma"),
        ('{"a": 1 // why\n}', "json-syntax", 1, "no comments"),
        ('{"a":\n NaN}', "json-syntax", 2, "NaN"),
    ],
)
def test_a_refused_form_is_named(content, rule, line, cause):
    report = validate_content(content)
    assert report.verdict == "rejected"
    assert [found.line for found in report.findings if found.rule == rule and cause in found.message][:1] == [line]


def test_json_has_places_too():
    text = json.dumps(yaml.safe_load(pod().replace("hostNetwork: true", "hostNetwork: 'true'")), indent=2)
    assert findings(text) == [("wrong-type", 9, 20)]


def test_damaged_manifests_never_raise():
    chance = random.Random(3)
    models = [path.read_bytes() for path in sorted(CASES.glob("kubeadm/1.34/*"))]
    models.append(json.dumps(yaml.safe_load(models[0]), indent=1).encode())
    debris = [bytes([byte]) for byte in b" \t\n\r:-#\"'[]{},?&*!|>%@\\\0\xff1"] + [
        b"&a ",
        b"*a",
        b"<<: ",
        b"null",
        b"- ",
    ]
    verdicts = set()
    for _ in range(1500):
        content = chance.choice(models)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(content))
            content = content[:at] + chance.choice(debris) + content[at + chance.choice([0, 1, 2, 30]) :]
        report = validate_content(content)
        assert report.ok <= (report.verdict == "accepted")
        verdicts.add(report.verdict)
    assert verdicts == {"accepted", "rejected"}
