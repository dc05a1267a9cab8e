"""Reads the feature gate pages of kubernetes/website, for the releases before the oldest table."""

import re
from pathlib import Path

from .checkout import files_at
from .facts import Version, version_of

REFERENCE = "content/en/docs/reference/command-line-tools-reference"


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
