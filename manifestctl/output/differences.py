"""Shows how two revisions of a pod differ, without their secrets."""

import json
from collections.abc import Iterator, Sequence

from manifestctl.findings import Json
from manifestctl.output.style import Style
from manifestctl.pod.difference import Difference
from manifestctl.secrets.gate import Gate

MOST_DIFFERENCES, LONGEST_VALUE = 40, 200
MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow"), "reordered": ("~", "yellow")}


def difference_lines(differences: Sequence[Difference], style: Style) -> Iterator[str]:
    """Lists differences, removed flags first, so that a long list cannot hide them."""
    ordered = sorted(differences, key=lambda difference: not (difference.flag and difference.kind == "removed"))
    for difference in ordered[:MOST_DIFFERENCES]:
        mark, colour = MARKS[difference.kind]
        yield style(f"{mark} {_difference(style.gate.difference(difference))}", colour)
    if len(ordered) > MOST_DIFFERENCES:
        yield f"  and {len(ordered) - MOST_DIFFERENCES} more"


def difference_json(difference: Difference, gate: Gate) -> Json:
    field, before, after, flag, _ = gate.difference(difference)
    return {"field": field, "before": before, "after": after, "flag": flag or None, "kind": difference.kind}


def _difference(difference: Difference) -> str:
    sides = [side for side in (difference.before, difference.after) if side is not None]
    values = " -> ".join(brief(side if isinstance(side, str) and side else json.dumps(side)) for side in sides)
    if not difference.flag:
        return f"{difference.field}: {values or 'in another order'}"
    container = difference.field.partition("[")[2].removesuffix("]")
    return f"{container}: {difference.flag}{'' if sides == [True] else f'={values}'}"


def brief(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
