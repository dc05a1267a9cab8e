"""The man pages, the help texts and the docs stay true to the commands."""

import ast
import re
import subprocess
import sys

import click
import pytest

from man.generate import pages
from manifestctl.cli.main import program as group
from manifestctl.commands.doctor.symptoms import FOREVER, SYMPTOMS
from manifestctl.findings import SEVERITIES
from manifestctl.rules import catalog
from tests.rules.control_plane.manifests import findings, kubeadm_pod
from tests.rules.control_plane.mistakes import FATAL_MISTAKES, SERVED_CHANGES
from tests.support import ROOT, manifestctl, program

COMMANDS = group.list_commands(click.Context(group))
DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_man_pages_are_current():
    assert {path.name: path.read_text() for path in (ROOT / "man").glob("*.1")} == pages(), "run man/generate.py"


def test_the_man_pages_pass_lint():
    lint = subprocess.run(
        [program("mandoc"), "-T", "lint", *(ROOT / "man").glob("*.1")], capture_output=True, text=True
    )
    assert (lint.returncode, lint.stdout, lint.stderr) == (0, "", "")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples(name):
    assert f"manifestctl {name}" in manifestctl(name, "--help").stdout.partition("Examples:")[2]


def test_a_misspelt_command_gets_a_suggestion():
    result = manifestctl("valdiate")
    assert (result.returncode, "Did you mean 'validate'?" in result.stderr) == (2, True)


def test_every_rule_is_in_the_docs_with_the_severities_of_its_page():
    rows = re.findall(r"^\| [^|]*\| ([a-z, ]+) \| (`.*`) \|$", (ROOT / "docs/rules.md").read_text(), re.MULTILINE)
    listed = [(rule.strip("`"), set(severity.split(", "))) for severity, rules in rows for rule in rules.split(", ")]
    assert sorted(listed) == sorted((page.rule, set(page.severity.split(", "))) for page in catalog.pages().values())


def severities_in_the_source():
    """Yields a rule and a severity for each call that spells out both, or whose name implies the severity."""
    implied = {"rejection": ["error"], "reject": ["error"], "fatal": ["error"], "refused": ["error", "warning"]}
    for path in (ROOT / "manifestctl").rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
            name = ast.unparse(call.func).rpartition(".")[2]
            arguments = call.args[1:] if name == "diagnose" else call.args
            rule = getattr(arguments[0], "value", None) if arguments else None
            if rule not in catalog.pages():
                continue
            if name in ("Finding", "diagnose"):
                words = (getattr(node, "value", None) for node in ast.walk(arguments[1]))
                yield from ((rule, word) for word in words if word in SEVERITIES)
            yield from ((rule, severity) for severity in implied.get(name, ()))


def severities_of_mistakes():
    for tag in (":v1.34.3", ":v1.34.3-vendor.1", ":v1.36.0", ":v1.99.0", ":v1.20.0", ""):
        for mistake in FATAL_MISTAKES + SERVED_CHANGES:
            for finding in findings(kubeadm_pod(mistake.program, *mistake.changes, tag=tag)):
                yield finding.rule, finding.severity


def severities_in_logs():
    for symptom in SYMPTOMS:
        yield symptom.rule, "error" if symptom.is_final else "warning"
        if symptom.error_after < FOREVER:
            yield symptom.rule, "error"
        if symptom.cleared_by and not symptom.routine:
            yield symptom.rule, "note"


@pytest.mark.parametrize("given", [severities_in_the_source, severities_of_mistakes, severities_in_logs])
def test_a_page_names_every_severity_that_its_rule_gives(given):
    pairs = set(given())
    assert len(pairs) > 20
    assert sorted(pair for pair in pairs if pair[1] not in catalog.pages()[pair[0]].severity) == []


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)}


def test_links_in_the_docs_lead_somewhere():
    links = [(path, *link) for path in DOCS for link in re.findall(r"\]\(([^):#]+)#?([^)]*)\)", path.read_text())]
    assert [(path.name, link) for path, link, _ in links if not (path.parent / link).exists()] == []
    assert [(link, anchor) for path, link, anchor in links if anchor not in anchors_of(path.parent / link)] == []
    from_readme = {link.removeprefix("docs/") for path, link, _ in links if path == DOCS[0]}
    assert {path.name for path in DOCS[1:]} <= from_readme


def test_pages_that_the_code_names_exist():
    sources = [*(ROOT / "manifestctl").rglob("*.py"), *(ROOT / "schemas").rglob("*.py"), *ROOT.glob("contrib/*/*.*")]
    named = {page for path in sources for page in re.findall(r"\bdocs/[\w-]+\.md", path.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_options_in_the_docs_exist():
    context = click.Context(group)
    for path in DOCS:
        for name, rest in re.findall(rf"manifestctl ({'|'.join(COMMANDS)}) ([^`|\n#]*)", path.read_text()):
            known = {
                word
                for option in group.get_command(context, name).params
                for word in option.opts + option.secondary_opts
            }
            assert set(re.findall(r"(?<!\S)--[a-z-]+", re.sub(r"'[^']*'|\"[^\"]*\"", "", rest))) <= known | {
                "--help"
            }, (path.name, name)


def test_without_posix_the_help_works_and_a_command_that_writes_says_so():
    script = (
        "import sys; sys.modules.update(fcntl=None, pwd=None, grp=None); import manifestctl.__main__ as m; m.main()"
    )
    listed, refused = (
        subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
        for words in (["--help"], ["edit", "etcd", "-y"])
    )
    assert (listed.returncode, "Check manifests" in listed.stdout) == (0, True)
    assert (refused.returncode, refused.stderr.splitlines()[0]) == (3, "manifestctl: edit needs Linux")
