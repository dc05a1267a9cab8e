"""Checks the node as a transaction would leave it, and decides whether the transaction may be written."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.directory import check_directory
from manifestctl.checking.file import CheckSettings, FileReport, placed, read_manifest, subject_of
from manifestctl.checking.hosts import PlannedHost
from manifestctl.checking.pod_files import is_read_by_a_pod
from manifestctl.checking.preflight import kubelet_down, preflight
from manifestctl.findings import Finding
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.rules import control_plane
from manifestctl.rules.config_files.file import check_alone
from manifestctl.rules.silence import unsilenced
from manifestctl.store.state import is_host_file
from manifestctl.upgrades.survey import Survey
from manifestctl.writing.model import FileChange, Request, Transaction, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.safeguards import safeguards_of

# A finding with the path of the manifest whose check gave it.
Located = tuple[str, Finding]


class PlanReview(NamedTuple):
    findings: tuple[Located, ...]
    blockers: tuple[Finding, ...] = ()
    refusal: str = ""


def review(
    workspace: Workspace, request: Request, requested: Sequence[FileChange], transaction: Transaction
) -> PlanReview:
    """Shows every finding of the files concerned, and of the others only those that the transaction brings in."""
    changes = {change.name: change for change in (*requested, *transaction.changes)}
    manifests = [change for change in changes.values() if change.is_manifest]
    workspace, earlier = _after_earlier(workspace, request)
    policy, planned = workspace.policy, workspace.planned(transaction).policy
    pending = earlier | {change.name: change.after for change in manifests}
    before = check_directory(workspace.site.directory, policy, earlier | {one.name: one.before for one in manifests})
    after = check_directory(workspace.site.directory, planned, pending)
    old, new = _findings(before), _findings(after)
    for change in (change for change in manifests if not change.is_idle):
        path = workspace.path_of(change.name)
        old += [(path, finding) for finding in _node_findings(workspace, policy, change.before, None)]
        new += [(path, finding) for finding in step_findings(workspace, change, planned)]
    for change in transaction.changes:
        if not (change.is_manifest or is_read_by_a_pod(workspace.site.directory, planned, change.name, pending)):
            old += _unread_file_findings(policy, change.name, change.before)
            new += _unread_file_findings(policy, change.name, change.after)
    added = list(_introduced(old, new))
    paths = set(map(workspace.path_of, changes))
    shown = tuple(one for one in new if one[0] in paths or one[1].path in paths or one in added)
    blockers, refusal = _objections(workspace, request, [one for one in after if one.name in changes], added)
    if not (refusal or workspace.options.force):
        blockers, refusal = _fatal_to_running_pod(workspace, transaction, shown)
    # These refuse nothing, not even an error: only the upgrade does the harm, and an edit is exported once it is made.
    upgrade = [
        (workspace.path_of(change.name), finding)
        for change in manifests
        for finding in upgrade_findings(workspace, change, is_ours=True)
    ]
    return PlanReview((*shown, *upgrade), blockers, refusal)


def step_findings(workspace: Workspace, change: FileChange, planned: CheckSettings) -> list[Finding]:
    """Finds what a manifest does not show by itself: the faults of the step, and those on this node and its cluster."""
    return [
        *_change_findings(change, workspace.policy, planned),
        *_node_findings(workspace, planned, change.after, change.before),
        *live_findings(workspace, change),
    ]


def upgrade_findings(workspace: Workspace, change: FileChange, is_ours: bool) -> tuple[Finding, ...]:
    if not change.writes or change.after is None:
        return ()
    survey = Survey(workspace.site, workspace.policy, workspace.store)
    return survey.of_change(change.name, change.before, change.after, is_ours)


def _after_earlier(workspace: Workspace, request: Request) -> tuple[Workspace, dict[str, bytes | None]]:
    """Returns a workspace that shows the host files which earlier requests write, and the manifests that they write."""
    if files := {name: content for name, content in request.earlier.items() if is_host_file(name)}:
        workspace = workspace._replace(policy=workspace.policy._replace(host=PlannedHost(workspace.policy.host, files)))
    return workspace, {name: content for name, content in request.earlier.items() if name not in files}


def _unread_file_findings(policy: CheckSettings, path: str, content: bytes | None) -> list[Located]:
    """A config that no pod reads yet is checked by itself."""
    findings = unsilenced(check_alone(content or b"", policy.release), None, policy.ignore)
    return [(path, finding._replace(path=path)) for finding in findings]


def _fatal_to_running_pod(
    workspace: Workspace, transaction: Transaction, findings: Sequence[Located]
) -> tuple[tuple[Finding, ...], str]:
    """An error that was there before does not hold up a pod that is down, but it must not kill one that runs."""
    if not (workspace.site.is_live and (node := workspace.node)):
        return (), ""
    for change in transaction.changes:
        if not (effect := change.starting) or effect.action is not PodAction.RESTART:
            continue
        path = workspace.path_of(effect.file)
        fatal = tuple(finding for where, finding in findings if where == path and finding.prevents_start)
        with suppress(RuntimeUnavailable):
            if fatal and not PodObserver(node, change).old_trouble():
                rules = ", ".join(dict.fromkeys(finding.rule for finding in fatal))
                return fatal, f"{effect.pod} runs now, but would not start again ({rules}); only --force overrides that"
    return (), ""


def live_findings(workspace: Workspace, change: FileChange) -> list[Finding]:
    return [finding for safeguard in safeguards_of(workspace, change) for finding in safeguard.findings()]


def _findings(reports: Sequence[FileReport]) -> list[Located]:
    return [(report.path, finding) for report in reports for finding in report.findings]


def _change_findings(change: FileChange, policy: CheckSettings, planned: CheckSettings) -> tuple[Finding, ...]:
    if change.before is None or change.after is None:
        return ()
    old, new = read_manifest(change.before, policy), read_manifest(change.after, planned)
    before, after = subject_of(old, policy), subject_of(new, planned)
    return placed(control_plane.change_advice(before, after), new, planned) if before and after else ()


def _node_findings(
    workspace: Workspace, policy: CheckSettings, content: bytes | None, replaced: bytes | None
) -> tuple[Finding, ...]:
    if not (kubelet := workspace.site.owner):
        return ()
    manifest, old = read_manifest(content or b"", policy), read_manifest(replaced or b"", policy)
    if manifest.verdict != "accepted":
        return () if kubelet.pid else (kubelet_down(kubelet),)
    findings = preflight(manifest.pod, kubelet, policy.host, old.pod if old.name else None)
    about_fields = placed([finding for finding in findings if finding.field], manifest, policy)
    return (*(finding for finding in findings if not finding.field), *about_fields)


def _introduced(old: Sequence[Located], new: Sequence[Located]) -> Iterator[Located]:
    """A fault that has only moved to another line or list index is not new."""
    known = Counter(_identity(*located) for located in old)
    for located in new:
        known[_identity(*located)] -= 1
        if known[_identity(*located)] < 0:
            yield located


def _identity(path: str, finding: Finding) -> tuple[object, ...]:
    keys = tuple(part for part in finding.field if isinstance(part, str))
    # Which files share a pod's name is told in the message, and taking one of three away is no new fault.
    message = "" if finding.rule == "duplicate-pod" else re.sub(r"line \d+|\[\d+\]", "", finding.message)
    return path, finding.path, finding.rule, finding.severity, keys, message


def _objections(
    workspace: Workspace, request: Request, reports: Sequence[FileReport], added: Sequence[Located]
) -> tuple[tuple[Finding, ...], str]:
    may_be_shadowed = {file.name for file in request.files if file.may_be_shadowed}
    for report in reports:
        if report.verdict == "rejected":
            return tuple(finding for finding in report.findings if finding.rejects), "the kubelet would reject it"
        if report.verdict == "shadowed" and report.name not in may_be_shadowed:
            refusal = f"another file defines {report.pod} and would shadow this one; manifestctl tidy takes strays out"
            return tuple(finding for finding in report.findings if finding.rule == "duplicate-pod"), refusal
    errors = tuple(finding for _, finding in added if finding.severity == "error")
    if errors and not workspace.options.force:
        rules = ", ".join(dict.fromkeys(finding.rule for finding in errors))
        return errors, f"the change brings in an error ({rules}), which only --force overrides"
    return (), ""
