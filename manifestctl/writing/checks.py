"""The cluster checks on the live node: what passes before a change, and whether it still does afterwards."""

from collections.abc import Callable, Iterable

from manifestctl.components.programs import programs_in
from manifestctl.node.node import Node
from manifestctl.status.checks.catalog import CHECKS, advice, explained
from manifestctl.status.checks.cluster import Cluster
from manifestctl.status.checks.model import Access, Baseline, CheckResult
from manifestctl.status.checks.run import Comparison, rules_for, take_baseline
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import History
from manifestctl.writing.model import FileChange, Transaction, Verdict, Workspace


def _started_by(changes: Iterable[FileChange]) -> frozenset[str]:
    """Names the components that these changes start or reload."""
    effects = (one.starting for change in changes for one in (change, change.pauses) if one)
    return programs_in(*(effect.new for effect in effects if effect))


def baseline_of(workspace: Workspace, node: Node, transaction: Transaction, access: Access) -> Baseline:
    """Asks the cluster before any file is written."""
    if not (programs := _started_by(transaction.rollouts)):
        return Baseline()
    pods = [effect.old for effect in transaction.effects if effect.old]
    pods += [file.pod for file in workspace.manifests().running.values()]
    cluster = Cluster(node, pods, access, programs)
    before = take_baseline(cluster, workspace.policy.ignore, not _undoes_failure(workspace, transaction))
    return before.for_other_data() if transaction.data else before


def _undoes_failure(workspace: Workspace, transaction: Transaction) -> bool:
    """The tokens and data of a change that was never seen to work are no reason to keep it."""
    latest = (History(workspace.store, change.name).latest() for change in transaction.changes)
    return transaction.action is Action.ROLLBACK and any(
        one and not one.is_observed and one.state in (Outcome.UNKNOWN, Outcome.FAILED, Outcome.PENDING)
        for one in latest
    )


class LiveChecks:
    """Holds the cluster to `before` once a change has been written. The new pod has started after `since`."""

    def __init__(self, workspace: Workspace, node: Node, change: FileChange, before: Baseline, since: float) -> None:
        programs = _started_by([change._replace(pauses=None)]) if before.checks else frozenset()
        pods = [effect.new for effect in change.effects if effect.new]
        pods += [file.pod for file in workspace.manifests().running.values()] if programs else []
        cluster = Cluster(node, pods, Access.WRITE, programs, before, since=since)
        held = before.rules(CheckResult.PASSED)
        self._comparison = Comparison(cluster, rules_for(programs), held, workspace.policy.ignore)

    def poll(self) -> Verdict | None:
        """Returns the verdict as soon as something is lost for good."""
        self._comparison.poll()
        return self._loss()

    def conclude(self, verdict: Verdict, require_ownership: Callable[[], None]) -> Verdict:
        """Has the last word on a pod that works."""
        self._comparison.finish(require_ownership)
        checks = self._comparison.checks
        if vital := next((one for one in checks if one.has_failed and CHECKS[one.rule].is_vital), None):
            verdict = verdict._replace(outcome=Outcome.RUNNING, detail=f"{verdict.detail}, but {vital.reason}")
        return self._loss() or verdict._replace(checks=checks)

    def _loss(self) -> Verdict | None:
        checks = self._comparison.checks
        lost = next((check for check in checks if check.blocks), None)
        return lost and Verdict(Outcome.FAILED, explained(lost), True, hint=advice(lost), checks=checks)
