"""Every rule has a page, and its examples are true."""

import ast
import json
import re
import subprocess

import pytest
from click.testing import CliRunner

from manifestctl.cli.main import program
from manifestctl.rules.catalog import EXAMPLE, pages
from tests.support import ROOT, manifestctl

HEADER = "apiVersion: v1\nkind: Pod\n"
METADATA = "metadata: {name: web}\n"
GOOD = f"{HEADER}{METADATA}spec:\n  containers: [{{name: c, image: nginx}}]\n"


def examples(rule, quality):
    blocks = re.findall(EXAMPLE, pages()[rule].body, re.MULTILINE | re.DOTALL)
    return [(language, words.split(), text) for language, kind, words, text in blocks if kind == quality]


def found_in(blocks, directory):
    options = []
    for language, words, text in blocks:
        name = words.pop(0) if words and not words[0].startswith("-") else "web.yaml"
        options += words
        if language == "sh":
            (directory / "web.yaml").write_text(GOOD)
            subprocess.run(["sh", "-ec", text], cwd=directory, check=True)
        else:
            start = HEADER + METADATA if text.startswith("spec:") else HEADER if text.startswith("metadata:") else ""
            (directory / name).write_text(start + text)
    result = CliRunner().invoke(program, ["validate", "-o", "json", *options, "."], catch_exceptions=False)
    return {
        finding["rule"]: finding["severity"]
        for file in json.loads(result.stdout)["files"]
        for finding in file["findings"]
    }


RUNNABLE = [rule for rule in pages() if {language for language, _, _ in examples(rule, "bad")} & {"yaml", "sh"}]


@pytest.mark.parametrize("rule", RUNNABLE)
def test_the_bad_example_breaks_the_rule(rule, directory, monkeypatch):
    monkeypatch.chdir(directory)
    blocks = [block for block in examples(rule, "bad") if block[0] in ("yaml", "sh")]
    assert found_in(blocks, directory).get(rule, "nothing") in pages()[rule].severity


@pytest.mark.parametrize("rule", RUNNABLE)
def test_the_good_example_has_no_finding(rule, directory, monkeypatch):
    monkeypatch.chdir(directory)
    blocks = [block for block in examples(rule, "good") if block[0] in ("yaml", "sh")]
    assert blocks
    assert found_in(blocks, directory) == {}


def test_every_rule_in_the_source_has_a_page_with_both_examples():
    calls = (
        node
        for path in (ROOT / "manifestctl").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("Finding", "rejection") and node.args
    )
    used = {call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)}
    assert used - pages().keys() == set()
    assert [rule for rule in pages() if not (examples(rule, "bad") and examples(rule, "good"))] == []


def test_no_two_pages_share_a_rule():
    text = "".join(path.read_text() for path in (ROOT / "manifestctl/rules/pages").glob("*.md"))
    assert len(re.findall(r"^## ", text, re.MULTILINE)) == len(pages())


def test_explain_shows_a_page_lists_them_all_and_suggests():
    assert "Bad:\n    cp web.yaml web.yaml.bak\n" in manifestctl("explain", "duplicate-pod").stdout
    listed = manifestctl("explain").stdout
    assert [rule for rule in pages() if f"  {rule} " not in listed] == []
    result = manifestctl("explain", "duplicate-pods")
    assert (result.returncode, "did you mean duplicate-pod?" in result.stderr) == (2, True)
