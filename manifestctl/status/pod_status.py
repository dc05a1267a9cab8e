"""Holds one pod's manifest against what the runtime has under its name."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from manifestctl.checking.hosts import NodeHost
from manifestctl.enums import StrEnum
from manifestctl.findings import Finding, Json
from manifestctl.node.cri import PodInstance, Runtime, Sandbox
from manifestctl.node.health.activity import activity_of
from manifestctl.node.health.judge import ContainerHealth, HealthState, PodObservation, pod_health
from manifestctl.node.health.matching import differences, uncompared
from manifestctl.node.health.observe import observe_patiently
from manifestctl.node.kube_api.queries import admission_refusal
from manifestctl.node.kube_api.users import ApiUser
from manifestctl.node.logs.journal import kubelet_complaint
from manifestctl.node.node import Node
from manifestctl.pod.containers import containers_of
from manifestctl.rules import against_node
from manifestctl.status.host_files import Expiry, Loopback, loopback_certificate, stale_paths
from manifestctl.status.outside_changes import OutsideChange
from manifestctl.store.revisions import Revision

AFTER_LOST_LEASE = (
    "it lost its lease, as when the API server is away, and the kubelet restarts it within 5 minutes;"
    " if that recurs, look at the API server and etcd"
)


class FileState(StrEnum):
    """The state of a pod that has no accepted file in the directory."""

    REJECTED = "rejected"
    IGNORED = "ignored"
    ORPHANED = "orphaned"
    DISABLED = "disabled"
    MISSING = "missing"


class Fault(NamedTuple):
    """A fault in the host's data or certificates. `paths` are the files that it stands for."""

    finding: Finding
    evidence: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class PodStatus(NamedTuple):
    """`pod` is None for a file that names none, and `file` for a pod that has lost its own.

    `differences` is None where not all could be compared. `instances` counts the versions of the pod that run side
    by side. `caused_by` names what this pod is down for want of, and `fault` is one that keeps it down.
    `changes` are our last, and `is_superseded` is set where the files are no longer as those left them.
    """

    pod: str | None
    file: str | None
    state: HealthState | FileState
    reason: str = ""
    fix: str = ""
    caused_by: str | None = None
    shadowed: tuple[str, ...] = ()
    containers: tuple[ContainerHealth, ...] = ()
    sandbox: Sandbox | None = None
    differences: tuple[str, ...] | None = None
    instances: int = 0
    spec: Json | None = None
    changed: float = 0.0
    changes: tuple[Revision, ...] = ()
    stale: tuple[str, ...] = ()
    expiry: Expiry | None = None
    loopback: Loopback | None = None
    fault: Fault | None = None
    outside: OutsideChange | None = None
    is_superseded: bool = False

    @property
    def restarts(self) -> int:
        return sum(container.latest.attempt for container in self.containers if container.latest)

    @property
    def has_lost_lease(self) -> bool:
        return any(container.has_lost_lease for container in self.containers)

    @property
    def outdated(self) -> tuple[str, ...]:
        """Names all that only a restart would renew."""
        return (*self.stale, *(["loopback certificate"] if self.loopback and self.loopback.is_due else []))

    @property
    def is_fine(self) -> bool:
        match self.state:
            case HealthState.HEALTHY | HealthState.RUNNING | HealthState.COMPLETED | HealthState.UNKNOWN:
                return not self.differences and self.instances < 2
            case FileState.DISABLED:
                return True
            case HealthState.CRASHING | HealthState.UNHEALTHY | HealthState.PENDING | HealthState.STARTING:
                return False
            case FileState.REJECTED | FileState.IGNORED | FileState.ORPHANED | FileState.MISSING:
                return False


def with_runtime(
    status: PodStatus,
    pod: Json,
    instances: Sequence[PodInstance],
    node: Node,
    users: Sequence[ApiUser],
) -> PodStatus:
    """Adds what runs to `status`, which has what the directory says. `instances` are oldest first."""
    if not instances:
        return status._replace(state=HealthState.PENDING, reason=_why_pending(status, pod, node))
    current = max(instances, key=lambda one: (one.is_running, one.sandbox.ready, one.sandbox.created))
    if _has_refused_successor(status, current, node):
        return status._replace(state=HealthState.PENDING, reason=_why_pending(status, pod, node))
    unlike = tuple(dict.fromkeys(_differences(pod, current, node.runtime)))
    # The file's probes say nothing about another version of the pod.
    judged = _as_found(pod, current) if unlike and current.containers else pod
    seen = observe_patiently(judged, current, node)
    if pod_health(judged, seen).state in (HealthState.HEALTHY, HealthState.RUNNING):
        seen = seen._replace(activity=activity_of(judged, current, node, users))
    health = pod_health(judged, seen)
    reason = health.worst.reason
    if health.state is HealthState.PENDING:
        reason = _why_pending(status, pod, node)
    return status._replace(
        state=health.state,
        reason=reason,
        fix=_advice(health.worst, status.fix),
        containers=health.containers,
        sandbox=current.sandbox,
        differences=unlike if unlike or _is_compared(pod, current) else None,
        instances=_count_running(instances),
        stale=stale_paths(pod, current.containers, node),
        loopback=loopback_certificate(pod, current.containers, NodeHost()),
    )


def _has_refused_successor(status: PodStatus, current: PodInstance, node: Node) -> bool:
    """The runtime keeps the stopped pod for a while, and its end is no crash."""
    is_replaced = not (current.is_running or current.sandbox.ready) and status.changed > current.sandbox.created
    since = max(status.changed, node.kubelet.started)
    return is_replaced and bool(node.kubelet.pid) and admission_refusal(node, status.pod or "", since) is not None


def _advice(worst: ContainerHealth, start_fault: str) -> str:
    if worst.has_lost_lease:
        return start_fault or AFTER_LOST_LEASE
    # A container that has crashed has said why by itself.
    return "" if worst.state is HealthState.CRASHING else start_fault


def orphan(name: str | None, instances: Sequence[PodInstance]) -> PodStatus:
    """Describes a pod that the runtime still has although no accepted file defines it."""
    newest = instances[-1]
    pod = _as_found({"spec": {"restartPolicy": "Never", "containers": []}}, newest)
    remains = "it still runs" if newest.is_running else "its sandbox remains"
    return PodStatus(
        name,
        None,
        FileState.ORPHANED,
        f"{remains}, but no accepted file defines it",
        containers=pod_health(pod, PodObservation(newest, time.time())).containers,
        sandbox=newest.sandbox,
        instances=_count_running(instances),
    )


def _count_running(instances: Sequence[PodInstance]) -> int:
    return len({one.sandbox.uid for one in instances if one.is_running})


def _as_found(pod: Json, instance: PodInstance) -> Json:
    """Returns `pod` with the containers that the runtime has in place of its own, and without probes."""
    inits = {spec["name"]: spec.get("restartPolicy") for spec in pod["spec"].get("initContainers", ())}
    names = dict.fromkeys(container.name for container in instance.containers)
    containers = {
        "initContainers": [{"name": name, "restartPolicy": inits[name]} for name in names if name in inits],
        "containers": [{"name": name} for name in names if name not in inits],
    }
    return {"spec": {**pod["spec"], **containers}}


def _differences(pod: Json, current: PodInstance, runtime: Runtime) -> Iterator[str]:
    specs = {spec["name"]: spec for _, spec in containers_of(pod)}
    for name, container in {container.name: container for container in current.containers}.items():
        yield from differences(pod, specs[name], container, runtime) if name in specs else ["containers"]
    if _own(current.sandbox.labels) != _own(pod["metadata"].get("labels", {})):
        yield "labels"
    # Runtimes add annotations of their own.
    if not _own(pod["metadata"].get("annotations", {})) <= _own(current.sandbox.annotations):
        yield "annotations"


def _is_compared(pod: Json, current: PodInstance) -> bool:
    """Tells whether the runtime showed enough of every container to say that it matches."""
    latest = [(spec, one) for _, spec in containers_of(pod) if (one := current.latest(spec["name"]))]
    return bool(latest) and not any(uncompared(spec, container) for spec, container in latest)


def _own(pairs: Mapping[str, str]) -> set[tuple[str, str]]:
    added = ("io.kubernetes.", "io.cri-containerd.", "kubernetes.io/config.")
    return {(key, value or "") for key, value in pairs.items() if not key.startswith(added)}


def _why_pending(status: PodStatus, pod: Json, node: Node) -> str:
    kubelet = node.kubelet
    if not kubelet.pid:
        return "the kubelet is not running"
    for finding in against_node.host_paths(pod, NodeHost()):
        if finding.severity == "error":
            return finding.message
    since = max(status.changed, kubelet.started)
    if refusal := admission_refusal(node, status.pod or "", since):
        return f"the kubelet refuses to admit it: {refusal}"
    if complaint := kubelet_complaint(kubelet, status.pod or "", since):
        return complaint
    for finding in against_node.images(pod, NodeHost(kubelet)):
        return finding.message
    return "the kubelet has not started it yet"
