"""Measures for how long a change takes its pod away, or the API where it changes etcd."""

import time
from threading import Event, Thread
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.cri import ContainerState, Generation, Runtime, RuntimeUnavailable
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.probes.run import pod_address, run_probes
from manifestctl.pod.command_line import programs_of
from manifestctl.pod.containers import lasting_containers
from manifestctl.writing.effects import api_server_restart
from manifestctl.writing.model import Effect, Outage, Transaction, Verb, Workspace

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
        self._thread = Thread(target=self._poll, args=[workspace.site.owner], daemon=True)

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

    def _poll(self, kubelet: Kubelet) -> None:
        assert self._effect
        try:
            with Runtime.of(kubelet) as runtime:
                while True:
                    is_last = self._is_over.is_set()
                    is_up = is_serving(self._effect, runtime, kubelet)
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
    restarts = [effect for effect in transaction.effects if effect.verb is Verb.RESTART]
    if not (restarts and workspace.site.is_live and workspace.options.wait):
        return None
    effect = next((one for one in restarts if "kube-apiserver" in programs_of(one.old)), restarts[0])
    if "etcd" in programs_of(effect.old) and (api_server := api_server_restart(workspace)):
        effect = api_server.effects[0]
    # A command in someone's container is not ours to run five times a second.
    specs = (*lasting_containers(effect.old), *lasting_containers(effect.new))
    return None if any("exec" in _probe_of(spec) for spec in specs) else effect


def is_serving(effect: Effect, runtime: Runtime, kubelet: Kubelet) -> bool:
    """Tells whether the effect's old or new pod is up."""
    pods = [effect.new] if effect.new == effect.old else [effect.new, effect.old]
    for sandbox in runtime.sandboxes_of(effect.pod, kubelet.node_name):
        generation = Generation(sandbox, runtime.containers(sandbox.id))
        if any(_serves(pod, generation, runtime, kubelet) for pod in pods):
            return True
    return False


def _serves(pod: Json, generation: Generation, runtime: Runtime, kubelet: Kubelet) -> bool:
    for spec in lasting_containers(pod):
        container = generation.latest(spec["name"])
        if container is None or container.state is not ContainerState.RUNNING:
            return False
        if probe := _probe_of(spec):
            probed = {"ports": spec.get("ports", ()), "readinessProbe": {**probe, "timeoutSeconds": ANSWER_SECONDS}}
            address = pod_address(pod, generation.sandbox.id, runtime, kubelet)
            if not all(result.passed for result in run_probes(probed, container, address, runtime, kubelet.gates)):
                return False
    return True


def _probe_of(spec: Json) -> Json:
    return spec.get("readinessProbe") or spec.get("livenessProbe") or {}
