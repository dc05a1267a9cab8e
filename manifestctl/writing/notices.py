"""What an operator should know before saying yes."""

from collections.abc import Iterator
from itertools import pairwise

from manifestctl.findings import Json
from manifestctl.node.etcd_access import etcd_servers, uses_only
from manifestctl.node.logs.journal import has_heard
from manifestctl.pod.command_line import programs_of
from manifestctl.pod.containers import grace_seconds
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import History
from manifestctl.writing.drain import drain_seconds, orderly_end
from manifestctl.writing.effects import api_server_restart
from manifestctl.writing.etcd_snapshot import snapshot_notice
from manifestctl.writing.model import Effect, FileChange, Method, Options, Transaction, Verb, Workspace
from manifestctl.writing.rollback_hazards import hazards

KUBEADM_PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
GAPS = {Method.EXCHANGE: "about 2 s", Method.RENAME: "11 to 15 s"}
GAP_SECONDS = {Method.EXCHANGE: 2, Method.RENAME: 13}
API_START_SECONDS = 5


def notices(workspace: Workspace, transaction: Transaction, goes_back: bool) -> Iterator[str]:
    site = workspace.site
    if site.owner and site.is_live and any(one.old for one in transaction.effects) and has_heard(site.owner) is False:
        yield "the kubelet has not heard from the API server since it started, so it may need a restart to act on this"
    for change in transaction.changes:
        for effect in change.effects:
            yield from _about_effect(workspace, change, effect, goes_back)
    yield from snapshot_notice(workspace, transaction)


def _about_effect(workspace: Workspace, change: FileChange, effect: Effect, goes_back: bool) -> Iterator[str]:
    if effect.verb is Verb.RESTART and workspace.site.is_live:
        yield from _cost(workspace, change, effect)
    if goes_back:
        yield from (f"going back may be unsafe: {hazard}" for hazard in hazards(effect.new, effect.old))
    is_edit = change.writes and change.after is not None
    if is_edit and (warning := _regenerated(workspace, effect)) and _is_first_edit(workspace, change.name):
        yield warning


def _cost(workspace: Workspace, change: FileChange, effect: Effect) -> Iterator[str]:
    """Says what a restart is expected to cost."""
    programs, gap = programs_of(effect.old), GAPS[change.method]
    if change.pauses or "kube-apiserver" in programs:
        api_server = change.pauses.effects[0].old if change.pauses else effect.old
        seconds, how = _api_server_stop(workspace.options, api_server)
        total = seconds + GAP_SECONDS[change.method] + API_START_SECONDS
        if change.pauses:
            how = f"it has no other etcd, so it is stopped first and started last; {how}"
        yield f"expected outage: about {total:.0f} s for this node's API server, more if it starts slowly; {how}"
        return
    yield (
        f"expected outage: up to {grace_seconds(effect.old)} s for the old pod to stop,"
        f" {gap} until the new one starts, then its own start-up"
    )
    if "kube-scheduler" in programs or "kube-controller-manager" in programs:
        yield "the API stays up; if this one leads, its work waits until a lease is taken again, about 15 s by default"
    if "etcd" in programs and _may_lose_api(workspace, effect):
        yield "where the API goes down with etcd, the kubelet can take over 2 minutes to start the new pod"


def _api_server_stop(options: Options, pod: Json) -> tuple[float, str]:
    """Returns the seconds that an old API server is expected to take to end, and the reason."""
    seconds, grace, asked = drain_seconds(options, pod), grace_seconds(pod), orderly_end(pod)
    if seconds < grace:
        despite = f", although its manifest asks for an orderly end with {asked}" if asked else ""
        return seconds, f"the old one is ended {seconds:g} s after its listener has closed (--drain){despite}"
    if asked and options.drain is None:
        return grace, f"the old one gets up to {grace} s to end, since its manifest has {asked}; --drain shortens that"
    return grace, f"the old one is left to the kubelet, which ends it after up to {grace} s"


def _may_lose_api(workspace: Workspace, effect: Effect) -> bool:
    """An API server that knows several members turns to the others."""
    api_server = api_server_restart(workspace)
    if api_server is None:
        return True
    pod = api_server.effects[0].old
    return uses_only(pod, effect.old) or len(etcd_servers(pod)) < 2


def _regenerated(workspace: Workspace, effect: Effect) -> str:
    if not (effect.old and effect.new):
        return ""
    metadata = effect.old["metadata"]
    labels = metadata.get("labels", {})
    if metadata.get("namespace", "").startswith("openshift-") and "revision" in labels:
        return f"OpenShift writes {effect.file} anew at each revision; a lasting change goes through its operator"
    if labels.get("tier") != "control-plane":
        return ""
    if "rke2" in workspace.store.directory.parts:
        return f"RKE2 writes {effect.file} anew at each restart; a lasting change goes in /etc/rancher/rke2/config.yaml"
    if metadata["name"] in KUBEADM_PODS and labels.get("component") == metadata["name"]:
        return f"kubeadm writes {effect.file} anew at each upgrade; `manifestctl export-patches` makes this change last"
    return ""


def _is_first_edit(workspace: Workspace, name: str) -> bool:
    """Whether no earlier command has given the file other content that stayed."""
    revisions = History(workspace.store, name).revisions()
    edits = (new for old, new in pairwise(revisions) if old.sha256 and new.sha256 not in (old.sha256, None))
    by_us = (one for one in edits if not one.is_observed and one.action is not Action.AUTO_ROLLBACK)
    return all(one.outcome is Outcome.ROLLED_BACK for one in by_us)
