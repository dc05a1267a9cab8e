import base64
import json
from itertools import pairwise

import pytest

from manifestctl.checking.file import CheckSettings, check_content, read_manifest
from manifestctl.kubelet.releases import NEWEST_RECORDED
from manifestctl.output.differences import difference_lines
from manifestctl.output.style import Style
from manifestctl.pod.difference import compare
from manifestctl.secrets.gate import Gate
from tests.support import CASES

POLICY = CheckSettings(NEWEST_RECORDED, "node1", 20)
HEAD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: main\n    image: a:1\n"


def manifest(rest):
    return (HEAD + "".join(f"    {line}\n" for line in rest.splitlines())).encode()


def shown(*contents):
    pods = [read_manifest(content, POLICY).pod for content in contents]
    return list(difference_lines(compare(*pods), Style()))


def findings(content):
    return [Gate().finding(finding) for finding in check_content("web.yaml", content, POLICY).findings]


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
    "command:\n- run\n- --token\nsesame",
    "command:\n- run\n# - --innocent=sesame\n# innocent: sesame\n# the password was sesame",
    "args: ['--proxy=socks5://me:sesame@host:1080']",
    "args: ['--backup=s3://sesame4AKIA:sesame/+@bucket/x']",
    "args: ['--db=pg://me:open@sesame@host/x']",
    "args: ['--db=pg://me:12/sesame@host/x']",
    "args: ['--db=me:sesame@tcp(host)/x']",
    "args: ['--hook=https://host/services/sesame', '--other=https://host/?k=sesame', '--git=https://sesame@host']",
    "args: ['--hook=https://host/a@sesame']",
    "command: [etcd, '--initial-cluster=a=https://me:open,sesame@host:2380', --initial-cluster-token=sesame]",
    "command: [etcd, '--discovery=https://discovery.example/sesame', --discovery-user=root:sesame]",
    "livenessProbe:\n  exec:\n    command: [redis-cli, -a, sesame, ping]",
    "lifecycle:\n  postStart:\n    exec:\n      command: [mysql, -psesame, --password, sesame]",
    "livenessProbe:\n  httpGet: {port: 1, path: '/healthz?k=sesame'}",
    "args: [--accessKey=sesame, --privateKey=sesame, --api-keys=sesame, --requirepass, sesame]",
    "args: [--innocent=sesame, -p, sesame, -psesame, sesame]",
    "args: [sesame]",
    'args: [\'--config={"a":"sesame"}\', --name=password=sesame]',
    "command:\n- sh\n- -c\n- |\n  run --password \\\n    sesame",
    "command:\n- sh\n- -c\n- |\n  exec etcd --name=a --password \\\n    sesame \\\n    --v=1",
    "command: [sh, -c, 'echo sesame | login']",
    "command: [kube-apiserver, --innocent, sesame, --v=1, sesame]",
    "command: [kube-apiserver, --v=1 --innocent=sesame]",
    'env: [{name: A, value: "\\x73esame"}]\ncommand:\n- etcd\n- --heartbeat-interval=$(A)',
]


@pytest.mark.parametrize("rest", LEAKS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_no_slip_shows_a_secret(rest, encoding):
    content = manifest(rest).decode().encode(encoding)
    told = str(findings(content))
    if not read_manifest(content, POLICY).rejections:
        told += str(shown(manifest(""), content))
    assert told != "[][]"
    told += Gate().versions(False, content)[0]
    assert "sesame" not in told


@pytest.mark.parametrize("line", ['config: \'{"a": "sesame"}\'', "name: sesame", "a: |\n      b: sesame"])
@pytest.mark.parametrize("mapping", ["annotations", "labels"])
def test_an_annotation_or_a_label_is_not_shown(mapping, line):
    content = HEAD.replace("spec:", f"  {mapping}:\n    {line}\nspec:").encode()
    told = str(findings(content) or shown(manifest(""), content))
    assert (mapping in told, "sesame" in told) == (True, False)


@pytest.mark.parametrize("flag", ["--requirepass=12", "--pin=1234", "--code=123456", "--token=10.0.0.1"])
def test_a_secret_that_looks_like_a_number_is_hidden(flag):
    assert shown(manifest(""), manifest(f"args: [{flag}]")) == [f"+ main: {flag.partition('=')[0]}=<hidden>"]


@pytest.mark.parametrize("path", sorted(CASES.glob("kubeadm/*/*.yaml")), ids=lambda path: path.stem)
def test_all_that_kubeadm_writes_is_shown(path):
    pod = read_manifest(path.read_bytes(), POLICY).pod
    assert list(map(Gate().difference, compare({}, pod))) == compare({}, pod)


@pytest.mark.parametrize(
    ("slip", "words"),
    [("--secure-port=x", 'not "x"'), ("--audit-log-pth=a", "did you mean --audit-log-path")],
)
def test_a_slip_in_a_control_plane_flag_keeps_its_words(slip, words):
    content = (CASES / "kubeadm/1.34/kube-apiserver.yaml").read_text().replace("--secure-port=6443", slip)
    assert [words in f"{finding.message} {finding.fix}" for finding in findings(content.encode())] == [True]


def test_other_findings_keep_their_words_and_lines():
    content = manifest("env:\n- name: A\n  value: sesame\nworkingDir: /\nworkingdir: /")
    assert findings(content) == list(check_content("web.yaml", content, POLICY).findings) != []


@pytest.mark.parametrize(
    "content",
    [b"sesame,admin,1\n\t:", manifest("env: [{name: A, valeu: sesame}]") + b"#" * (256 << 10)],
    ids=["stray", "huge"],
)
def test_a_stray_or_a_huge_file_shows_no_secret(content):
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
