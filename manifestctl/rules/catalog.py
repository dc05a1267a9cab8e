"""Reads the pages of `manifestctl explain` from rules/pages/*.md.

A page starts with `## rule-id (severity)` and a one-line summary. Its examples are fenced blocks, tagged
`LANGUAGE bad|good [FILE NAME] [OPTION...]`, which the tests run.
"""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from manifestctl.errors import UsageError
from manifestctl.suggestions import nearest

EXAMPLE = r"^```(\w+) (bad|good)([^\n]*)\n(.*?)^```$"


class Page(NamedTuple):
    rule: str
    severity: str
    family: str
    summary: str
    body: str

    @property
    def plain_body(self) -> str:
        """Returns the body for a terminal, with each example indented under a label."""
        return re.sub(EXAMPLE, _labelled, self.body, flags=re.MULTILINE | re.DOTALL)


def _labelled(example: re.Match[str]) -> str:
    label = example[2].capitalize() + (f" ({example[3].strip()})" if example[3] else "")
    return f"{label}:\n" + "\n".join(f"    {line}".rstrip() for line in example[4].splitlines())


@cache
def pages() -> dict[str, Page]:
    found = {}
    for path in sorted(Path(__file__).with_name("pages").glob("*.md")):
        heading, *sections = re.split(r"^## ", path.read_text("utf-8"), flags=re.MULTILINE)
        for section in sections:
            title, summary, body = section.split("\n\n", 2)
            rule, _, severity = title.removesuffix(")").partition(" (")
            found[rule] = Page(rule, severity, heading.strip("# \n"), " ".join(summary.split()), body.strip())
    return found


def page(rule: str) -> Page:
    if rule not in pages():
        near = nearest(rule, pages(), 0.6)
        raise UsageError(
            f"there is no rule {rule!r}", f"did you mean {near}?" if near else "manifestctl explain lists them"
        )
    return pages()[rule]


def summary_of(rule: str) -> str:
    return pages()[rule].summary.rstrip(".") if rule in pages() else "a fault"


def known_rules(names: Iterable[str]) -> frozenset[str]:
    """Returns the rules named, or raises UsageError. Each name may be a comma-separated list."""
    return frozenset(page(rule).rule for name in names for rule in name.replace(",", " ").split())
