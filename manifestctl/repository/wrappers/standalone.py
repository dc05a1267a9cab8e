"""Gives a part of a wrapper the form of a file of its own, which is what the rules take."""

import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from manifestctl.findings import Finding
from manifestctl.repository.wrappers.certainty import TemplateFilter
from manifestctl.repository.wrappers.excerpt import Excerpt
from manifestctl.repository.wrappers.generated import about_settings
from manifestctl.repository.wrappers.located import Located, read
from manifestctl.repository.wrappers.parts import GeneratedPod


class Standalone(NamedTuple):
    content: bytes
    template_filter: TemplateFilter
    move: Callable[[Finding], Finding | None]

    def moved(self, finding: Finding) -> Finding | None:
        """Makes a finding about `content` one about the wrapper. Returns None for one that is uncertain."""
        if finding.path:
            return finding
        return self.move(finding) if self.template_filter.holds(finding) else None


def standalone(written: Excerpt | Located | GeneratedPod) -> Standalone:
    """Raises Unreadable."""
    match written:
        case Excerpt():
            return Standalone(
                written.content, TemplateFilter(read(written).plain, written.has_statements), written.moved
            )
        case Located():
            return _as_json(written, written, partial(_at_origin, written))
        case GeneratedPod():
            return _as_json(written.pod, written.section, partial(about_settings, generated=written))


def _as_json(value: Located, holder: Located, move: Callable[[Finding], Finding | None]) -> Standalone:
    plain, has_statements = value.plain, holder.origin is not None and holder.origin.excerpt.has_statements
    return Standalone(json.dumps(plain).encode(), TemplateFilter(plain, has_statements), move)


def _at_origin(root: Located, finding: Finding) -> Finding | None:
    origins = [inner.origin for inner in root.path(finding.field) if inner.origin]
    return origins[-1].placed(finding) if origins else None
