"""The engine's step: decides which pods of a plan are rehearsed, and refuses the plan if one fails."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from manifestctl.components.programs import components_of
from manifestctl.findings import Json
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.node import Node
from manifestctl.status.host_files import stale_paths
from manifestctl.writing.model import Effect, FileChange, Operator, Plan, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.rehearsal.client import rehearse
from manifestctl.writing.rehearsal.model import Rehearsal, RehearsalResult, skipped

# The last change to each file, by a manifest's name or a host file's path.
Written = Mapping[str, FileChange]


def rehearsed(workspace: Workspace, plan: Plan, operator: Operator, earlier: Sequence[FileChange] = ()) -> Plan:
    """Returns the plan with its rehearsal. `earlier` is what the plans before it in the same run will write."""
    options = workspace.options
    if plan.refusal or plan.is_idle:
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
    for change, effect in wanted:
        results[effect.pod] = result = _rehearse_pod(workspace, node, change, effect, written, operator)
        if result.result is not RehearsalResult.FAILED:
            operator.tell(f"rehearsal {result.result}: {result.reason}")
        elif options.force:
            operator.tell(f"rehearsal failed, and --force goes on: {result.reason}")
        else:
            return plan._replace(rehearsal=result, refusal=f"the rehearsal of {effect.pod} failed: {result.reason}")
    return plan._replace(rehearsal=_worst(results))


def _paused_and_stale(workspace: Workspace, plan: Plan) -> list[FileChange]:
    """Returns a paused pod that is stale, since it starts again with the files that are on disk now."""
    paused = next((change.pauses for change in plan.transaction.changes if change.pauses), None)
    node = workspace.node
    if not (paused and node) or any(change.name == paused.name for change in plan.transaction.changes):
        return []
    with suppress(RuntimeUnavailable):
        instance = PodObserver(node, paused).old_instance()
        if instance and stale_paths(paused.effects[0].old, instance.containers, node):
            return [paused]
    return []


def _rehearse_pod(
    workspace: Workspace, node: Node, change: FileChange, effect: Effect, written: Written, operator: Operator
) -> Rehearsal:
    if not workspace.options.rehearse and (reason := _why_not_wait(node, change, effect)):
        return skipped(reason)
    operator.tell(f"rehearsing {effect.pod} in isolation")
    files = {name: one.after for name, one in written.items() if not one.is_manifest}
    metadata = {name: one.metadata for name, one in written.items() if one.metadata and name in files}
    return rehearse(node.kubelet, effect.new, files, _node_pods(workspace, written), operator.tell, metadata=metadata)


def _why_not_wait(node: Node, change: FileChange, effect: Effect) -> str | None:
    """Says why to do without a rehearsal, if so: a pod that is down has nothing to lose, and its user no time."""
    try:
        trouble = PodObserver(node, change).old_trouble() if effect.old else "it has no manifest"
    except RuntimeUnavailable as error:
        return str(error)
    return trouble and f"{effect.pod} is down already: {trouble}"


def _node_pods(workspace: Workspace, written: Written) -> list[Json]:
    """Returns the pods as they will be, and after them those that they replace, whose data has to stay untouched."""
    now = workspace.manifests()
    then = now.with_files({name: one.after for name, one in written.items() if one.is_manifest})
    pods = [file.pod for files in (then, now) for file in files.running.values()]
    # A file that is shadowed may name data too.
    return pods + [now.manifests[name].pod for name in now.shadowed]


def _worst(results: Mapping[str, Rehearsal]) -> Rehearsal:
    order = (RehearsalResult.FAILED, RehearsalResult.SKIPPED, RehearsalResult.PASSED)
    worst = min(results.values(), key=lambda one: order.index(one.result))
    if len(results) == 1:
        return worst
    reasons = (f"{pod}: {one.reason}" for pod, one in results.items() if one.result is worst.result)
    return worst._replace(reason="; ".join(reasons))
