"""Measures for how long a change takes its pod away, or the pod through which users feel it."""

import time
from threading import Event, Thread
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.node.cri import ContainerState, PodInstance, RuntimeUnavailable
from manifestctl.node.node import Node
from manifestctl.node.probes.run import pod_address, run_probes
from manifestctl.pod.containers import lasting_containers
from manifestctl.writing.model import Effect, Outage, Transaction, Workspace
from manifestctl.writing.safeguards import safeguards_of

POLL_SECONDS = 0.2
# A server that takes longer is away for its users, whatever the kubelet allows it.
ANSWER_SECONDS = 2


class Poll(NamedTuple):
    time: float
    is_up: bool


class OutageMeter:
    """Polls in a thread for as long as it is entered. A pod is up while it runs and passes its readiness probes."""

    def __init__(self, workspace: Workspace, transaction: Transaction) -> None:
        self._effect = _measured(workspace, transaction)
        self._polls: list[Poll] = []
        self._has_polled, self._is_over = Event(), Event()
        self._thread = Thread(target=self._poll, args=[workspace.node], daemon=True)

    def __enter__(self) -> "OutageMeter":
        if self._effect:
            self._thread.start()
            self._has_polled.wait()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        if self._effect:
            self._thread.join()

    @property
    def outage(self) -> Outage | None:
        """Adds up the times from a good poll to the next. It is None unless the pod was up at both ends."""
        if not (self._effect and self._polls and self._polls[0].is_up and self._polls[-1].is_up):
            return None
        seconds, last_good, was_up = 0.0, 0.0, True
        for moment, is_up in self._polls:
            if is_up and not was_up:
                seconds += moment - last_good
            if is_up:
                last_good = moment
            was_up = is_up
        return Outage(self._effect.pod, round(seconds, 1))

    def _poll(self, node: Node) -> None:
        assert self._effect
        try:
            while True:
                is_last = self._is_over.is_set()
                is_up = is_serving(self._effect, node)
                self._polls.append(Poll(time.monotonic(), is_up))
                self._has_polled.set()
                if is_last:
                    return
                self._is_over.wait(POLL_SECONDS)
        except RuntimeUnavailable:
            self._polls.clear()
        finally:
            self._has_polled.set()


def _measured(workspace: Workspace, transaction: Transaction) -> Effect | None:
    restarts = [effect for effect in transaction.effects if effect.action is PodAction.RESTART]
    if not (restarts and workspace.site.is_live and workspace.options.wait):
        return None
    restarted = [change for change in transaction.changes if any(one in restarts for one in change.effects)]
    felt = (safeguard.measured() for safeguard in reversed(safeguards_of(workspace, *restarted)))
    effect = next(filter(None, felt), restarts[0])
    # A command in someone's container is not ours to run five times a second.
    specs = (*lasting_containers(effect.old), *lasting_containers(effect.new))
    return None if any("exec" in _probe_of(spec) for spec in specs) else effect


def is_serving(effect: Effect, node: Node) -> bool:
    """Tells whether the effect's old or new pod is up."""
    pods = [effect.new] if effect.new == effect.old else [effect.new, effect.old]
    return any(_serves(pod, instance, node) for instance in node.instances(effect.pod) for pod in pods)


def _serves(pod: Json, instance: PodInstance, node: Node) -> bool:
    for spec in lasting_containers(pod):
        container = instance.latest(spec["name"])
        if container is None or container.state is not ContainerState.RUNNING:
            return False
        if probe := _probe_of(spec):
            probed = {"ports": spec.get("ports", ()), "readinessProbe": {**probe, "timeoutSeconds": ANSWER_SECONDS}}
            address = pod_address(pod, instance.sandbox.id, node.runtime, node.kubelet)
            if not all(
                result.passed for result in run_probes(probed, container, address, node.runtime, node.kubelet.gates)
            ):
                return False
    return True


def _probe_of(spec: Json) -> Json:
    return spec.get("readinessProbe") or spec.get("livenessProbe") or {}
