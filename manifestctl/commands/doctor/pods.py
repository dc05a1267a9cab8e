"""Diagnoses from what the runtime has, held against the directory."""

import os
from collections.abc import Iterator
from contextlib import suppress

from manifestctl.checking.hosts import NodeHost
from manifestctl.commands.doctor.diagnosis import Diagnosis, diagnose
from manifestctl.components.api_server import ApiServer
from manifestctl.findings import Severity
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.health.judge import HealthState
from manifestctl.rules import against_node
from manifestctl.status.causes import runs
from manifestctl.status.overview import UNHEARD, Overview
from manifestctl.status.pod_status import FileState, PodStatus

# Beyond a rescan and the grace period: the kubelet retries late, and its calls to a dead API server hang.
SLACK_SECONDS = 90
DEFAULT_GRACE_SECONDS = 30


def missing_pods(overview: Overview) -> Iterator[Diagnosis]:
    for pod in overview.pods:
        if pod.state is FileState.MISSING:
            path = os.path.join(overview.site.directory, pod.file or "")
            yield diagnose(path, "component-missing", "error", f"{pod.pod} is missing", pod.reason, fix=pod.fix)


def pod_faults(overview: Overview, kubelet: Kubelet) -> Iterator[Diagnosis]:
    causes = {pod.caused_by for pod in overview.pods if pod.caused_by}
    for pod in overview.pods:
        path = os.path.join(kubelet.directory, pod.file) if pod.file else pod.pod or ""
        is_settled = _has_had_time(pod, kubelet, overview.time)
        findings = against_node.host_paths(pod.spec, NodeHost()) if pod.spec else ()
        unmountable = [finding for finding in findings if finding.severity == "error"]
        yield from (Diagnosis(path, fault) for fault in unmountable)
        if stale := list(_stale_symptoms(pod)):
            yield _stale(path, pod, stale, overview.apiserver_source_ready, is_settled and bool(kubelet.pid))
        if pod.state is HealthState.PENDING and (unmountable or not kubelet.pid):
            continue
        if pod.state is FileState.DISABLED and pod.pod in causes:
            yield diagnose(path, "component-missing", "error", f"{pod.pod} is disabled", fix=pod.reason)
        elif severity := _how_bad(pod, is_settled):
            # Without these, the node has no control plane, however early it is.
            is_vital = pod.pod in causes or runs(pod, ApiServer)
            yield _down(path, pod, "error" if is_vital else severity)


def _down(path: str, pod: PodStatus, severity: Severity) -> Diagnosis:
    message = f"{pod.pod} is {pod.state}"
    if pod.has_lost_lease and not pod.caused_by:
        return diagnose(path, "pod-down", "warning", message, pod.reason, fix=pod.fix)
    if not pod.caused_by:
        return diagnose(path, "pod-down", severity, message, pod.reason, name=pod.file or "")
    severity = severity if runs(pod, ApiServer) else "note"
    fix = f"mend {pod.caused_by} first, and then look again"
    return diagnose(path, "pod-down", severity, f"{message}, because {pod.caused_by} is down", pod.reason, fix=fix)


def _how_bad(pod: PodStatus, is_settled: bool) -> Severity | None:
    match pod.state:
        case HealthState.UNHEALTHY:
            return "error"
        case HealthState.CRASHING:
            return "error" if pod.restarts else "warning"
        case HealthState.PENDING:
            return "error" if is_settled else "warning"
        case HealthState.STARTING:
            return "warning" if pod.restarts else "note"
        case HealthState.HEALTHY | HealthState.RUNNING | HealthState.COMPLETED | HealthState.UNKNOWN:
            return None
        case FileState.REJECTED | FileState.IGNORED | FileState.ORPHANED | FileState.DISABLED | FileState.MISSING:
            # Other checks report these.
            return None


def _has_had_time(pod: PodStatus, kubelet: Kubelet, now: float) -> bool:
    changed = pod.changed or _last_change(kubelet.directory)
    grace = pod.spec["spec"].get("terminationGracePeriodSeconds", 0) if pod.spec else DEFAULT_GRACE_SECONDS
    return bool(now - max(changed, kubelet.started) > kubelet.rescan_seconds + grace + SLACK_SECONDS)


def _last_change(directory: str) -> float:
    """Returns the latest time at which a pod may have lost its file."""
    with suppress(OSError):
        return max([os.stat(directory).st_ctime, *(entry.stat().st_ctime for entry in os.scandir(directory))])
    return 0.0


def _has_no_file(pod: PodStatus) -> bool:
    return pod.sandbox is not None and pod.state in (FileState.ORPHANED, FileState.MISSING)


def _stale_symptoms(pod: PodStatus) -> Iterator[str]:
    if pod.instances > 1:
        yield f"{pod.instances} instances of {pod.pod} run side by side"
    if _has_no_file(pod):
        yield f"the sandbox of {pod.pod} outlives its manifest"
    if pod.differences:
        yield f"what runs as {pod.pod} differs from its file in: {', '.join(pod.differences)}"


def _stale(path: str, pod: PodStatus, symptoms: list[str], source_ready: bool | None, is_settled: bool) -> Diagnosis:
    """For a while after any change these symptoms are normal, unless the kubelet is known to be stuck."""
    sandbox = [f"sandbox {pod.sandbox.id[:13]} has the uid {pod.sandbox.uid}"] if pod.sandbox else []
    severity: Severity = "error" if is_settled else "warning"
    if source_ready is False:
        return diagnose(path, "stale-pod-kept", "error", *symptoms, *sandbox, UNHEARD)
    if pod.instances > 1 or (is_settled and (source_ready is None or _has_no_file(pod))):
        return diagnose(path, "stale-pod-kept", severity, *symptoms, *sandbox)
    # A pod without a file cannot be restarted.
    fix = "" if pod.spec else "wait, and look again with manifestctl status"
    return diagnose(path, "pod-outdated", severity, *symptoms, *sandbox, fix=fix, name=pod.file or "")
