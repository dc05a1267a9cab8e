"""A fix that spells out what to write mends the fault: the tests apply it, and validate again."""

import base64
import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from manifestctl.checking.file import check_content
from manifestctl.document.document import Document
from tests.rules.control_plane.manifests import POLICY, container, findings, kubeadm_pod
from tests.rules.control_plane.mistakes import FATAL_MISTAKES
from tests.support import CASES, pod

SUITES = ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"]
GOOD_FLAGS = [
    ("etcd", "cipher-suites", SUITES),
    ("etcd", "cipher-suites", SUITES * 4),
    ("etcd", "listen-metrics-urls", ["http://127.0.0.1:2381", "http://127.0.0.1:2382"]),
    ("etcd", "quota-backend-bytes", ["8589934592"]),
    ("api", "tls-cipher-suites", SUITES),
    ("api", "feature-gates", ["APIServerIdentity=true", "AllAlpha=false"]),
    ("api", "authorization-mode", ["Node", "RBAC"]),
    ("api", "profiling", ["false"]),
    ("api", "external-hostname", ["api.example"]),
]
QUOTINGS = [
    lambda items: ",".join(items),
    lambda items: ",".join(f'"{item}"' for item in items),
    lambda items: ",".join(f"'{item}'" for item in items),
    lambda items: "'{}'".format(",".join(items)),
    lambda items: '"{}"'.format(",".join(items)),
    lambda items: "'\"{}\"'".format(",".join(items)),
    lambda items: '","'.join(items),
]


def apply_fix(command, finding):
    """Does to the command what the fix says. Returns False for a fix that leaves the value to the user."""
    if finding.field[-2:-1] != ("command",):
        return False
    at, fix = finding.field[-1], finding.fix
    culprit = next(reversed(re.findall(r'"(.*?)"', finding.message)), "")
    if match := re.fullmatch(r'(?:write |quote the whole item instead: - )(".*")', fix):
        command[at] = yaml.safe_load(match[1])
    elif match := re.fullmatch(r"write (--\S+) as one item", fix):
        command[at - 1 : at + 1] = [match[1]]
    elif match := re.fullmatch(r"(?:write|did you mean) (--[\w-]+)\??", fix):
        command[at] = match[1] + "".join(command[at].partition("=")[1:])
    elif match := re.fullmatch(r"(?:write|did you mean) ([\w/]+)(?:\?|, without the space)?", fix):
        command[at] = command[at].replace(culprit, match[1])
    elif fix == "give each flag an item of its own":
        command[at : at + 1] = command[at].split()
    elif fix == "keep only one pair of quotes":
        command[at] = command[at][1:-1]
    elif fix.startswith("remove it") and finding.rule == "unknown-flag":
        del command[at]
    else:
        return False
    return True


def faults(manifest):
    return [finding for finding in findings(manifest) if finding.severity != "note"]


@pytest.mark.parametrize("mistake", FATAL_MISTAKES, ids=str)
def test_the_fix_for_a_real_mistake_leaves_none_of_its_kind(mistake):
    manifest = kubeadm_pod(mistake.program, *mistake.changes)
    (fault,) = faults(manifest)
    if apply_fix(container(manifest)["command"], fault):
        # A flag that is now spelt rightly can show a further need, such as a file that is not mounted.
        assert {finding.rule for finding in faults(manifest)} <= {"unmounted-path", "missing-flag"}
    else:
        assert not fault.fix.startswith(("did you mean", "quote the whole")), fault


@settings(max_examples=120)
@given(
    st.sampled_from(GOOD_FLAGS),
    st.sampled_from(["--", "--", "-", "", "- --", " --", "---"]),
    st.sampled_from(["=", "=", " ", " = ", ": "]),
    st.sampled_from(QUOTINGS),
)
def test_following_the_fixes_ends_in_the_flag_that_was_meant(flag, dashes, between, quoting):
    program, name, items = flag
    manifest = kubeadm_pod(program, f"!{name}", f"+{dashes}{name}{between}{quoting(items)}")
    command = container(manifest)["command"]
    for _ in range(2):
        if found := faults(manifest):
            assert apply_fix(command, found[0]), found[0]
    assert faults(manifest) == []
    # Kubernetes itself takes the quotes off the items of a list, and etcd takes one dash.
    meant = [",".join(items), *([QUOTINGS[1](items)] if name in ("tls-cipher-suites", "authorization-mode") else [])]
    assert command[-1].lstrip("-") in [f"{name}={value}" for value in meant]


@pytest.mark.parametrize(
    "change",
    ["+--secure-prot=6443", "+--etcd-cafil=/a", "--enable-admission-plugins=NodeRestriction,NodeRestrictions"],
)
def test_a_name_that_is_there_already_is_not_offered(change):
    assert [finding.fix for finding in faults(kubeadm_pod("api", change))] == ["remove it"]


def test_a_field_that_is_there_already_is_not_offered():
    (finding,) = check_content("", (pod() + "    comand: [a]\n").encode(), POLICY).findings
    assert "command" not in finding.message + finding.fix


def recorded_files():
    for name in ("forms", "fields"):
        for case in map(json.loads, (CASES / f"{name}.jsonl").read_bytes().splitlines()):
            yield case["text"].encode() if "text" in case else base64.b64decode(case["base64"])


def test_what_a_fix_says_to_write_in_a_recorded_manifest_mends_that_fault():
    applied, unmended = 0, []
    for content in recorded_files():
        for finding in check_content("", content, POLICY).findings:
            spelt = re.fullmatch(r'(?:write|did you mean) ("[^":]*"|[\w./-]+)(?:\?|, without quotes)?', finding.fix)
            if not spelt or not finding.field or not (node := (document := Document(content)).node(finding.field)):
                continue
            if finding.at_key:
                node = list(document.layout.descend(finding.field))[-1][0]
            is_text = not re.fullmatch(r'".*"|-?\d+|true|false', spelt[1])
            text = document.text[: node.start] + (f'"{spelt[1]}"' if is_text else spelt[1]) + document.text[node.end :]
            after = check_content("", document.source.encode(text), POLICY).findings
            applied += 1
            unmended += [(finding.fix, one) for one in after if (one.field, one.rule) == (finding.field, finding.rule)]
    assert applied > 30
    assert not unmended, "\n".join(map(str, unmended))
