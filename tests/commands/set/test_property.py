"""On any manifest, `set` changes the pod only as asked and leaves every other line byte for byte."""

import codecs
import copy
import json
import random
import re

import pytest
import yaml

from manifestctl.commands.set.command import rewrite
from manifestctl.commands.set.request import FlagValue, MountRequest, SetRequest
from manifestctl.document.editing import Uneditable
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import NEWEST_RECORDED
from tests.support import CASES, SHARED

VALUES = ["1", "a,b", "oidc:", "yes", "0o17", "a #b", "k: v", "it's", '"q"', "é", "two\nlines", "[x]", "*", "a?b", " "]
FORMS = {
    "as it is": lambda content: content,
    "CRLF": lambda content: re.sub(rb"\r?\n", b"\r\n", content),
    "CR": lambda content: re.sub(rb"\r?\n", b"\r", content),
    "no final newline": bytes.rstrip,
    "BOM": lambda content: codecs.BOM_UTF8 + content,
    "UTF-16": lambda content: content.decode().encode("utf-16"),
    "more documents": lambda content: content + b"\n---\nkind: [\n",
    "JSON": lambda content: json.dumps(plain(content), indent="\t").encode(),
    "flow": lambda content: b"---\n" + yaml.safe_dump(plain(content), default_flow_style=True).encode(),
    "wide": lambda content: yaml.safe_dump(plain(content), indent=5, default_style="'").encode(),
}


def read(content):
    return Manifest(content, NEWEST_RECORDED, "node1")


def plain(content):
    return json.loads(json.dumps(read(content).document.value))


def changes(pod, chance):
    """A request, how it changes a pod, the field that holds the lines it may rewrite, and the request to undo it."""
    index = chance.randrange(len(pod["spec"]["containers"]))
    container, value, own = pod["spec"]["containers"][index], chance.choice(VALUES), ("spec", "containers", index)
    ask = SetRequest(container=container["name"])._replace

    def changed(spec=(), **fields):
        result = copy.deepcopy(pod)
        result["spec"].update(spec)
        result["spec"]["containers"][index].update(fields)
        return result

    yield ask(image="example.test/i:1"), changed(image="example.test/i:1"), (*own, "image"), None
    env = container.get("env") or []
    variable = {"name": "ADDED", "value": value}
    yield ask(env=[("ADDED", value)]), changed(env=[*env, variable]), (*own, "env"), ask(unset_env=["ADDED"])
    if len(env) == len({entry["name"] for entry in env}) > 1:
        at = chance.randrange(len(env))
        name, before, after = env[at]["name"], env[:at], env[at + 1 :]
        yield (
            ask(env=[(name, value)]),
            changed(env=[*before, {**variable, "name": name}, *after]),
            (*own, "env", at),
            None,
        )
        yield ask(unset_env=[name]), changed(env=before + after), (*own, "env", at), None
    volumes = [*(pod["spec"].get("volumes") or []), {"name": "a-yaml", "hostPath": {"path": "/a.yaml", "type": "File"}}]
    mounts = [*(container.get("volumeMounts") or []), {"name": "a-yaml", "mountPath": "/in", "readOnly": True}]
    after = changed({"volumes": volumes}, volumeMounts=mounts)
    yield ask(mounts=[MountRequest("/a.yaml", "/in")]), after, (*own, "volumeMounts"), ask(unmounts=["/in"])
    key = "args" if container.get("args") else "command"
    words = container.get(key) or []
    names = [match and match[1] for match in (re.fullmatch(r"--?([\w-]+)=.*", word) for word in words)]
    if len(words) > 2 and all(names[1:]) and all(word.startswith("--") for word in words[1:]):
        after = changed(**{key: [*words, f"--added={value}"]})
        yield ask(flags=[FlagValue("added", value)]), after, None, ask(unset_flags=["added"])
        at = chance.randrange(1, len(words))
        if names.count(name := names[at]) == 1:
            after = changed(**{key: [*words[:at], f"--{name}={value}", *words[at + 1 :]]})
            yield ask(flags=[FlagValue(name, value)]), after, (*own, key, at), None
            yield ask(unset_flags=[name]), changed(**{key: words[:at] + words[at + 1 :]}), (*own, key, at), None


def lines_that_may_change(document, field):
    """Those of the value that is replaced or removed. A list that grows has none, unless it was empty."""
    node = field and document.node(field)
    if not node or (node.kind == "sequence" and node.children):
        return set()
    first, last = (document.source.place(offset).line for offset in (node.start, max(node.start, node.end - 1)))
    return set(range(first - 1, last))


def crowded_lines(document):
    """Lines that hold several entries in brackets, where a change to one cannot spare the others."""
    for _, node in document.layout.walk():
        for entry in node.children[:: 2 if node.kind == "mapping" else 1] if node.style else ():
            place = document.source.place(entry.start)
            if document.source.line(place.line)[: place.column - 1].strip():
                yield from (place.line - 1, document.source.place(node.end - 1).line - 1)


def assert_other_lines_stay(before, after, free):
    """Line ends count. In brackets the neighbour of a new or removed entry may gain or lose its comma."""
    assert before.source.mark == after.source.mark
    assert before.source.text.endswith(("\r", "\n")) == after.source.text.endswith(("\r", "\n"))
    texts = [side.source.text for side in (before, after)]
    if any(node.style in ("[", "{") and node.children for _, node in before.layout.walk()):
        texts = [re.sub(",(?=[\r\n])", "", text) for text in texts]
    end = re.search(r"\r\n?|\n|$", texts[0])[0] or "\n"
    old, new = (re.findall(r"[^\r\n]*(?:\r\n?|\n)", text + end) for text in texts)
    rest = iter(new)
    assert [line for number, line in enumerate(old) if number not in free and line not in rest] == []


def assert_only_insertions(before, after):
    """This holds for crowded lines too."""
    old, new = (re.findall(r"\w+|\W", side.source.text) for side in (before, after))
    rest = iter(new)
    assert all(token in rest for token in old)


def check(content, seed):
    """The number of changes made, and the reasons for those refused."""
    before, made, refusals = read(content).document, 0, []
    crowded = set(crowded_lines(before))
    for request, expected, field, undo in changes(before.value, random.Random(seed)):
        try:
            result = rewrite(content, request, NEWEST_RECORDED).content
        except Uneditable as refusal:
            refusals.append(str(refusal))
            continue
        after = read(result).document
        assert after.value == expected
        assert_other_lines_stay(before, after, crowded | lines_that_may_change(before, field))
        assert rewrite(result, request, NEWEST_RECORDED).content == result
        if undo and not was_empty(before, field):
            assert_only_insertions(before, after)
            assert rewrite(result, undo, NEWEST_RECORDED).content == content
        made += 1
    return made, refusals


def was_empty(document, field):
    nodes = [document.node(field) if field else None, document.node(("spec", "volumes"))]
    return any(node and not node.children for node in nodes)


def check_all(paths, forms):
    made, refusals = 0, []
    for path in paths:
        original = path.read_bytes()
        for form in forms(path) if read(original).verdict == "accepted" else ():
            if read(content := FORMS[form](original)).verdict == "accepted":
                count, reasons = check(content, f"{path.name} {form}")
                made, refusals = made + count, refusals + reasons
    print(f"{made} changes made, {len(refusals)} refused")
    assert made
    assert all("shared through the anchor" in reason for reason in refusals)


def public():
    return sorted(SHARED.glob("cases/public/*/*")) or pytest.skip("needs the public manifests")


@pytest.mark.parametrize("form", FORMS)
def test_kubeadm_manifests(form):
    check_all(sorted(CASES.glob("kubeadm/1.34/*")), lambda path: [form])


def test_public_manifests():
    check_all(public(), lambda path: ["as it is"])


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_public_manifests_in_every_form(form):
    check_all(public(), lambda path: [form])
