"""Diagnoses the pods that run, their outdated files, and the kubelet's API server."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from manifestctl.checking.hosts import NodeHost
from manifestctl.commands.doctor.diagnosis import Diagnosis, diagnose
from manifestctl.components.api_server import ApiServer
from manifestctl.components.forms import is_digits
from manifestctl.findings import Finding, Severity
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.health.judge import HealthState
from manifestctl.node.kube_api.client import ApiUnreachable, api_get, read_kubeconfig
from manifestctl.node.kube_api.queries import ServerVersion, server_version
from manifestctl.pod.command_line import TRUE
from manifestctl.pod.mounts import Mounts
from manifestctl.rules import against_node, kube_vip
from manifestctl.status.causes import runs
from manifestctl.status.overview import UNHEARD, Overview
from manifestctl.status.pod_status import FileState, PodStatus

# Beyond a rescan and the grace period: the kubelet retries late, and its calls to a dead API server hang.
SLACK_SECONDS = 90
DEFAULT_GRACE_SECONDS = 30
# Each connection through a load balancer may reach another server.
ASKED_TIMES = 3
SELECTS_BY_CLUSTER_IP = 31
LEASE = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}"


def path_of(pod: PodStatus, overview: Overview) -> str:
    return os.path.join(overview.site.directory, pod.file) if pod.file else pod.pod or ""


def missing_pods(overview: Overview) -> Iterator[Diagnosis]:
    for pod in overview.pods:
        if pod.state is FileState.MISSING:
            path = path_of(pod, overview)
            yield diagnose(path, "component-missing", "error", f"{pod.pod} is missing", pod.reason, fix=pod.fix)


def pod_faults(overview: Overview, kubelet: Kubelet) -> Iterator[Diagnosis]:
    causes = {pod.caused_by for pod in overview.pods if pod.caused_by}
    for pod in overview.pods:
        path = path_of(pod, overview)
        is_settled = _has_had_time(pod, kubelet, overview.time)
        findings = against_node.host_paths(pod.spec, NodeHost()) if pod.spec else ()
        unmountable = [finding for finding in findings if finding.severity == "error"]
        yield from (Diagnosis(path, fault) for fault in unmountable)
        if stale := list(_stale_symptoms(pod)):
            yield _stale(path, pod, stale, overview.apiserver_source_ready, is_settled and bool(kubelet.pid))
        if pod.state is HealthState.PENDING and (unmountable or not kubelet.pid):
            continue
        if pod.state is FileState.DISABLED and pod.pod in causes:
            fix = _mend_first(pod) if pod.fault else pod.reason
            yield diagnose(path, "component-missing", "error", f"{pod.pod} is disabled", fix=fix)
        elif severity := _how_bad(pod, is_settled):
            # Without these, the node has no control plane, however early it is.
            is_vital = pod.pod in causes or runs(pod, ApiServer)
            yield _down(path, pod, "error" if is_vital else severity)


def _down(path: str, pod: PodStatus, severity: Severity) -> Diagnosis:
    message = f"{pod.pod} is {pod.state}"
    if pod.fault and not pod.caused_by:
        return diagnose(path, "pod-down", severity, message, pod.reason, fix=_mend_first(pod))
    if pod.has_lost_lease and not pod.caused_by:
        return diagnose(path, "pod-down", "warning", message, pod.reason, fix=pod.fix)
    if not pod.caused_by:
        return diagnose(path, "pod-down", severity, message, pod.reason, name=pod.file or "")
    severity = severity if runs(pod, ApiServer) else "note"
    because = f"{message}, because {pod.caused_by} is down"
    return diagnose(path, "pod-down", severity, because, pod.reason, fix=_mend_first(pod))._replace(as_effect=message)


def _mend_first(pod: PodStatus) -> str:
    return f"mend {pod.caused_by or (pod.fault and pod.fault.finding.rule)} first, and then look again"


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


def api_server(kubelet: Kubelet, pods: Sequence[PodStatus]) -> Iterator[Diagnosis]:
    server = server_version(kubelet)
    if server and server.trouble:
        message, evidence = "the kubelet's API server does not answer", f"{server.url}: {server.trouble}"
        found = diagnose(kubelet.kubeconfig, "api-server-unreachable", "warning", message, evidence)
        yield found._replace(as_effect="the kubelet has no API server, and stops no pod if it is restarted now")
    answers = [server, *(server_version(kubelet) for _ in range(1, ASKED_TIMES))] if server and server.version else []
    yield from _skew(kubelet, [answer for answer in answers if answer], pods)


def _skew(kubelet: Kubelet, answers: Sequence[ServerVersion], pods: Sequence[PodStatus]) -> Iterator[Diagnosis]:
    ours = _minor(kubelet.version)
    served = {f"{answer.url} answers as {answer.version}": _minor(answer.version) for answer in answers}
    older = {text: minor for text, minor in {**served, **dict(_images(pods))}.items() if 0 < minor < ours}
    if not older or not kubelet.kubeconfig:
        return
    oldest = min(older.values())
    rule = "api-server-too-old" if oldest < SELECTS_BY_CLUSTER_IP <= ours else "kubelet-newer-than-server"
    # The manifest's server may not be one that this kubelet reaches.
    is_spared = bool(served) and not older.keys() & served.keys()
    severity: Severity = "error" if rule == "api-server-too-old" and not is_spared else "warning"
    message = f"the kubelet is {kubelet.version}, and the API server only 1.{oldest}"
    yield diagnose(kubelet.kubeconfig, rule, severity, message, *{**served, **older})


def _images(pods: Sequence[PodStatus]) -> Iterator[tuple[str, int]]:
    for pod in pods:
        if (server := ApiServer.of(pod.spec or {})) and server.line.build:
            yield f"{pod.file} runs {server.line.container['image']}", server.line.build.version[1]


def _minor(version: str) -> int:
    match = re.match(r"v?1\.([0-9]{1,4})", version)
    return int(match[1]) if match else 0


def stale_files(directory: str, pods: Sequence[PodStatus]) -> Iterator[Diagnosis]:
    for pod in pods:
        if pod.outdated and pod.file and pod.pod:
            changed = f"{pod.pod} was started before {', '.join(pod.stale)} changed"
            message = changed if pod.stale else f"the loopback certificate of {pod.pod} needs a restart to be renewed"
            fix = f"manifestctl restart {pod.pod.partition('/')[2]}"
            finding = Finding("stale-file", "warning", message, (), fix, "it goes on with the old content")
            yield Diagnosis(os.path.join(directory, pod.file), finding)


def kube_vip_rights(directory: str, pods: Sequence[PodStatus]) -> Iterator[Diagnosis]:
    """Asks this node's API server for kube-vip's lease, with kube-vip's own kubeconfig."""
    for pod in pods:
        for vip in kube_vip.instances(pod.spec) if pod.spec else ():
            path = Mounts(pod.spec or {}, vip.container).host_path(kube_vip.KUBECONFIG)
            if path and vip.is_plain and _is_forbidden(vip, path):
                finding = Finding(
                    "kube-vip-access",
                    "error",
                    f"the API server forbids the user of {path} to read kube-vip's lease",
                    fix="on the first node, mount super-admin.conf in its place until `kubeadm init` has ended",
                    effect="kube-vip never leads, so the shared address stays down",
                )
                yield Diagnosis(os.path.join(directory, pod.file or ""), finding)


def _is_forbidden(vip: kube_vip.KubeVip, path: str) -> bool:
    kubeconfig, port = read_kubeconfig(path), vip.value("port") or "6443"
    is_elected = vip.value("cp_enable") in TRUE and vip.value("vip_leaderelection") in TRUE
    if not (kubeconfig and kubeconfig.has_credentials and is_elected and is_digits(port) and int(port) < 65536):
        return False
    lease = LEASE.format(vip.value("cp_namespace") or "kube-system", vip.value("vip_leasename") or "plndr-cp-lock")
    try:
        return api_get(kubeconfig, lease, via=("127.0.0.1", int(port))).status == 403
    except ApiUnreachable:
        return False
