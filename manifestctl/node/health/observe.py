"""Collects from the live node what `pod_health` judges."""

from collections.abc import Collection, Iterator

from manifestctl.findings import Json
from manifestctl.node import proc
from manifestctl.node.cri import Container, ContainerState, PodInstance
from manifestctl.node.health.judge import PodObservation, pod_health, start_up_seconds
from manifestctl.node.logs.fatal_line import fatal_line_in
from manifestctl.node.logs.journal import failed_hooks
from manifestctl.node.node import Node
from manifestctl.node.probes.run import pod_address, run_probes
from manifestctl.pod.containers import lasting_containers, post_start_hook

PATIENCE_SECONDS, RETRY_SECONDS = 3.0, 1.0
# A program that ended well has no fatal line, and one that got SIGKILL had no time for it.
SILENT_CODES = (0, 137)
# The kubelet runs the hook right after the start. A command that began later is a probe's or a user's.
LATEST_START_SECONDS = 15


def observe_pod(
    pod: Json, instance: PodInstance, node: Node, started_up: Collection[str] | None = None
) -> PodObservation:
    """Runs each probe of the running containers once, and reads the logs of those that have ended.

    The kubelet drops a startup probe once it has passed. `started_up` has the ids of the containers for which that
    was seen. Without it, a container that has outlived the time for its start is taken to have passed.
    """
    runtime, kubelet, now = node.runtime, node.kubelet, node.clock.time()
    address = pod_address(pod, instance.sandbox.id, runtime, kubelet)
    probes, running_hooks = {}, set()
    for spec in lasting_containers(pod):
        container = instance.latest(spec["name"])
        if container is None or container.state is not ContainerState.RUNNING:
            continue
        if _is_hook_running(spec, container, now):
            running_hooks.add(container.id)
            continue
        if started_up is None:
            has_started_up = now - container.started >= start_up_seconds(spec)
        else:
            has_started_up = container.id in started_up
        probed = {key: value for key, value in spec.items() if not (has_started_up and key == "startupProbe")}
        probes[container.id] = run_probes(probed, container, address, runtime, kubelet.gates)
    ended = (one for one in instance.containers if one.state is ContainerState.EXITED)
    fatal_lines = {one.id: fatal_line_in(one.log_path) for one in ended if one.exit_code not in SILENT_CODES}
    hook_errors = {}
    if any(map(post_start_hook, lasting_containers(pod))):
        hook_errors = failed_hooks(kubelet, node.pod_of(instance), instance.sandbox.created)
    return PodObservation(instance, now, probes, fatal_lines, running_hooks, hook_errors)


def observe_patiently(pod: Json, instance: PodInstance, node: Node) -> PodObservation:
    """Tries a failing probe up to failureThreshold times, as the kubelet does, but without waiting whole periods."""
    deadline, failures = node.clock.monotonic() + PATIENCE_SECONDS, 0
    while True:
        seen = observe_pod(pod, instance, node)
        worst = pod_health(pod, seen).worst
        if worst.probe is None or worst.probe.passed is None or worst.probe.impostor or worst.is_premature:
            return seen
        failures += 1
        spec = next(spec for spec in lasting_containers(pod) if spec["name"] == worst.name)
        if failures >= spec[worst.probe.kind]["failureThreshold"] or node.clock.monotonic() >= deadline:
            return seen
        node.clock.sleep(RETRY_SECONDS)


def _is_hook_running(spec: Json, container: Container, now: float) -> bool:
    """The runtime calls a container running while the kubelet still waits for its postStart hook."""
    hook = post_start_hook(spec)
    if "sleep" in hook:
        return bool(now < container.started + hook["sleep"].get("seconds", 0))
    return "exec" in hook and any(time < container.started + LATEST_START_SECONDS for time in _exec_starts(container))


def _exec_starts(container: Container) -> Iterator[float]:
    """Yields when each command that the runtime has put into the container began.

    Such a process leads a session and has its parent outside, unlike what a finished hook left in the background.
    """
    namespace = proc.link(container.pid, "ns/mnt") if container.pid else ""
    for pid in proc.pids() if namespace else ():
        if pid == container.pid or proc.link(pid, "ns/mnt") != namespace:
            continue
        fields = proc.stat_fields(pid)
        if fields and int(fields[3]) == pid and proc.link(fields[1], "ns/mnt") != namespace:
            yield proc.HostProcess(pid, "", "", (), int(fields[19])).started
