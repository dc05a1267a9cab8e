"""Holds one pod's manifest against what the runtime has under its name."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from manifestctl.checking.hosts import NodeHost
from manifestctl.commands.status.containers import ContainerStatus, State, container_status
from manifestctl.findings import Json
from manifestctl.node.journal import kubelet_complaint
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.matching import differences
from manifestctl.node.probes import pod_address
from manifestctl.node.runtime import Generation, Runtime, Sandbox
from manifestctl.pod.containers import containers_of
from manifestctl.rules import against_node
from manifestctl.store.revisions import Revision

UP = ("healthy", "running", "completed")


class PodStatus(NamedTuple):
    """`pod` is None for a file that names none, and `file` for a pod that has lost its own.

    Beyond the states of containers there are `rejected`, `ignored`, `orphaned` and `disabled`. `differences` is
    None where nothing could be compared. `generations` counts the versions of the pod that run side by side.
    """

    pod: str | None
    file: str | None
    state: str
    reason: str = ""
    shadowed: tuple[str, ...] = ()
    containers: tuple[ContainerStatus, ...] = ()
    sandbox: Sandbox | None = None
    differences: tuple[str, ...] | None = None
    generations: int = 0
    spec: Json | None = None
    changed: float = 0.0
    changes: tuple[Revision, ...] = ()

    @property
    def restarts(self) -> int:
        return sum(container.latest.attempt for container in self.containers if container.latest)

    @property
    def is_fine(self) -> bool:
        return self.state in (*UP, "disabled", "unknown") and not self.differences and self.generations < 2


def observe(
    status: PodStatus, pod: Json, generations: Sequence[Generation], kubelet: Kubelet, runtime: Runtime
) -> PodStatus:
    """`status` comes with what the directory says. `generations` are oldest first."""
    if not generations:
        return status._replace(state="pending", reason=_why_pending(status, pod, kubelet, runtime))
    current = max(generations, key=lambda one: (one.is_running, one.sandbox.ready, one.sandbox.created))
    unlike = tuple(dict.fromkeys(_differences(pod, current, runtime)))
    containers = tuple(_containers(pod, current, unlike, kubelet, runtime))
    worst = min(containers, key=lambda container: get_args(State).index(container.state))
    return status._replace(
        state=worst.state,
        reason=_why_pending(status, pod, kubelet, runtime) if worst.state == "pending" else worst.reason,
        containers=containers,
        sandbox=current.sandbox,
        differences=unlike if unlike or current.containers else None,
        generations=len({one.sandbox.uid for one in generations if one.is_running}),
    )


def _containers(
    pod: Json, current: Generation, unlike: Sequence[str], kubelet: Kubelet, runtime: Runtime
) -> Iterator[ContainerStatus]:
    address = pod_address(pod, current.sandbox.id, runtime, kubelet)
    always = pod["spec"].get("restartPolicy", "Always") == "Always"
    main_names = {spec["name"] for spec in pod["spec"]["containers"]}
    is_initialised = any(container.name in main_names for container in current.containers)
    specs = {spec["name"]: (field[1] == "initContainers", spec) for field, spec in containers_of(pod)}
    if unlike and current.containers:
        # The file's probes say nothing about another version of the pod.
        names = [container.name for container in current.containers]
        specs = {name: (specs.get(name, (False,))[0], {"name": name}) for name in names}
    for name, (is_init, spec) in specs.items():
        attempts = [container for container in current.containers if container.name == name]
        is_step = is_init and spec.get("restartPolicy") != "Always"
        if is_step and is_initialised:
            continue
        status = container_status(spec, attempts, is_init or not always, address, runtime)
        if is_step and status.state != "completed":
            yield (
                status._replace(state="starting", reason=f"{name} initialises the pod")
                if status.state in UP
                else status
            )
            return
        yield status


def _differences(pod: Json, current: Generation, runtime: Runtime) -> Iterator[str]:
    specs = {spec["name"]: spec for _, spec in containers_of(pod)}
    for name, container in {container.name: container for container in current.containers}.items():
        yield from differences(pod, specs[name], container, runtime) if name in specs else ["containers"]
    if _own(current.sandbox.labels) != _own(pod["metadata"].get("labels", {})):
        yield "labels"
    # Runtimes add annotations of their own.
    if not _own(pod["metadata"].get("annotations", {})) <= _own(current.sandbox.annotations):
        yield "annotations"


def _own(pairs: Mapping[str, str]) -> set[tuple[str, str]]:
    added = ("io.kubernetes.", "io.cri-containerd.", "kubernetes.io/config.")
    return {(key, value or "") for key, value in pairs.items() if not key.startswith(added)}


def _why_pending(status: PodStatus, pod: Json, kubelet: Kubelet, runtime: Runtime) -> str:
    if not kubelet.pid:
        return "the kubelet is not running"
    for finding in against_node.host_paths(pod, NodeHost()):
        if finding.severity == "error":
            return finding.message
    if complaint := kubelet_complaint(kubelet, status.pod or "", max(status.changed, kubelet.started)):
        return complaint
    for finding in against_node.images(pod, NodeHost(kubelet)):
        return finding.message
    return "the kubelet has not started it yet"
