"""The pages of `explain`."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from manifestctl.output.style import Style
from manifestctl.rules.catalog import Page


def index_lines(pages: Sequence[Page], style: Style) -> Iterator[str]:
    width = max(len(page.rule) for page in pages)
    for family, members in groupby(pages, lambda page: page.family):
        yield style(family, "bold")
        yield from (f"  {page.rule:{width}}  {page.summary}" for page in members)
        yield ""
    yield "manifestctl explain RULE says more."


def page_lines(page: Page, style: Style) -> Iterator[str]:
    yield f"{style(page.rule, 'bold')} ({page.severity}): {page.summary}"
    yield ""
    yield page.plain_body


def page_json(pages: Sequence[Page]) -> str:
    return json.dumps({"version": 1, "rules": [page._asdict() for page in pages]}, indent=2)
