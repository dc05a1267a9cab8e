"""Judges a change without writing anything: its faults, and what the kubelet will do."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from manifestctl.findings import Finding
from manifestctl.node.journal import has_heard
from manifestctl.node.kubelet import Kubelet, find_kubelet, find_stopped_kubelet
from manifestctl.node.preflight import kubelet_down, preflight
from manifestctl.node.runtime import Runtime
from manifestctl.node.watches import is_watching
from manifestctl.rules import control_plane
from manifestctl.store.revisions import History, digest
from manifestctl.store.slot import Slot
from manifestctl.workflows.check import FileReport, placed, read_manifest, subject_of
from manifestctl.workflows.effects import effects_of
from manifestctl.workflows.job import Change, Job, Method, Plan, Step
from manifestctl.workflows.notices import notices
from manifestctl.workflows.site import Site, same_place
from manifestctl.workflows.survey import check_directory

# An exchange leaves the pod stopped. Should we die then, this is the longest that it may wait for a rescan.
LONGEST_RESCAN = 20.0

Located = tuple[str, Finding]


def kubelet_of(site: Site) -> Kubelet | None:
    """The kubelet whose directory this is, also one that is down."""
    # Asked afresh, since an editor may have been open for long.
    kubelet = (find_kubelet() or site.kubelet._replace(pid=0)) if site.kubelet else find_stopped_kubelet()
    return kubelet if kubelet and kubelet.directory and same_place(kubelet.directory, site.directory) else None


def plan_change(job: Job, change: Change) -> Plan:
    path, current = os.path.join(job.site.directory, change.name), Slot(job.store, change.name).read()
    message = job.options.message or change.note
    step = Step(
        change.name, current, change.rewrite(current), change.action, message, bounces=change.action == "restart"
    )
    if step.before == step.after and (job.options.restart_kubelet or change.action == "rollback"):
        step = step._replace(bounces=step.bounces or is_stalled(job, change.name, current))
    before, after = _surveys(job, step)
    step = _with_effects(job, step, before, after)
    old, new = _findings(before), _findings(after)
    if not step.is_idle:
        old += [(path, finding) for finding in _node_findings(job, step.before, None)]
        new += [(path, finding) for finding in (*_advice(job, step), *_node_findings(job, step.after, step.before))]
    added = list(_introduced(old, new))
    shown = tuple(located for located in new if located[0] == path or located in added)
    ours = next((report for report in after if report.name == step.name), None)
    blockers, refusal = _objections(job, change, ours, [finding for _, finding in added])
    return Plan(path, step, shown, blockers, refusal, () if refusal else tuple(notices(job, step)), _heir(job, step))


def is_stalled(job: Job, name: str, content: bytes | None) -> bool:
    """Whether the kubelet has yet to try the last change, so that repeating that command should see it through."""
    latest, kubelet = History(job.store, name).latest(), kubelet_of(job.site)
    is_untried = latest and latest.stalled and latest.sha256 == digest(content)
    return bool(is_untried and kubelet and job.site.is_live and not has_heard(kubelet))


def _heir(job: Job, step: Step) -> tuple[str, bytes] | None:
    if step.after is not None or not (effect := step.starting):
        return None
    return os.path.join(job.site.directory, effect.file), Slot(job.store, effect.file).read() or b""


def judged(job: Job, step: Step) -> Step:
    """The step with its effects and its method, and with no objection heard."""
    return _with_effects(job, step, *_surveys(job, step))


def _surveys(job: Job, step: Step) -> tuple[list[FileReport], list[FileReport]]:
    return (
        check_directory(job.site.directory, job.policy, {step.name: step.before}),
        check_directory(job.site.directory, job.policy, {step.name: step.after}),
    )


def _with_effects(job: Job, step: Step, before: Sequence[FileReport], after: Sequence[FileReport]) -> Step:
    step = step._replace(effects=tuple(effects_of(step, before, after, job.policy)))
    effect = step.starting
    # Under the same uid the kubelet would only note the new spec, and leave the old container running.
    if effect and job.site.is_live and effect.keeps_uid:
        step = step._replace(bounces=step.after is not None)
    return step._replace(method=_method(job, step))


def _method(job: Job, step: Step) -> Method:
    effect, options = step.starting, job.options
    if not (effect and effect.verb == "restart" and len(step.effects) == 1 and job.site.is_live and options.wait):
        return "rename"
    is_own = effect.file == step.name and step.before is not None and _same_pod(job, step.before, effect.pod)
    is_plain = not (job.store.directory / step.name).is_symlink() or step.before == step.after
    is_allowed = options.swap == "auto" and job.site.rescan_seconds <= LONGEST_RESCAN
    # A kubelet whose watch is dead sees no event, and learns of either method only at its rescan.
    kubelet = kubelet_of(job.site)
    is_heard = kubelet and kubelet.pid and is_watching(kubelet) is not False
    return "exchange" if is_own and is_plain and is_allowed and is_heard else "rename"


def _same_pod(job: Job, content: bytes, pod: str) -> bool:
    return read_manifest(content, job.policy).name == pod


def _findings(reports: Sequence[FileReport]) -> list[Located]:
    return [(report.path, finding) for report in reports for finding in report.findings]


def _advice(job: Job, step: Step) -> tuple[Finding, ...]:
    if step.before is None or step.after is None:
        return ()
    old, new = read_manifest(step.before, job.policy), read_manifest(step.after, job.policy)
    before, after = subject_of(old, job.policy), subject_of(new, job.policy)
    return placed(control_plane.change_advice(before, after), new, job.policy) if before and after else ()


def _node_findings(job: Job, content: bytes | None, replaced: bytes | None) -> tuple[Finding, ...]:
    if not (kubelet := kubelet_of(job.site)):
        return ()
    manifest, old = read_manifest(content or b"", job.policy), read_manifest(replaced or b"", job.policy)
    if manifest.verdict != "accepted":
        return () if kubelet.pid else (kubelet_down(kubelet),)
    with Runtime.of(kubelet) as runtime:
        findings = preflight(manifest.pod, kubelet, runtime, old.pod if old.name else None)
    about_fields = placed([finding for finding in findings if finding.field], manifest, job.policy)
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
    job: Job, change: Change, ours: FileReport | None, added: Sequence[Finding]
) -> tuple[tuple[Finding, ...], str]:
    if ours and ours.verdict == "rejected":
        return tuple(finding for finding in ours.findings if finding.rejects), "the kubelet would reject it"
    if ours and ours.verdict == "shadowed" and not change.may_be_shadowed:
        refusal = f"another file defines {ours.pod} and would shadow this one; manifestctl tidy takes strays out"
        return tuple(finding for finding in ours.findings if finding.rule == "duplicate-pod"), refusal
    errors = tuple(finding for finding in added if finding.severity == "error")
    if errors and not job.options.force:
        rules = ", ".join(dict.fromkeys(finding.rule for finding in errors))
        return errors, f"the change brings in an error ({rules}), which only --force overrides"
    return (), ""
