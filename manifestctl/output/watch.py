"""Prints the reports of `watch`, as text and as JSON."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime

from manifestctl.commands.watch.account import Account
from manifestctl.findings import Json
from manifestctl.output.findings import finding_json, finding_lines
from manifestctl.output.style import SEVERITY_COLOURS, Style
from manifestctl.pod.difference import Difference

MOST_DIFFERENCES, LONGEST_VALUE = 40, 200
MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow"), "reordered": ("~", "yellow")}
UNCERTAIN = "not certain: the kubelet may have seen this differently, until its next rescan"


def json_line(account: Account, time: datetime) -> str:
    line: Json = {
        "time": time.isoformat(timespec="milliseconds"),
        "file": account.file,
        "change": account.change,
        "when": account.when,
        "certain": account.certain,
        "operations": [str(operation) for operation in account.operations],
        "message": _message(account),
        "severity": account.severity,
        "habit": account.save_method or None,
        "differences": [
            {"pod": pod, **difference._asdict(), "flag": difference.flag or None, "kind": difference.kind}
            for pod, difference in account.differences
        ],
        "findings": [{"file": name, **finding_json(finding)} for name, finding in account.findings],
        "pods": account.pods,
    }
    return json.dumps(line | (account.details or {}), default=str)


def text_lines(account: Account, time: datetime, style: Style) -> Iterator[str]:
    label = "runtime" if account.change == "observed" else account.when.replace("-", " ")
    colour = "" if account.severity == "note" else SEVERITY_COLOURS[account.severity]
    yield f"{style(f'{time:%H:%M:%S}', 'dim')} {style(f'{label:11}', colour)} {style(_message(account), 'bold')}"
    yield from (f"    {line}" if line else "" for line in _details(account, style))


def _message(account: Account) -> str:
    is_about_file = account.file and account.when == "now" and account.change != "observed"
    return f"{account.file} {account.message}" if is_about_file else account.message


def _details(account: Account, style: Style) -> Iterator[str]:
    if account.save_method:
        yield f"looks like {style(account.save_method)}"
    if account.operations:
        yield style(f"operations: {_brief(', '.join(map(str, account.operations)))}", "dim")
    if not account.certain:
        yield style(UNCERTAIN, "yellow")
    if account.change in ("ready", "kubelet"):
        yield from (style(f"{pod} from {file}") for pod, file in account.pods.items())
    yield from difference_lines([difference for _, difference in account.differences], style)
    # Elsewhere they would repeat what was just shown.
    if account.when == "now" and account.change != "stopped":
        for name, finding in account.findings:
            yield from finding_lines(name, finding, style)


def difference_lines(differences: Sequence[Difference], style: Style) -> Iterator[str]:
    """Lists differences, removed flags first, so that a long list cannot hide them."""
    ordered = sorted(differences, key=lambda difference: not (difference.flag and difference.kind == "removed"))
    for difference in ordered[:MOST_DIFFERENCES]:
        mark, colour = MARKS[difference.kind]
        yield style(f"{mark} {_difference(difference)}", colour)
    if len(ordered) > MOST_DIFFERENCES:
        yield f"  and {len(ordered) - MOST_DIFFERENCES} more"


def _difference(difference: Difference) -> str:
    sides = [side for side in (difference.before, difference.after) if side is not None]
    values = " -> ".join(_brief(side if isinstance(side, str) and side else json.dumps(side)) for side in sides)
    if not difference.flag:
        return f"{difference.field}: {values or 'in another order'}"
    container = difference.field.partition("[")[2].removesuffix("]")
    return f"{container}: {difference.flag}{'' if sides == [True] else f'={values}'}"


def _brief(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
