"""Ends an old API server soon after its listener has closed.

On SIGTERM it closes the listener and finishes its requests. It then waits for watches, which never end, until the
kubelet kills it at the end of the grace period. No new server starts in that time.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from manifestctl.findings import Json
from manifestctl.node.cri import Container, ContainerState, Generation, RuntimeUnavailable
from manifestctl.node.ports import listeners, port_owner
from manifestctl.pod.command_line import CommandLine, programs_of, read_command_line
from manifestctl.pod.containers import grace_seconds, lasting_containers
from manifestctl.writing.model import Options
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.timing import DRAIN_SECONDS, QUICK_STOP_SECONDS

SECURE_PORT = "6443"
OFF = ("0", "0s", "false")


def drain_seconds(options: Options, pod: Json) -> float:
    """Returns how long the pod may linger once its listener has closed. It is infinite where that is not up to us."""
    line = programs_of(pod).get("kube-apiserver")
    if line is None or not options.wait:
        return math.inf
    if options.drain is not None:
        return options.drain
    return math.inf if orderly_end(pod) else DRAIN_SECONDS


def orderly_end(pod: Json) -> str:
    """Names what in an API server's manifest asks for an orderly end, or returns an empty string."""
    if grace_seconds(pod) != grace_seconds({}):
        return "terminationGracePeriodSeconds"
    if any("preStop" in spec.get("lifecycle", ()) for spec in lasting_containers(pod)):
        return "a preStop hook"
    return next(_orderly_flags(programs_of(pod)["kube-apiserver"]), "")


def _orderly_flags(line: CommandLine) -> Iterator[str]:
    for flag in line.flags:
        if flag.name.startswith("shutdown-") and line.value(flag.name) not in OFF:
            yield f"--{flag.name}"
    # The log blocks by default, and the webhook batches.
    if line.flag("audit-log-mode") and not _blocks(line, "audit-log-mode"):
        yield "an audit log that batches"
    if line.flag("audit-webhook-config-file") and not _blocks(line, "audit-webhook-mode"):
        yield "an audit webhook that batches"
    if line.is_open_ended:
        yield "a variable that may stand for --shutdown flags"


def _blocks(line: CommandLine, flag: str) -> bool:
    return (line.value(flag) or "").startswith("blocking")


class Drain:
    """Follows the old pod of a change, and does nothing unless that is an API server.

    `closed` has the moment from which each container was seen without its listener. A server that `is_cut_off` from
    etcd can finish no request, and may never get as far as closing its listener, so that is not waited for.
    """

    def __init__(
        self, options: Options, observer: PodObserver, closed: Mapping[str, float] = {}, is_cut_off: bool = False
    ) -> None:
        self._pod = next((effect.old for effect in observer.change.effects if effect.old), {})
        self._options, self._observer, self._is_cut_off = options, observer, is_cut_off
        self.seconds, self.closed = drain_seconds(options, self._pod), dict(closed)

    @property
    def quick_stop_seconds(self) -> float:
        """How long a stop may take and still count as quick."""
        return QUICK_STOP_SECONDS + (self.seconds if self.seconds <= DRAIN_SECONDS else 0)

    def advance(self, old: Iterable[Generation]) -> None:
        """Kills each server among the old pods whose time is up."""
        if self.seconds == math.inf:
            return
        line, now = programs_of(self._pod)["kube-apiserver"], self._observer.clock.monotonic()
        for container in (generation.latest(line.container["name"]) for generation in old):
            if container is None or container.state is not ContainerState.RUNNING:
                continue
            if not self._is_draining(line, container):
                self.closed.pop(container.id, None)
            elif now - self.closed.setdefault(container.id, now) >= self.seconds:
                # This only saves time. The kubelet ends it in any case.
                with suppress(RuntimeUnavailable):
                    self._observer.runtime.kill(container.id)

    def wait_for_stop(self, seconds: float) -> bool:
        """Advances until the old pod has stopped, and tells whether it did so in time."""

        def has_stopped() -> bool:
            found = self._observer.look()
            self.advance(found.old)
            return found.old_has_stopped

        return self._observer.wait(has_stopped, seconds)

    def _is_draining(self, written: CommandLine, container: Container) -> bool:
        # What runs may be older than the manifest.
        line = read_command_line((), {"command": container.argv}) if container.argv else None
        if line and self._options.drain is None and any(_orderly_flags(line)):
            return False
        if self._is_cut_off:
            return True
        line = line or written
        port = line.value("secure-port") if line.flag("secure-port") else SECURE_PORT
        if not (port and port.isascii() and port.isdigit() and len(port) <= 5):
            return False
        if container.pid:
            return port_owner(container, int(port)) == "nobody"
        return bool(self._pod["spec"].get("hostNetwork")) and not listeners(int(port))
