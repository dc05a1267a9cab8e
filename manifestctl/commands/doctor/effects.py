"""Links each diagnosis of a node that is only an effect to its cause, so that the cause is reported once."""

import shlex
from collections.abc import Sequence

from manifestctl.commands.doctor.diagnosis import Diagnosis
from manifestctl.commands.doctor.pods import path_of
from manifestctl.components.api_server import ApiServer
from manifestctl.findings import Finding
from manifestctl.node.discovery.address import is_this_node
from manifestctl.node.health.judge import UP, HealthState
from manifestctl.node.kube_api.client import read_kubeconfig
from manifestctl.status.causes import runs
from manifestctl.status.overview import Overview
from manifestctl.status.pod_status import PodStatus

STATES = ("pod-down", "component-missing")


def with_effects(found: Sequence[Diagnosis], overview: Overview) -> list[Diagnosis]:
    pods = {path_of(pod, overview): pod for pod in reversed(overview.pods)}
    found = [_with_last_words(one, found, pods) for one in found]
    errors = {one.finding.rule: one.finding for one in found if one.finding.severity == "error"}
    own = {pod.pod: cause for path, pod in pods.items() if (cause := _own_cause(path, pod, found))}
    server = next((pod for pod in overview.pods if runs(pod, ApiServer) and pod.state not in UP), None)

    def root(pod: PodStatus) -> Finding | None:
        # An etcd that is no pod has no diagnosis, and the API server's names it.
        return own.get(pod.caused_by or pod.pod) or (own.get(server.pod) if server and pod.caused_by else None)

    def cause_of(one: Diagnosis) -> Finding | None:
        if one.finding.rule in STATES and one.path in pods:
            return root(pods[one.path])
        if one.finding.rule == "api-server-unreachable":
            kubeconfig = read_kubeconfig(one.path)
            return root(server) if server and kubeconfig and is_this_node(kubeconfig.host) else None
        if one.finding.rule == "stale-kubelet-socket":
            return errors.get("kubelet-down")
        # The log has linked it to a cause that the node shows too.
        return one.caused_by and errors.get(one.caused_by.rule)

    return [one._replace(caused_by=None if (cause := cause_of(one)) == one.finding else cause) for one in found]


def _own_cause(path: str, pod: PodStatus, found: Sequence[Diagnosis]) -> Finding | None:
    if pod.fault:
        return pod.fault.finding
    errors = [one.finding for one in found if one.path == path and one.finding.severity == "error"]
    # A container that runs has started in spite of these.
    fatal = [one for one in errors if one.prevents_start and pod.state is not HealthState.UNHEALTHY]
    return next(iter(fatal or [one for one in errors if one.rule in STATES]), None)


def _with_last_words(cause: Diagnosis, found: Sequence[Diagnosis], pods: dict[str, PodStatus]) -> Diagnosis:
    """A cause takes over the evidence of the pods that it brings down, and a fault of a manifest the way back."""
    for one in found:
        pod = pods.get(one.path) if one.finding.rule == "pod-down" and one is not cause else None
        if pod and not pod.caused_by and _own_cause(one.path, pod, found) == cause.finding:
            back = f"if a change caused this, manifestctl rollback {shlex.quote(pod.file or '')} undoes it"
            fix = cause.finding.fix if pod.fault else "; ".join(filter(None, (cause.finding.fix, back)))
            evidence = [*cause.evidence, *(f"{pod.pod}: {line}" for line in one.evidence)]
            cause = cause._replace(finding=cause.finding._replace(fix=fix), evidence=evidence)
    return cause
