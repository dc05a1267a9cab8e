"""Checks the node as a transaction would leave it, and decides whether the transaction may be written."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from manifestctl.checking.directory import check_directory
from manifestctl.checking.file import FileReport, Policy, placed, read_manifest, subject_of
from manifestctl.checking.hosts import PlannedHost
from manifestctl.checking.preflight import kubelet_down, preflight
from manifestctl.findings import Finding
from manifestctl.rules import control_plane
from manifestctl.writing.model import FileChange, Request, Transaction, Workspace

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
    policy = planned = workspace.policy
    if host_files := {change.name: change.after for change in transaction.changes if not change.is_manifest}:
        planned = policy._replace(host=PlannedHost(policy.host, host_files))
    before = check_directory(workspace.site.directory, policy, {change.name: change.before for change in manifests})
    after = check_directory(workspace.site.directory, planned, {change.name: change.after for change in manifests})
    old, new = _findings(before), _findings(after)
    for change in (change for change in manifests if not change.is_idle):
        path = workspace.path_of(change.name)
        old += [(path, finding) for finding in _node_findings(workspace, policy, change.before, None)]
        new += [(path, finding) for finding in _change_findings(change, policy, planned)]
        new += [(path, finding) for finding in _node_findings(workspace, planned, change.after, change.before)]
    added = list(_introduced(old, new))
    paths = set(map(workspace.path_of, changes))
    shown = tuple(located for located in new if located[0] in paths or located in added)
    return PlanReview(shown, *_objections(workspace, request, [one for one in after if one.name in changes], added))


def _findings(reports: Sequence[FileReport]) -> list[Located]:
    return [(report.path, finding) for report in reports for finding in report.findings]


def _change_findings(change: FileChange, policy: Policy, planned: Policy) -> tuple[Finding, ...]:
    if change.before is None or change.after is None:
        return ()
    old, new = read_manifest(change.before, policy), read_manifest(change.after, planned)
    before, after = subject_of(old, policy), subject_of(new, planned)
    return placed(control_plane.change_advice(before, after), new, planned) if before and after else ()


def _node_findings(
    workspace: Workspace, policy: Policy, content: bytes | None, replaced: bytes | None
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
