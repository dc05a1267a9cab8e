"""Collects from the live node what `pod_health` judges."""

import os
import socket
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress

from manifestctl.findings import Json
from manifestctl.node import proc
from manifestctl.node.clock import SYSTEM_CLOCK, Clock
from manifestctl.node.cri import Container, ContainerState, Generation, Runtime
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.health.judge import PodObservation, pod_health, start_up_seconds
from manifestctl.node.logs.fatal_line import fatal_line_in
from manifestctl.node.logs.journal import failed_hooks
from manifestctl.node.probes.run import pod_address, run_probes
from manifestctl.pod.containers import lasting_containers

PATIENCE_SECONDS, RETRY_SECONDS = 3.0, 1.0
# A program that ended well has no fatal line, and one that got SIGKILL had no time for it.
SILENT_CODES = (0, 137)
# The kubelet runs the hook right after the start. A command that began later is a probe's or a user's.
LATEST_START_SECONDS = 15
NETLINK_SOCK_DIAG = 4
# Linux's sock_diag: a request to dump established TCP sockets with their tcp_info, and the parts of each answer.
REQUEST = struct.Struct("=IHHIIBBBxI48x")
SOCK_DIAG_BY_FAMILY, DUMP, ESTABLISHED, TCP_INFO = 20, 0x301, 1, 2
REMOTE_PORT_AT, INODE_AT, ATTRIBUTES_AT = 22, 84, 88
TRAFFIC = struct.Struct("=48xI4xI72xQ")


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


def post_start_hook(spec: Json) -> Json:
    return dict(spec.get("lifecycle", {}).get("postStart", {}))


def is_hook_running(spec: Json, container: Container, kubelet: Kubelet, now: float) -> bool:
    hook = post_start_hook(spec)
    if "sleep" in hook:
        return bool(now < container.started + hook["sleep"].get("seconds", 0))
    if "exec" in hook:
        return any(started < container.started + LATEST_START_SECONDS for started in _exec_starts(container))
    if "httpGet" in hook:
        named = {port.get("name"): port.get("containerPort") for port in spec.get("ports", ())}
        port = hook["httpGet"].get("port")
        waiting = {f"socket:[{inode}]" for inode in _unanswered_sockets(str(named.get(port, port)))}
        return not waiting.isdisjoint(proc.descriptors(kubelet.pid).values())
    return False


def _exec_starts(container: Container) -> Iterator[float]:
    """Yields when each command that the runtime has put into the container began.

    Such a process leads a session and has its parent outside, unlike what a finished hook left in the background.
    """
    namespace = proc.link(container.pid, "ns/mnt") if container.pid else ""
    for pid in proc.pids() if namespace else ():
        if pid == container.pid or proc.link(pid, "ns/mnt") != namespace:
            continue
        fields = proc.read(pid, "stat").rpartition(") ")[2].split()
        if fields and int(fields[3]) == pid and proc.link(fields[1], "ns/mnt") != namespace:
            yield proc.HostProcess(pid, "", "", (), int(fields[19])).started


def _unanswered_sockets(port: str) -> Iterator[int]:
    """Yields the inodes of connections to `port` on which we spoke last. The kubelet keeps answered ones open too."""
    for message in _tcp_sockets():
        if str(int.from_bytes(message[REMOTE_PORT_AT : REMOTE_PORT_AT + 2], "big")) != port:
            continue
        offset = ATTRIBUTES_AT
        while offset < len(message):
            length, kind = struct.unpack_from("=HH", message, offset)
            if kind == TCP_INFO and length >= TRAFFIC.size:
                since_sent, since_received, bytes_received = TRAFFIC.unpack_from(message, offset)
                if not bytes_received or since_received > since_sent:
                    yield struct.unpack_from("=I", message, INODE_AT)[0]
            offset += (length + 3) & ~3


def _tcp_sockets() -> Iterator[bytes]:
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as channel:
            wanted = family, socket.IPPROTO_TCP, 1 << (TCP_INFO - 1), 1 << ESTABLISHED
            channel.send(REQUEST.pack(REQUEST.size, SOCK_DIAG_BY_FAMILY, DUMP, 0, os.getpid(), *wanted))
            data = b""
            while data := data or channel.recv(1 << 16):
                length, kind = struct.unpack_from("=IH", data)
                if kind != SOCK_DIAG_BY_FAMILY:
                    break
                yield data[:length]
                data = data[(length + 3) & ~3 :]
