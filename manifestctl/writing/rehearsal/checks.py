"""The cluster checks in a rehearsal. They run on a sample of the live data, in the rehearsal's process."""

from collections.abc import Callable

from manifestctl.components.programs import components_of, programs_in
from manifestctl.findings import Json
from manifestctl.node.node import Node
from manifestctl.status.checks.catalog import CHECKS, WRITE_RULE
from manifestctl.status.checks.cluster import Cluster
from manifestctl.status.checks.model import Access, Check, CheckResult, Fails, Skips
from manifestctl.status.checks.run import Comparison, in_order, rules_for, skipped_checks
from manifestctl.status.checks.sample import put_sample
from manifestctl.writing.rehearsal.model import CheckSetup, Rehearsal, RehearsalSetup, reader


class ScratchChecks:
    def __init__(self, setup: RehearsalSetup, checks: CheckSetup) -> None:
        self._setup, self._checks = setup, checks
        programs = programs_in(setup.pod)
        pods = (setup.pod, *setup.stand_ins, *setup.followers, *checks.pods)
        self._cluster = Cluster(Node(setup.kubelet), pods, Access.SCRATCH, programs, checks.before, reader(setup.files))
        self._rules = [rule for rule in rules_for(programs) if not CHECKS[rule].needs_node]
        self._obstacle: Fails | Skips | None = Skips(checks.no_sample or "nothing could stand in for its data")

    def fill(self, pod: Json) -> None:
        """Gives the sample to a pod that has come up, if it is the one that keeps the data."""
        if not self._checks.no_sample and any(one.data_marks for one in components_of(pod)):
            try:
                put_sample(self._cluster, self._checks.sample)
                self._obstacle = None
            except Fails as failure:
                self._obstacle = failure if pod is self._setup.pod else Skips(str(failure))
            except Skips as reason:
                self._obstacle = reason

    def run(self, start: Callable[[Json], Rehearsal]) -> tuple[Check, ...]:
        """Starts the followers of a pod that has come up, and makes the checks."""
        self.fill(self._setup.pod)
        for pod in () if self._obstacle else self._setup.followers:
            if (follower := start(pod)).result is not CheckResult.PASSED:
                kind = Fails if follower.result is CheckResult.FAILED else Skips
                self._obstacle = kind(f"a scratch {pod['metadata']['name']} does not come up on it: {follower.reason}")
        if isinstance(self._obstacle, Fails) and WRITE_RULE not in self._checks.ignore:
            failure = Check(WRITE_RULE, CheckResult.FAILED, str(self._obstacle), is_regression=True)
            return in_order(skipped_checks(self._rules, "nothing can be written"), [failure])
        if self._obstacle:
            return skipped_checks(self._rules, str(self._obstacle))
        comparison = Comparison(self._cluster, self._rules, self._checks.held, self._checks.ignore)
        comparison.finish(is_thorough=True)
        return comparison.checks
