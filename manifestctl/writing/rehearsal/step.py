"""The engine's step: decides which pods of a plan are rehearsed, and refuses the plan if one fails."""

from collections.abc import Mapping
from contextlib import suppress

from manifestctl.checking.file import read_manifest
from manifestctl.checking.names import contents
from manifestctl.findings import Json
from manifestctl.node.components import API_SERVER, ELECTED, ETCD
from manifestctl.node.cri import Runtime, RuntimeUnavailable
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.pod.command_line import programs_of
from manifestctl.status.host_files import stale_paths
from manifestctl.store.state import is_host_file
from manifestctl.writing.model import Effect, FileChange, Operator, Plan, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.rehearsal.client import rehearse
from manifestctl.writing.rehearsal.model import Rehearsal, RehearsalResult, skipped

# The content by a manifest's name or a host file's path.
Contents = Mapping[str, bytes | None]


def rehearsed(workspace: Workspace, plan: Plan, operator: Operator, earlier: Contents | None = None) -> Plan:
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
    wanted = [(change, effect) for change, effect in starting if options.rehearse or _is_control_plane(effect.new)]
    if not wanted:
        return plan._replace(rehearsal=skipped("it was not asked for" if starting else "no pod starts"))
    if not (kubelet := workspace.site.owner):
        if options.rehearse:
            operator.tell(f"rehearsal skipped: {workspace.site.why_unowned}")
        return plan._replace(rehearsal=skipped(workspace.site.why_unowned))
    written = {**(earlier or {}), **{change.name: change.after for change in plan.transaction.changes}}
    results = {}
    for change, effect in wanted:
        results[effect.pod] = result = _rehearse_pod(workspace, kubelet, change, effect, written, operator)
        if result.result is not RehearsalResult.FAILED:
            operator.tell(f"rehearsal {result.result}: {result.reason}")
        elif options.force:
            operator.tell(f"rehearsal failed, and --force goes on: {result.reason}")
        else:
            return plan._replace(rehearsal=result, refusal=f"the rehearsal of {effect.pod} failed: {result.reason}")
    return plan._replace(rehearsal=_worst(results))


def _paused_and_stale(workspace: Workspace, plan: Plan) -> list[FileChange]:
    """An API server that stops for its etcd starts again with the files that are on disk now."""
    paused = next((change.pauses for change in plan.transaction.changes if change.pauses), None)
    kubelet = workspace.site.owner
    if not (paused and kubelet) or any(change.name == paused.name for change in plan.transaction.changes):
        return []
    with suppress(RuntimeUnavailable), Runtime.of(kubelet) as runtime:
        generation = PodObserver(runtime, kubelet, paused).old_generation()
        if generation and stale_paths(paused.effects[0].old, generation.containers):
            return [paused]
    return []


def _is_control_plane(pod: Json) -> bool:
    return not programs_of(pod).keys().isdisjoint((ETCD, API_SERVER, *ELECTED))


def _rehearse_pod(
    workspace: Workspace, kubelet: Kubelet, change: FileChange, effect: Effect, written: Contents, operator: Operator
) -> Rehearsal:
    if not workspace.options.rehearse and (reason := _why_not_wait(kubelet, change, effect)):
        return skipped(reason)
    operator.tell(f"rehearsing {effect.pod} in isolation")
    files = {name: content for name, content in written.items() if is_host_file(name)}
    return rehearse(kubelet, effect.new, files, _node_pods(workspace, written), operator.tell)


def _why_not_wait(kubelet: Kubelet, change: FileChange, effect: Effect) -> str:
    """A pod that is down has nothing to lose, and its user no time."""
    try:
        with Runtime.of(kubelet) as runtime:
            trouble = PodObserver(runtime, kubelet, change).old_trouble() if effect.old else "it has no manifest"
    except RuntimeUnavailable as error:
        return str(error)
    return trouble and f"{effect.pod} is down already: {trouble}"


def _node_pods(workspace: Workspace, written: Contents) -> list[Json]:
    """Returns the pods as they will be, and after them those that they replace, whose data has to stay untouched."""
    now: dict[str, bytes | None] = dict(contents(workspace.site.directory))
    then = now | {name: content for name, content in written.items() if not is_host_file(name)}
    # Of several files that define one pod, the kubelet takes the last.
    texts = dict.fromkeys(files[name] for files in (then, now) for name in sorted(files, reverse=True))
    manifests = (read_manifest(text, workspace.policy) for text in texts if text)
    return [manifest.pod for manifest in manifests if manifest.verdict == "accepted"]


def _worst(results: Mapping[str, Rehearsal]) -> Rehearsal:
    order = (RehearsalResult.FAILED, RehearsalResult.SKIPPED, RehearsalResult.PASSED)
    worst = min(results.values(), key=lambda one: order.index(one.result))
    if len(results) == 1:
        return worst
    reasons = (f"{pod}: {one.reason}" for pod, one in results.items() if one.result is worst.result)
    return worst._replace(reason="; ".join(reasons))
