"""Collects from the live node what `pod_health` judges."""

from collections.abc import Collection

from manifestctl.findings import Json
from manifestctl.node.clock import SYSTEM_CLOCK, Clock
from manifestctl.node.fatal_line import fatal_line_in
from manifestctl.node.journal import failed_hooks
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.pod_health import PodObservation, pod_health, start_up_seconds
from manifestctl.node.post_start import is_hook_running, post_start_hook
from manifestctl.node.probes import pod_address, run_probes
from manifestctl.node.runtime import ContainerState, Generation, Runtime
from manifestctl.pod.containers import lasting_containers

PATIENCE_SECONDS, RETRY_SECONDS = 3.0, 1.0
# A program that ended well has no fatal line, and one that got SIGKILL had no time for it.
SILENT_CODES = (0, 137)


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
    probes, running_hooks = {}, set()
    for spec in lasting_containers(pod):
        container = generation.latest(spec["name"])
        if container is None or container.state is not ContainerState.RUNNING:
            continue
        if is_hook_running(spec, container, kubelet, now):
            running_hooks.add(container.id)
            continue
        if started_up is None:
            has_started_up = now - container.started >= start_up_seconds(spec)
        else:
            has_started_up = container.id in started_up
        probed = {key: value for key, value in spec.items() if not (has_started_up and key == "startupProbe")}
        probes[container.id] = run_probes(probed, container, address, runtime, kubelet.gates)
    ended = (one for one in generation.containers if one.state is ContainerState.EXITED)
    fatal_lines = {one.id: fatal_line_in(one.log_path) for one in ended if one.exit_code not in SILENT_CODES}
    hook_errors = {}
    if any(map(post_start_hook, lasting_containers(pod))):
        hook_errors = failed_hooks(kubelet, generation.sandbox.pod(kubelet.node_name), generation.sandbox.created)
    return PodObservation(generation, now, probes, fatal_lines, running_hooks, hook_errors)


def observe_patiently(
    pod: Json, generation: Generation, runtime: Runtime, kubelet: Kubelet, clock: Clock = SYSTEM_CLOCK
) -> PodObservation:
    """Tries a failing probe up to failureThreshold times, as the kubelet does, but without waiting whole periods."""
    deadline, failures = clock.monotonic() + PATIENCE_SECONDS, 0
    while True:
        seen = observe_pod(pod, generation, runtime, kubelet, clock.time())
        worst = pod_health(pod, seen).worst
        if worst.probe is None or worst.probe.passed is None or worst.probe.impostor or worst.is_premature:
            return seen
        failures += 1
        spec = next(spec for spec in lasting_containers(pod) if spec["name"] == worst.name)
        if failures >= spec[worst.probe.kind]["failureThreshold"] or clock.monotonic() >= deadline:
            return seen
        clock.sleep(RETRY_SECONDS)
