"""Judges a change without writing anything: its faults, and what the kubelet will do."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from manifestctl.checking.directory import check_directory
from manifestctl.checking.file import FileReport, placed, read_manifest, subject_of
from manifestctl.checking.preflight import kubelet_down, preflight
from manifestctl.findings import Finding
from manifestctl.node.journal import has_heard
from manifestctl.node.watches import is_watching
from manifestctl.rules import control_plane
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.revisions import History, digest
from manifestctl.writing.effects import effects_of
from manifestctl.writing.model import Change, FileChange, Method, Plan, Workspace
from manifestctl.writing.notices import notices
from manifestctl.writing.timing import LONGEST_RESCAN

Located = tuple[str, Finding]


def plan_change(workspace: Workspace, change: Change) -> Plan:
    path, current = (
        os.path.join(workspace.site.directory, change.name),
        ManagedFile(workspace.store, change.name).read(),
    )
    message = workspace.options.message or change.note
    step = FileChange(
        change.name, current, change.rewrite(current), change.action, message, restarts=change.action == "restart"
    )
    if step.before == step.after and (workspace.options.restart_kubelet or change.action == "rollback"):
        step = step._replace(restarts=step.restarts or is_stalled(workspace, change.name, current))
    before, after = _surveys(workspace, step)
    step = _with_effects(workspace, step, before, after)
    old, new = _findings(before), _findings(after)
    if not step.is_idle:
        old += [(path, finding) for finding in _node_findings(workspace, step.before, None)]
        new += [
            (path, finding)
            for finding in (*_advice(workspace, step), *_node_findings(workspace, step.after, step.before))
        ]
    added = list(_introduced(old, new))
    shown = tuple(located for located in new if located[0] == path or located in added)
    ours = next((report for report in after if report.name == step.name), None)
    blockers, refusal = _objections(workspace, change, ours, [finding for _, finding in added])
    return Plan(
        path, step, shown, blockers, refusal, () if refusal else tuple(notices(workspace, step)), _heir(workspace, step)
    )


def is_stalled(workspace: Workspace, name: str, content: bytes | None) -> bool:
    """Whether the kubelet has yet to try the last change, so that repeating that command should see it through."""
    latest, kubelet = History(workspace.store, name).latest(), workspace.site.owner
    is_untried = latest and latest.stalled and latest.sha256 == digest(content)
    return bool(is_untried and kubelet and workspace.site.is_live and not has_heard(kubelet))


def _heir(workspace: Workspace, step: FileChange) -> tuple[str, bytes] | None:
    if step.after is not None or not (effect := step.starting):
        return None
    return os.path.join(workspace.site.directory, effect.file), ManagedFile(workspace.store, effect.file).read() or b""


def judged(workspace: Workspace, step: FileChange) -> FileChange:
    """The step with its effects and its method, and with no objection heard."""
    return _with_effects(workspace, step, *_surveys(workspace, step))


def _surveys(workspace: Workspace, step: FileChange) -> tuple[list[FileReport], list[FileReport]]:
    return (
        check_directory(workspace.site.directory, workspace.policy, {step.name: step.before}),
        check_directory(workspace.site.directory, workspace.policy, {step.name: step.after}),
    )


def _with_effects(
    workspace: Workspace, step: FileChange, before: Sequence[FileReport], after: Sequence[FileReport]
) -> FileChange:
    step = step._replace(effects=tuple(effects_of(step, before, after, workspace.policy)))
    effect = step.starting
    # Under the same uid the kubelet would only note the new spec, and leave the old container running.
    if effect and workspace.site.is_live and effect.keeps_uid:
        step = step._replace(restarts=step.after is not None)
    return step._replace(method=_method(workspace, step))


def _method(workspace: Workspace, step: FileChange) -> Method:
    effect, options = step.starting, workspace.options
    if not (effect and effect.verb == "restart" and len(step.effects) == 1 and workspace.site.is_live and options.wait):
        return "rename"
    is_own = effect.file == step.name and step.before is not None and _same_pod(workspace, step.before, effect.pod)
    is_plain = not (workspace.store.directory / step.name).is_symlink() or step.before == step.after
    is_allowed = options.swap == "auto" and workspace.site.rescan_seconds <= LONGEST_RESCAN
    # A kubelet whose watch is dead sees no event, and learns of either method only at its rescan.
    kubelet = workspace.site.owner
    is_heard = kubelet and kubelet.pid and is_watching(kubelet) is not False
    return "exchange" if is_own and is_plain and is_allowed and is_heard else "rename"


def _same_pod(workspace: Workspace, content: bytes, pod: str) -> bool:
    return read_manifest(content, workspace.policy).name == pod


def _findings(reports: Sequence[FileReport]) -> list[Located]:
    return [(report.path, finding) for report in reports for finding in report.findings]


def _advice(workspace: Workspace, step: FileChange) -> tuple[Finding, ...]:
    if step.before is None or step.after is None:
        return ()
    old, new = read_manifest(step.before, workspace.policy), read_manifest(step.after, workspace.policy)
    before, after = subject_of(old, workspace.policy), subject_of(new, workspace.policy)
    return placed(control_plane.change_advice(before, after), new, workspace.policy) if before and after else ()


def _node_findings(workspace: Workspace, content: bytes | None, replaced: bytes | None) -> tuple[Finding, ...]:
    if not (kubelet := workspace.site.owner):
        return ()
    manifest, old = read_manifest(content or b"", workspace.policy), read_manifest(replaced or b"", workspace.policy)
    if manifest.verdict != "accepted":
        return () if kubelet.pid else (kubelet_down(kubelet),)
    findings = preflight(manifest.pod, kubelet, workspace.policy.host, old.pod if old.name else None)
    about_fields = placed([finding for finding in findings if finding.field], manifest, workspace.policy)
    return (*(finding for finding in findings if not finding.field), *about_fields)


def _introduced(old: Sequence[Located], new: Sequence[Located]) -> Iterator[Located]:
    """A fault that has only moved to another line or list index is not new."""

    def essence(path: str, finding: Finding) -> tuple[object, ...]:
        keys = tuple(part for part in finding.field if isinstance(part, str))
        # Which files share a pod's name is told in the message, and taking one of three away is no new fault.
        message = "" if finding.rule == "duplicate-pod" else re.sub(r"line \d+|\[\d+\]", "", finding.message)
        return path, finding.rule, finding.severity, keys, message

    known = Counter(essence(*located) for located in old)
    for located in new:
        known[essence(*located)] -= 1
        if known[essence(*located)] < 0:
            yield located


def _objections(
    workspace: Workspace, change: Change, ours: FileReport | None, added: Sequence[Finding]
) -> tuple[tuple[Finding, ...], str]:
    if ours and ours.verdict == "rejected":
        return tuple(finding for finding in ours.findings if finding.rejects), "the kubelet would reject it"
    if ours and ours.verdict == "shadowed" and not change.may_be_shadowed:
        refusal = f"another file defines {ours.pod} and would shadow this one; manifestctl tidy takes strays out"
        return tuple(finding for finding in ours.findings if finding.rule == "duplicate-pod"), refusal
    errors = tuple(finding for finding in added if finding.severity == "error")
    if errors and not workspace.options.force:
        rules = ", ".join(dict.fromkeys(finding.rule for finding in errors))
        return errors, f"the change brings in an error ({rules}), which only --force overrides"
    return (), ""
