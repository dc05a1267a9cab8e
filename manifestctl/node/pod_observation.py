"""Collects from the live node what `pod_health` judges."""

from collections.abc import Collection

from manifestctl.findings import Json
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.fatal_line import fatal_line_in
from manifestctl.node.pod_health import PodObservation, start_up_seconds
from manifestctl.node.probes import pod_address, run_probes
from manifestctl.node.runtime import ContainerState, Generation, Runtime
from manifestctl.pod.containers import lasting_containers


def observe_pod(
    pod: Json,
    generation: Generation,
    runtime: Runtime,
    kubelet: Kubelet,
    now: float,
    started_up: Collection[str] | None = None,
) -> PodObservation:
    """Runs each probe of the running containers once, and reads the logs of those that have ended.

    The kubelet drops a startup probe once it has passed. `started_up` has the ids of the containers for which that
    was seen. Without it, a container that has outlived the time for its start is taken to have passed.
    """
    address = pod_address(pod, generation.sandbox.id, runtime, kubelet)
    probes = {}
    for spec in lasting_containers(pod):
        container = generation.latest(spec["name"])
        if container is None or container.state is not ContainerState.RUNNING:
            continue
        if started_up is None:
            has_started_up = now - container.started >= start_up_seconds(spec)
        else:
            has_started_up = container.id in started_up
        probed = {key: value for key, value in spec.items() if not (has_started_up and key == "startupProbe")}
        probes[container.id] = run_probes(probed, container, address, runtime)
    ended = (one for one in generation.containers if one.state is ContainerState.EXITED)
    return PodObservation(generation, now, probes, {one.id: fatal_line_in(one.log_path) for one in ended})
