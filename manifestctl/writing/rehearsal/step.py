"""The engine's step: decides which pods of a plan are rehearsed, and refuses the plan if one fails."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from manifestctl.components.programs import components_of, programs_in
from manifestctl.findings import Json
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.node import Node
from manifestctl.status.checks.catalog import CHECKS, advice, explained
from manifestctl.status.checks.cluster import Cluster
from manifestctl.status.checks.model import Access, Baseline, Check, CheckResult, Skips
from manifestctl.status.checks.run import WAIVED, Comparison, in_order, rules_for, skipped_checks
from manifestctl.status.checks.sample import take_sample
from manifestctl.status.host_files import stale_paths
from manifestctl.writing.checks import baseline_of
from manifestctl.writing.model import Effect, FileChange, Operator, Plan, Workspace, about
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.rehearsal.client import rehearse
from manifestctl.writing.rehearsal.model import CheckSetup, Rehearsal, reader, skipped

# The last change to each file, by a manifest's name or a host file's path.
Written = Mapping[str, FileChange]


def rehearsed(workspace: Workspace, plan: Plan, operator: Operator, earlier: Sequence[FileChange] = ()) -> Plan:
    """Returns the plan with its rehearsal. `earlier` is what the plans before it in the same run will write."""
    options = workspace.options
    if plan.refusal or plan.is_idle or plan.transaction.data:
        return plan
    if options.rehearse is False or (options.dry_run and not options.rehearse):
        return plan._replace(
            rehearsal=skipped("--no-rehearse" if options.rehearse is False else "it was not asked for")
        )
    changes = [*plan.transaction.changes, *_paused_and_stale(workspace, plan)]
    starting = [(change, effect) for change in changes if (effect := change.starting)]
    wanted = [(change, effect) for change, effect in starting if options.rehearse or components_of(effect.new)]
    if not wanted:
        return plan._replace(rehearsal=skipped("it was not asked for" if starting else "no pod starts"))
    if not (node := workspace.node):
        if options.rehearse:
            operator.tell(f"rehearsal skipped: {workspace.site.why_unowned}")
        return plan._replace(rehearsal=skipped(workspace.site.why_unowned))
    written = {change.name: change for change in (*earlier, *plan.transaction.changes)}
    results = {}
    before = cache(lambda: baseline_of(workspace, node, plan.transaction, Access.TRY))
    for change, effect in wanted:
        tell = about(effect.pod, operator.tell)
        if not options.rehearse and (reason := _why_not_wait(node, change, effect)):
            result = skipped(reason)
        else:
            result = PodRehearsal(workspace, node, change, effect, before(), tell).run(written)
        results[effect.pod] = result
        if result.result is not CheckResult.FAILED:
            tell(f"rehearsal {result.result}: {result.reason}")
        elif options.force:
            tell(f"rehearsal failed, and --force goes on: {result.reason}")
        else:
            return plan._replace(rehearsal=result, refusal=f"the rehearsal of {effect.pod} failed: {result.reason}")
    return plan._replace(rehearsal=_worst(results))


def _paused_and_stale(workspace: Workspace, plan: Plan) -> list[FileChange]:
    """Returns a paused pod that is stale, since it starts again with the files that are on disk now."""
    paused = next((change.pauses for change in plan.transaction.changes if change.pauses), None)
    node = workspace.node
    if not (paused and node) or any(change.name == paused.name for change in plan.transaction.changes):
        return []
    return [paused] if _is_stale(node, paused, paused.effects[0].old) else []


def _is_stale(node: Node, change: FileChange, pod: Json) -> bool:
    with suppress(RuntimeUnavailable):
        instance = PodObserver(node, change).old_instance()
        return bool(instance and stale_paths(pod, instance.containers, node))
    return False


class PodRehearsal(NamedTuple):
    """The rehearsal of one pod, with the cluster checks. `before` is how they came out on the live cluster."""

    workspace: Workspace
    node: Node
    change: FileChange
    effect: Effect
    before: Baseline
    tell: Callable[[str], None]

    def run(self, written: Written) -> Rehearsal:
        self.tell("rehearsing in isolation")
        result = self._attempt(self.effect.new, written)
        if not any(check.blocks for check in result.checks):
            return result
        # Only the present pod, rehearsed in the same way, shows that the change and not the rehearsal is at fault.
        passed = self.before.rules(CheckResult.PASSED)
        if self.effect.old and not _is_stale(self.node, self.change, self.effect.old):
            self.tell("a cluster check fails; rehearsing the present pod, to compare")
            control = self._attempt(self.effect.old, {}).checks
            passed = frozenset(check.rule for check in control if check.result is CheckResult.PASSED)
        checks = tuple(
            check if check.rule in passed or not check.blocks else _unproven(check) for check in result.checks
        )
        return judged(result._replace(checks=checks))

    def _attempt(self, pod: Json, written: Written) -> Rehearsal:
        files = {name: one.after for name, one in written.items() if not one.is_manifest}
        metadata = {name: one.metadata for name, one in written.items() if one.metadata and name in files}
        others, kubelet = _node_pods(self.workspace, written), self.node.kubelet
        programs = programs_in(pod)
        rules, ignore = rules_for(programs), self.workspace.policy.ignore
        if all(rule in ignore for rule in rules):
            result = rehearse(kubelet, pod, files, others, self.tell, metadata=metadata)
            return result._replace(checks=skipped_checks(rules, WAIVED))
        passed, failed = map(self.before.rules, (CheckResult.PASSED, CheckResult.FAILED))
        held = frozenset(rule for rule in rules if rule in passed or not (rule in failed or CHECKS[rule].is_warning))
        planned = Cluster(self.node, (pod, *others), Access.READ, programs, self.before, reader(files), is_planned=True)
        setup = CheckSetup(self.before, held, frozenset(ignore), tuple(others))
        try:
            setup = setup._replace(sample=take_sample(planned))
        except Skips as reason:
            setup = setup._replace(no_sample=str(reason))
        result = rehearse(kubelet, pod, files, others, self.tell, metadata=metadata, checks=setup)
        beside = Comparison(planned, (rule for rule in rules if CHECKS[rule].needs_node), held, ignore)
        if result.result is not CheckResult.FAILED:
            beside.finish(is_thorough=True)
        unmade = skipped_checks(rules, "the pod did not come up in the rehearsal")
        return result._replace(checks=in_order(unmade, result.checks, beside.checks))


def judged(result: Rehearsal) -> Rehearsal:
    """Makes it a failure if a cluster check blocks."""
    if lost := next((check for check in result.checks if check.blocks), None):
        return Rehearsal(CheckResult.FAILED, explained(lost), checks=result.checks, hint=advice(lost))
    return result


def _unproven(check: Check) -> Check:
    return Check(check.rule, CheckResult.SKIPPED, f"it was not seen to pass before the change either: {check.reason}")


def _why_not_wait(node: Node, change: FileChange, effect: Effect) -> str | None:
    """Says why to do without a rehearsal, if so: a pod that is down has nothing to lose, and its user no time."""
    try:
        trouble = PodObserver(node, change).old_trouble() if effect.old else "it has no manifest"
    except RuntimeUnavailable as error:
        return str(error)
    return trouble and f"it is down already: {trouble}"


def _node_pods(workspace: Workspace, written: Written) -> list[Json]:
    """Returns the pods as they will be, and after them those that they replace, whose data has to stay untouched."""
    now = workspace.manifests()
    then = now.with_files({name: one.after for name, one in written.items() if one.is_manifest})
    pods = [file.pod for files in (then, now) for file in files.running.values()]
    # A file that is shadowed may name data too.
    return pods + [now.manifests[name].pod for name in now.shadowed]


def _worst(results: Mapping[str, Rehearsal]) -> Rehearsal:
    order = (CheckResult.FAILED, CheckResult.SKIPPED, CheckResult.PASSED)
    worst = min(results.values(), key=lambda one: order.index(one.result))
    if len(results) == 1:
        return worst
    reasons = (f"{pod}: {one.reason}" for pod, one in results.items() if one.result is worst.result)
    return worst._replace(reason="; ".join(reasons), checks=in_order(*(one.checks for one in results.values())))
