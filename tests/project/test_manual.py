"""The man pages, the help texts and the docs stay true to the commands."""

import re
import subprocess
import sys

import click
import pytest

from man.generate import pages
from manifestctl.cli.main import program as group
from manifestctl.rules import catalog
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


def test_every_rule_is_in_the_docs():
    listed = re.findall(r"^\| `([a-z0-9-]+)` \| ([a-z, ]+) \|", (ROOT / "docs/rules.md").read_text(), re.MULTILINE)
    assert dict(listed) == {page.rule: page.severity for page in catalog.pages().values()}


def test_links_in_the_docs_lead_somewhere():
    links = [(path, link) for path in DOCS for link in re.findall(r"\]\(([^):#]+)[)#]", path.read_text())]
    assert [(path.name, link) for path, link in links if not (path.parent / link).exists()] == []
    assert {path.name for path in DOCS[1:]} <= {link.removeprefix("docs/") for path, link in links if path == DOCS[0]}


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
