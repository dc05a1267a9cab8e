import base64
import json
from itertools import pairwise

import pytest

from manifestctl.checking.file import Policy, check_content, read_manifest
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.output.style import Style
from manifestctl.output.watch import difference_lines
from manifestctl.pod.difference import compare
from manifestctl.pod.redaction import LARGEST, Secrets, redacted
from tests.support import CASES

POLICY = Policy(NEWEST_RECORDED, "node1", 20)
HEAD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: main\n    image: a:1\n"


def manifest(rest):
    return (HEAD + "".join(f"    {line}\n" for line in rest.splitlines())).encode()


def shown(*contents):
    pods = [read_manifest(content, POLICY).pod for content in contents]
    secrets = list(map(Secrets, contents, pods))
    return list(difference_lines([redacted(difference, *secrets) for difference in compare(*pods)], Style()))


def findings(content):
    secrets = Secrets(content, read_manifest(content, POLICY).pod)
    return [secrets.finding(finding, "a fault") for finding in check_content("web.yaml", content, POLICY).findings]


MAIN = "spec.containers[main]"


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        ("", "# comment\nterminationMessagePolicy: File", []),
        ("", "workingDir: /x", [f"+ {MAIN}.workingDir: /x"]),
        (
            "command: [x, --a=1, --b]",
            "command: [x, --c, '3', --a=2]",
            ["- main: --b", "~ main: --a=1 -> 2", "+ main: --c=3"],
        ),
        ("command: [x, --a=1, --b=2]", "command: [x, --b=2, --a=1]", [f"~ {MAIN}.command: in another order"]),
        ("command: [x]\nargs: [--a=1]", "command: [z]\nargs: [--a=1]", [f"~ {MAIN}.command: x -> z"]),
        ("args: [--a=1, --a=2]", "args: [--a=2]", ['~ main: --a=["1", "2"] -> 2']),
        ("command: [sh, -c, 'exec etcd --a=1 --b=1']", "command: [sh, -c, 'exec etcd --a=1']", ["- main: --b=1"]),
        (
            "ports: [{containerPort: 2}]",
            "ports: [{containerPort: 1}, {containerPort: 2}]",
            [f"+ {MAIN}.ports[1].protocol: TCP"],
        ),
        ("env: [{name: A}, {name: B}]", "env: [{name: B}, {name: A}]", [f"~ {MAIN}.env: in another order"]),
        ("env: [{name: A, value: x}]", "env: [{name: A, value: z}]", [f"~ {MAIN}.env[A].value: <hidden> -> <hidden>"]),
        ("args: [--token=a]", "args: [--token=b]", ["~ main: --token=<hidden> -> <hidden>"]),
        ("", "args: [--tls-private-key-file=/k]", ["+ main: --tls-private-key-file=/k"]),
        ("", "args: [--kubelet-client-key=/pki/a.key]", ["+ main: --kubelet-client-key=/pki/a.key"]),
        ("", "args: [--enable-bootstrap-token-auth=true]", ["+ main: --enable-bootstrap-token-auth=true"]),
        ("", "args: ['--authorization-mode=Node,RBAC']", ["+ main: --authorization-mode=Node,RBAC"]),
        ("", "args: ['--db=pg://me:pw@host/x']", ["+ main: --db=pg://me:<hidden>@host/x"]),
    ],
)
def test_differences(before, after, lines):
    assert shown(manifest(before), manifest(after)) == lines


LEAKS = [
    "env:\n- name: A\n  value: sesame",
    "env:\n- name: A\n  value: sesame: x",
    "env:\n- name: A\n  value: 'sesame",
    "env:\n- name: A\n  value:sesame",
    "env:\n- name: A\n  value: *sesame",
    "env:\n- name: A\n  value: \u201csesame\u201d",
    "env:\n- name: A\n  value: {{ sesame }}",
    "env:\n- name: A\n  value: {sesame: 1}",
    "env:\n- name: A\n  value: |\n    open\n  \tsesame",
    "env:\n- name: A\n  value: x\n  value: sesame",
    "env:\n- name: A\nvaleu: sesame",
    "env:\n- A=sesame",
    "env:\n- A: sesame",
    "env:\n- name: A=sesame",
    "env: {A: sesame}",
    "environment:\n  A: sesame",
    "env: [{name: A, value: sesame}]\ncommand: [etcd, '--heartbeat-interval=$(A)']",
    "env: [{name: A, value: sesame}]\ncommand: [kube-apiserver, '$(A)']",
    "command: [kube-apiserver, --oidc-client-secret=sesame]",
    "command: [kube-apiserver, --password, sesame]",
    "command: [kube-apiserver, --password sesame]",
    "command: [kube-apiserver, --password open sesame]",
    "command: [kube-apiserver, \u2013password=sesame]",
    "command:\n- kube-apiserver\n- --api-key\n- sesame: x",
    "command:\n- kube-apiserver\n- --token: sesame",
    "command:\n- kube-apiserver\n- --token=open sesame:",
    "command:\n- kube-apiserver\n- --v=1\n  - --token=sesame",
    "command: [sh, -c, 'DB_PASS=sesame run']",
    "command: [sh, -c, 'run --password \"open sesame\"']",
    "command: [sh, -c, 'curl -H \"Authorization: Bearer sesame\" x']",
    "livenessProbe:\n  httpGet:\n    port: 1\n    httpHeaders:\n    - {name: X, value: sesame}",
    "password: sesame",
]


@pytest.mark.parametrize("rest", LEAKS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_no_slip_shows_a_secret(rest, encoding):
    content = manifest(rest).decode().encode(encoding)
    told = str(findings(content))
    if not read_manifest(content, POLICY).rejections:
        told += str(shown(manifest(""), content))
    assert told != "[][]"
    assert "sesame" not in told


def test_other_findings_keep_their_words_and_lines():
    content = manifest("env:\n- name: A\n  value: sesame\nworkingDir: /\nworkingdir: /")
    assert findings(content) == list(check_content("web.yaml", content, POLICY).findings) != []


@pytest.mark.parametrize(
    "content",
    [b"sesame,admin,1\n\t:", manifest("env: [{name: A, valeu: sesame}]") + b"#" * LARGEST],
    ids=["stray", "huge"],
)
def test_files_that_are_not_searched_are_not_quoted(content):
    assert findings(content)
    assert "sesame" not in str(findings(content))


def test_any_two_recorded_files_can_be_compared_and_redacted():
    cases = [
        json.loads(line) for name in ("forms", "fields") for line in (CASES / f"{name}.jsonl").read_bytes().splitlines()
    ]
    contents = [case["text"].encode() if "text" in case else base64.b64decode(case["base64"]) for case in cases[::5]]
    assert all(len(findings(each)) == len(check_content("", each, POLICY).findings) for each in contents)
    accepted = [(each, read) for each in contents if not (read := read_manifest(each, POLICY)).rejections]
    for (one, first), (other, second) in pairwise(accepted):
        assert bool(shown(one, other)) == (first.pod != second.pod)
