"""Decides which findings hold whatever a template's placeholders and branches turn into."""

from functools import cache, partial
from typing import Any

from manifestctl.findings import FieldPath, Finding
from manifestctl.repository.wrappers.placeholders import is_unknown

# These judge one key or one flag by itself, so they hold in any branch of a template.
ABOUT_ONE_ITEM = frozenset(
    (
        *("unknown-flag", "unknown-feature-gate", "locked-feature-gate", "unknown-admission-plugin", "deprecated-flag"),
        *("flag-with-space", "flag-dashes", "flag-value", "literal-quotes", "typographic-character"),
        *("unknown-field", "invalid-image", "mirror-annotation", "untyped-host-file"),
    )
)
# These look beyond their own field, at the values under these keys.
LOOKS_AT = {
    "unmounted-path": ("volumeMounts", "mountPath"),
    "read-only-path": ("volumeMounts", "mountPath"),
    "unknown-volume": ("volumes", "name"),
    "probe-mismatch": ("ports", "containerPort", "host", "port", "scheme"),
    "priority-class-only": ("priority",),
}


class TemplateFilter:
    """`document` is the value, with its placeholders masked, that the findings are about."""

    def __init__(self, document: Any, has_statements: bool) -> None:
        self._document, self._has_statements = document, has_statements
        self._has_unknown = cache(partial(_has_unknown, document))

    def holds(self, finding: Finding) -> bool:
        if finding.rule == "unrendered-template" or (self._has_statements and finding.rule not in ABOUT_ONE_ITEM):
            return False
        if any(map(is_unknown, finding.field)):
            return False
        if finding.rule in LOOKS_AT and self._has_unknown(LOOKS_AT[finding.rule]):
            return False
        # The rules for flags know a variable when they see one, and still check the flag's name.
        is_flag = finding.field[-2:-1] in (("command",), ("args",)) and not finding.rejects
        if is_flag or finding.rule == "unknown-field":
            return True
        value = _nearest(self._document, finding.field)
        inner = [*value, *value.values()] if isinstance(value, dict) and finding.rejects else []
        return not any(map(is_unknown, (value, *inner, finding.message)))


def _nearest(value: Any, field: FieldPath) -> Any:
    for step in field:
        if not isinstance(value, dict | list):
            break
        is_there = step in value if isinstance(value, dict) else isinstance(step, int) and step < len(value)
        if not is_there:
            return None
        value = value[step]  # type: ignore[index]
    return value


def _has_unknown(value: Any, keys: tuple[str, ...]) -> bool:
    if isinstance(value, list):
        return any(_has_unknown(item, keys) for item in value)
    if not isinstance(value, dict):
        return False
    named = [value.get(key) for key in keys]
    named += [item for each in named if isinstance(each, list) for item in each]
    return any(map(is_unknown, named)) or any(_has_unknown(inner, keys) for inner in value.values())
