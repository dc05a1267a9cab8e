"""Reads the command-line reference of kubernetes/website, for releases whose programs are not at hand."""

import html
import re
from pathlib import Path

from .checkout import files_at
from .facts import KNOWN, Facts, Version, help_flag, help_lists, version_of

REFERENCE = "content/en/docs/reference/command-line-tools-reference"
ROW = r'(?s)<td colspan="2">(?:-\w, )?--([a-z0-9-]+)\b ?([^&<]*).*?</tr>(.*?)</tr>'
# These belong to the tool that renders the reference.
FOREIGN_FLAGS = ("alsologtostderr", "logtostderr", "stderrthreshold")


def documented_release(website: Path, revision: str) -> str:
    return str(re.findall(r'(?m)^latest = "v(1\.\d+)"', files_at(website, revision, "hugo.toml")[0])[0])


def gate_spans(website: Path, revision: str) -> dict[str, tuple[Version, Version | None]]:
    """The first release of each gate, and the last one of each gate that is gone."""
    spans = {}
    for page in files_at(website, revision, f"{REFERENCE}/feature-gates"):
        title = re.search(r"(?m)^title: *(\w+) *$", page)
        firsts, lasts = (re.findall(rf'{key}Version: *"(1\.\d+)"', page) for key in ("from", "to"))
        if title and firsts:
            is_gone = lasts and re.search(r"(?m)^removed: *true", page)
            spans[title[1]] = min(map(version_of, firsts)), max(map(version_of, lasts)) if is_gone else None
    return spans


def documented_facts(website: Path, revision: str, program: str, previous: Facts, gone_gates: set[str]) -> Facts:
    """The reference shows what --help shows, so a name that has left it may only be hidden, and is kept."""
    page = files_at(website, revision, f"{REFERENCE}/{program}.md")[0]
    facts = help_lists(html.unescape(page.replace("<br/>", "\n")))
    rows = [row for row in re.findall(ROW, page) if row[0] not in FOREIGN_FLAGS]
    facts["flags"] = {name: help_flag(kind.strip(), text) for name, kind, text in rows} | previous["flags"]
    kept_gates = {name: fact for name, fact in previous["gates"].items() if name not in gone_gates}
    facts["gates"] = kept_gates | facts["gates"]
    facts["controllers"] |= dict.fromkeys(previous["controllers"], KNOWN)
    return facts
