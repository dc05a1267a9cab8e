"""Turns a request into a plan, with what an operator should know before saying yes. It writes nothing."""

from collections.abc import Iterator
from itertools import pairwise

from manifestctl.components.kubeadm import PODS
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.node.logs.journal import apiserver_source_ready
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import History
from manifestctl.store.state import DisabledManifests
from manifestctl.upgrades.survey import UPGRADE_RULES
from manifestctl.writing.effects import arrange
from manifestctl.writing.model import (
    Effect,
    FileChange,
    FileRequest,
    Plan,
    Request,
    Transaction,
    Workspace,
)
from manifestctl.writing.readers import with_readers
from manifestctl.writing.review import review
from manifestctl.writing.safeguards import ABOUT_PEERS, safeguards_of, snapshot_for
from manifestctl.writing.safeguards.base import restart_cost
from manifestctl.writing.unfinished import with_unfinished


def make_plan(workspace: Workspace, request: Request) -> Plan:
    requested = [_change(workspace, file) for file in request.files]
    wanted, unfinished = with_readers(workspace, requested), list[str]()
    if request.converges:
        wanted, unfinished = with_unfinished(workspace, wanted)
    changes = arrange(workspace, wanted)
    transaction = Transaction(request.action, workspace.options.message or request.note, changes)
    main = next((change for change in changes if change.name == requested[0].name), requested[0])
    findings, blockers, refusal = review(workspace, request, requested, transaction)
    plan = Plan(workspace.path_of(main.name), main, transaction, findings, blockers, refusal)
    plan = plan._replace(successor=_successor(workspace, main))
    if refusal:
        return plan._replace(is_held_up=bool(blockers) and all(finding.rule in ABOUT_PEERS for finding in blockers))
    assessments = [safeguard.assess_stop() for safeguard in safeguards_of(workspace, *changes)]
    if not workspace.options.force and (harm := next((one for one in assessments if one.is_harmful), None)):
        return plan._replace(refusal=f"{'; '.join(harm.notices)}; only --force overrides that", is_held_up=True)
    about_cluster = (notice for one in assessments for notice in one.notices)
    return plan._replace(
        notices=(*request.notices, *unfinished, *about_cluster, *_notices(workspace, plan, request.goes_back))
    )


def idle_plan(workspace: Workspace, name: str, action: Action) -> Plan:
    """Returns the plan of a request that ends before it is checked, such as an edit that was cancelled."""
    content = ManagedFile(workspace.store, name).read()
    return Plan(workspace.path_of(name), FileChange(name, content, content), Transaction(action, "", ()))


def _change(workspace: Workspace, file: FileRequest) -> FileChange:
    before = ManagedFile(workspace.store, file.name).read()
    after = file.rewrite(before)
    return FileChange(
        file.name,
        before,
        after,
        restarts=file.restart,
        disables=file.disable,
        enables=after is not None and DisabledManifests(workspace.store).content(file.name) == after,
        metadata=file.metadata if before is None else None,
    )


def _successor(workspace: Workspace, change: FileChange) -> tuple[str, bytes] | None:
    if change.after is not None or not (effect := change.starting):
        return None
    return workspace.path_of(effect.file), ManagedFile(workspace.store, effect.file).read() or b""


def _notices(workspace: Workspace, plan: Plan, goes_back: bool) -> Iterator[str]:
    site, transaction = workspace.site, plan.transaction
    if (
        site.owner
        and site.is_live
        and any(one.old for one in transaction.effects)
        and apiserver_source_ready(site.owner) is False
    ):
        yield "the kubelet has not heard from the API server since it started, so it may need a restart to act on this"
    for change in transaction.rollouts:
        yield from _about_change(workspace, change, goes_back)
        # Those findings say it more exactly.
        if not (goes_back or any(finding.rule in UPGRADE_RULES for _, finding in plan.findings)):
            yield from _about_regeneration(workspace, change)
    if snapshot := snapshot_for(workspace, transaction):
        yield snapshot.notice


def _about_change(workspace: Workspace, change: FileChange, goes_back: bool) -> Iterator[str]:
    safeguards = safeguards_of(workspace, change)
    if workspace.site.is_live and any(effect.action is PodAction.RESTART for effect in change.effects):
        stopped = [safeguard for safeguard in safeguards if safeguard.old]
        yield from stopped[0].cost() if stopped else [restart_cost(change)]
    for safeguard in safeguards if goes_back else ():
        yield from (f"going back may be unsafe: {hazard}" for hazard in safeguard.reversed().hazards())


def _about_regeneration(workspace: Workspace, change: FileChange) -> Iterator[str]:
    warnings = [warning for effect in change.effects if (warning := _regenerated(workspace, effect))]
    if warnings and change.writes and change.after is not None and _is_first_edit(workspace, change.name):
        yield from warnings


def _regenerated(workspace: Workspace, effect: Effect) -> str | None:
    """Warns where another program will write the manifest anew."""
    if not (effect.old and effect.new):
        return None
    metadata = effect.old["metadata"]
    labels = metadata.get("labels", {})
    if metadata.get("namespace", "").startswith("openshift-") and "revision" in labels:
        return f"OpenShift writes {effect.file} anew at each revision; a lasting change goes through its operator"
    if labels.get("tier") != "control-plane":
        return None
    if "rke2" in workspace.store.directory.parts:
        return f"RKE2 writes {effect.file} anew at each restart; a lasting change goes in /etc/rancher/rke2/config.yaml"
    if metadata["name"] in PODS and labels.get("component") == metadata["name"]:
        return f"kubeadm writes {effect.file} anew at each upgrade; `manifestctl export-patches` makes this change last"
    return None


def _is_first_edit(workspace: Workspace, name: str) -> bool:
    """Whether no earlier command has given the file other content that stayed."""
    revisions = History(workspace.store, name).revisions()
    edits = (new for old, new in pairwise(revisions) if old.sha256 and new.sha256 not in (old.sha256, None))
    by_us = (one for one in edits if not one.is_observed and one.action is not Action.AUTO_ROLLBACK)
    return all(one.outcome is Outcome.ROLLED_BACK for one in by_us)
