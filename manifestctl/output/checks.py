"""The cluster checks, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence

from manifestctl.findings import Json
from manifestctl.output.style import Style
from manifestctl.status.checks.catalog import advice, explained
from manifestctl.status.checks.cluster import ONLY_IN_A_CHANGE
from manifestctl.status.checks.model import Check, CheckResult


def check_lines(checks: Sequence[Check], style: Style, is_rehearsed: bool = False) -> Iterator[str]:
    """Counts them, and explains those that did not pass. The first loss of a change is in its outcome already."""
    if not checks:
        return
    yield f"cluster checks{' in the rehearsal' * is_rehearsed}: {_totals(checks)}"
    told = next((check for check in checks if check.blocks), None)
    for check in (check for check in checks if check.has_failed and check is not told):
        label, colour = ("warning", "yellow") if check.is_warning else ("failed", "red")
        yield f"  {style(label, colour)}: {style(explained(check))}"
        yield f"    {style(advice(check))}"
    yield from _skips(checks, style)


def status_check_lines(checks: Sequence[Check], style: Style) -> Iterator[str]:
    """Those that fail are among the findings, and those that only a change makes are not worth a word."""
    if made := [check for check in checks if check.reason != ONLY_IN_A_CHANGE]:
        yield f"cluster checks: {_totals(made)}"
        yield from _skips(made, style)


def _totals(checks: Sequence[Check]) -> str:
    counts = Counter(check.result for check in checks)
    return ", ".join(f"{counts[result]} {result}" for result in CheckResult if counts[result])


def _skips(checks: Sequence[Check], style: Style) -> Iterator[str]:
    reasons: dict[str, list[str]] = {}
    for check in (check for check in checks if check.result is CheckResult.SKIPPED):
        reasons.setdefault(check.reason, []).append(check.rule)
    for reason, rules in reasons.items():
        names = "all" if len(rules) == len(checks) else ", ".join(rules)
        yield f"  {style('skipped', 'dim')}: {style(reason)} ({names})"


def checks_json(checks: Sequence[Check]) -> list[Json]:
    return [
        {
            "rule": check.rule,
            "result": check.result,
            "reason": check.reason,
            "severity": "warning" if check.is_warning else "error",
            "regression": check.is_regression,
        }
        for check in checks
    ]
