"""What an operator should know before saying yes."""

from collections.abc import Iterator
from itertools import pairwise

from manifestctl.node.journal import has_heard
from manifestctl.pod.command_line import CommandLine, programs_of
from manifestctl.pod.containers import grace_seconds
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import History
from manifestctl.writing.model import Effect, FileChange, Method, Transaction, Verb, Workspace
from manifestctl.writing.rollback_hazards import hazards

KUBEADM_PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
GAPS = {Method.EXCHANGE: "about 2 s", Method.RENAME: "11 to 15 s"}


def notices(workspace: Workspace, transaction: Transaction, goes_back: bool) -> Iterator[str]:
    site = workspace.site
    if site.owner and site.is_live and any(one.old for one in transaction.effects) and has_heard(site.owner) is False:
        yield "the kubelet has not heard from the API server since it started, so it may need a restart to act on this"
    for change in transaction.changes:
        for effect in change.effects:
            yield from _about_effect(workspace, change, effect, goes_back)


def _about_effect(workspace: Workspace, change: FileChange, effect: Effect, goes_back: bool) -> Iterator[str]:
    if effect.verb is Verb.RESTART and workspace.site.is_live:
        yield (
            f"expected outage: up to {grace_seconds(effect.old)} s for the old pod to stop,"
            f" {GAPS[change.method]} until the new one starts, then its own start-up"
        )
    if goes_back:
        yield from (f"going back may be unsafe: {hazard}" for hazard in hazards(effect.new, effect.old))
    if etcd := programs_of(effect.old).get("etcd"):
        yield _quorum(etcd)
        if effect.new and workspace.site.is_live:
            yield "where the API goes down with etcd, the kubelet can take over 2 minutes to start the new pod"
    is_edit = change.writes and change.after is not None
    if is_edit and (warning := _regenerated(workspace, effect)) and _is_first_edit(workspace, change.name):
        yield warning


def _quorum(etcd: CommandLine) -> str:
    """The flag lists only the members that there were when this one joined, so one name proves no lone member."""
    members = {peer.partition("=")[0] for peer in (etcd.value("initial-cluster") or "").split(",")}
    advice = "check that the others are healthy, and change one node at a time"
    if len(members) > 1:
        return f"this stops one of at least {len(members)} etcd members, and quorum needs a majority: {advice}"
    return f"this stops etcd: as the only member it takes quorum and the API with it; if there are more, {advice}"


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
    by_us = (one for one in edits if one.action not in (Action.FOUND, Action.AUTO_ROLLBACK))
    return all(one.outcome is Outcome.ROLLED_BACK for one in by_us)
