"""What an operator should know before saying yes."""

from collections.abc import Iterator

from manifestctl.node.journal import has_heard
from manifestctl.pod.command_line import CommandLine, programs_of
from manifestctl.pod.containers import grace_seconds
from manifestctl.store.revisions import History
from manifestctl.writing.model import Effect, FileChange, Workspace
from manifestctl.writing.rollback_hazards import hazards

KUBEADM_PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
GAPS = {"exchange": "about 2 s", "rename": "11 to 15 s"}


def notices(workspace: Workspace, step: FileChange) -> Iterator[str]:
    kubelet = workspace.site.kubelet
    if (
        kubelet
        and workspace.site.is_live
        and any(effect.old for effect in step.effects)
        and has_heard(kubelet) is False
    ):
        yield "the kubelet has not heard from the API server since it started, so it may need a restart to act on this"
    is_edit = step.after not in (step.before, None)
    for effect in step.effects:
        if effect.verb == "restart" and workspace.site.is_live:
            yield (
                f"expected outage: up to {grace_seconds(effect.old)} s for the old pod to stop,"
                f" {GAPS[step.method]} until the new one starts, then its own start-up"
            )
        if step.action == "rollback":
            yield from (f"going back may be unsafe: {hazard}" for hazard in hazards(effect.new, effect.old))
        if step.action == "tidy" and effect.old != effect.new:
            yield f"what runs now is {step.name}; with --keep-running, {effect.file} gets its content"
        if etcd := programs_of(effect.old).get("etcd"):
            yield _quorum(etcd)
            if effect.new and workspace.site.is_live:
                yield "where the API goes down with etcd, the kubelet can take over 2 minutes to start the new pod"
        if is_edit and (warning := _regenerated(workspace, effect)) and _is_first_change(workspace, step.name):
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


def _is_first_change(workspace: Workspace, name: str) -> bool:
    revisions = History(workspace.store, name).revisions()
    return not any(one.action in ("edit", "apply", "set") and one.outcome != "rolled-back" for one in revisions)
