"""Makes the cluster checks: once, before a change, or again and again until they have settled after it."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from manifestctl.status.checks.catalog import CHECKS
from manifestctl.status.checks.cluster import Cluster
from manifestctl.status.checks.model import Baseline, Check, CheckResult, Fails, Skips

RETRY_SECONDS = 0.3
# On a slow node a single try can outlast the patience.
LEAST_TRIES = 3
WAIVED = "it is waived by --ignore"


def rules_for(programs: Collection[str]) -> list[str]:
    return [rule for rule, check in CHECKS.items() if not set(check.concerns).isdisjoint(programs)]


def skipped_checks(rules: Iterable[str], reason: str) -> tuple[Check, ...]:
    return tuple(Check(rule, CheckResult.SKIPPED, reason, CHECKS[rule].is_warning) for rule in rules)


def in_order(*runs: Iterable[Check]) -> tuple[Check, ...]:
    """Joins several runs. For each rule a failure counts before a pass, and that before a skip."""
    every = (check for run in runs for check in run)
    ranked = sorted(every, key=lambda one: (one.result is not CheckResult.SKIPPED, one.has_failed, one.is_regression))
    by_rule = {check.rule: check for check in ranked}
    return tuple(by_rule[rule] for rule in CHECKS if rule in by_rule)


def run_checks(cluster: Cluster, ignore: Collection[str] = ()) -> tuple[Check, ...]:
    """A failure that may be a passing one has to repeat itself."""
    cluster.connect()
    first = _ask_all(cluster, rules_for(cluster.changed), ignore)
    if doubted := [check.rule for check, patience in first if check.has_failed and patience]:
        cluster.node.clock.sleep(RETRY_SECONDS)
    again = {check.rule: check for check, _ in _ask_all(cluster, doubted, ignore)}
    return tuple(again.get(check.rule, check) for check, _ in first)


def take_baseline(cluster: Cluster, ignore: Collection[str] = (), compares: bool = True) -> Baseline:
    """Without `compares`, it keeps no facts: the change undoes one that was never seen to work."""
    cluster.connect()
    rules = rules_for(cluster.changed)
    compared = (rule for rule in rules if compares and rule not in ignore)
    facts = {name: get for rule in compared for name, get in CHECKS[rule].facts.items()}

    def fact(get: Callable[[Cluster], Any]) -> Any:
        try:
            return get(cluster)
        except (Fails, Skips, LookupError, TypeError, ValueError):
            return None

    with ThreadPoolExecutor(8) as pool:
        cluster.before = Baseline(**dict(zip(facts, pool.map(fact, facts.values()), strict=True)))
    return cluster.before._replace(checks=tuple(check for check, _ in _ask_all(cluster, rules, ignore)))


def _ask_all(cluster: Cluster, rules: Iterable[str], ignore: Collection[str]) -> list[tuple[Check, float]]:
    """Returns each check, with the patience that a failure asks for."""

    def ask(rule: str) -> tuple[Check, float]:
        check = Check(rule, CheckResult.SKIPPED, WAIVED, CHECKS[rule].is_warning)
        if rule in ignore:
            return check, 0
        try:
            return check._replace(result=CheckResult.PASSED, reason=CHECKS[rule].ask(cluster)), 0
        except Fails as failure:
            return check._replace(result=CheckResult.FAILED, reason=str(failure)), failure.patience
        except Skips as reason:
            return check._replace(reason=str(reason)), 0
        except (LookupError, TypeError, ValueError):
            return check._replace(reason="the answer has an unknown form"), 0

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(ask, rules))


class Comparison:
    """Holds a changed cluster to the rules in `held`. A failure is tried again, as a program may be starting."""

    def __init__(self, cluster: Cluster, rules: Iterable[str], held: Collection[str], ignore: Collection[str]) -> None:
        self._cluster, self._rules, self._held, self._ignore = cluster, list(rules), held, ignore
        self._clock = cluster.node.clock
        self._latest: dict[str, Check] = {}
        self._failures: dict[str, list[float]] = {}

    @property
    def checks(self) -> tuple[Check, ...]:
        return in_order(self._latest.values())

    def poll(self) -> None:
        """Tries those that have yet to pass. While one fails it tries all, since another may show the cause."""
        passed = {rule for rule, check in self._latest.items() if check.result is CheckResult.PASSED}
        self._try([rule for rule in self._rules if rule in self._held and (self._failures or rule not in passed)])

    def finish(self, before_retry: Callable[[], None] = lambda: None, is_thorough: bool = False) -> None:
        """Tries all once more, and waits for those that fail. Unless it `is_thorough`, the first loss ends that."""
        self._try(self._rules)
        while is_thorough or not any(check.blocks for check in self.checks):
            if not (waiting := [rule for rule in self._failures if not self._latest[rule].is_regression]):
                return
            before_retry()
            self._clock.sleep(RETRY_SECONDS)
            self._try(waiting)

    def _try(self, rules: list[str]) -> None:
        if not rules:
            return
        self._cluster.connect()
        for check, patience in _ask_all(self._cluster, rules, self._ignore):
            rule, now = check.rule, self._clock.monotonic()
            if check.has_failed and rule in self._held:
                times = self._failures.setdefault(rule, [])
                times.append(now)
                has_lasted = len(times) >= LEAST_TRIES and now - times[0] >= patience
                self._latest[rule] = check._replace(is_regression=has_lasted or not patience)
            else:
                self._failures.pop(rule, None)
                self._latest[rule] = check
