"""Diagnoses from what the runtime has, held against the directory."""

import os
from collections.abc import Iterator
from contextlib import suppress

from manifestctl.checking.hosts import NodeHost
from manifestctl.checking.overview import UNHEARD, Overview
from manifestctl.checking.pod_status import FileState, PodStatus
from manifestctl.commands.doctor.diagnosis import Diagnosis, diagnose
from manifestctl.findings import Severity
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.pod_health import HealthState
from manifestctl.rules import against_node

# Beyond a rescan and the grace period: the kubelet retries late, and its calls to a dead API server hang.
SLACK_SECONDS = 90
DEFAULT_GRACE_SECONDS = 30


def pod_faults(overview: Overview, kubelet: Kubelet) -> Iterator[Diagnosis]:
    for pod in overview.pods:
        path = os.path.join(kubelet.directory, pod.file) if pod.file else pod.pod or ""
        is_settled = _has_had_time(pod, kubelet, overview.time)
        unmountable = (
            [fault for fault in against_node.host_paths(pod.spec, NodeHost()) if fault.severity == "error"]
            if pod.spec
            else []
        )
        yield from (Diagnosis(path, fault) for fault in unmountable)
        if stale := list(_stale_symptoms(pod)):
            yield _stale(path, pod, stale, overview.heard, is_settled and bool(kubelet.pid))
        is_explained = pod.state is HealthState.PENDING and (unmountable or not kubelet.pid)
        if not is_explained and (severity := _how_bad(pod, is_settled)):
            yield diagnose(path, "pod-down", severity, f"{pod.pod} is {pod.state}", pod.reason)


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
        case FileState.REJECTED | FileState.IGNORED | FileState.ORPHANED | FileState.DISABLED:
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


def _stale_symptoms(pod: PodStatus) -> Iterator[str]:
    if pod.generations > 1:
        yield f"{pod.generations} generations of {pod.pod} run side by side"
    if pod.state is FileState.ORPHANED:
        yield f"the sandbox of {pod.pod} outlives its manifest"
    if pod.differences:
        yield f"what runs as {pod.pod} differs from its file in: {', '.join(pod.differences)}"


def _stale(path: str, pod: PodStatus, symptoms: list[str], heard: bool | None, is_settled: bool) -> Diagnosis:
    """For a while after any change these symptoms are normal, unless the kubelet is known to be stuck."""
    sandbox = [f"sandbox {pod.sandbox.id[:13]} has the uid {pod.sandbox.uid}"] if pod.sandbox else []
    if heard is False:
        return diagnose(path, "stale-pod-kept", "error", symptoms[0], *symptoms[1:], *sandbox, UNHEARD)
    if pod.generations > 1 or (is_settled and (heard is None or pod.state is FileState.ORPHANED)):
        return diagnose(
            path, "stale-pod-kept", "error" if is_settled else "warning", symptoms[0], *symptoms[1:], *sandbox
        )
    return diagnose(path, "pod-outdated", "error" if is_settled else "warning", symptoms[0], *symptoms[1:], *sandbox)
