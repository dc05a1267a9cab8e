"""Looks at the pods that a change concerns, and tells the old ones from the new one."""

import os
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.clock import SYSTEM_CLOCK, Clock
from manifestctl.node.cri import Generation, Runtime, RuntimeUnavailable, Sandbox
from manifestctl.node.discovery.kubelet import Kubelet, find_kubelet
from manifestctl.node.health.judge import UP, HealthState, PodObservation, pod_health
from manifestctl.node.health.observe import observe_patiently, observe_pod
from manifestctl.writing.model import FileChange
from manifestctl.writing.timing import RELEASE_SECONDS

POLL_SECONDS = 0.1


class Generations(NamedTuple):
    old: Sequence[Generation]
    new: Generation | None = None

    @property
    def old_is_running(self) -> bool:
        return any(generation.is_running for generation in self.old)

    @property
    def old_has_stopped(self) -> bool:
        return not self.old_is_running and not any(generation.sandbox.ready for generation in self.old)


class PodObserver:
    """`known` has the sandboxes from before the change. Methods raise RuntimeUnavailable if the runtime is down."""

    def __init__(
        self,
        runtime: Runtime,
        kubelet: Kubelet,
        change: FileChange,
        known: frozenset[str] | None = None,
        clock: Clock = SYSTEM_CLOCK,
        running_kubelet: Callable[[], Kubelet | None] = find_kubelet,
    ) -> None:
        self.runtime, self.kubelet, self.change = runtime, kubelet, change
        self.clock, self.running_kubelet = clock, running_kubelet
        self.known = frozenset(sandbox.id for sandbox in runtime.sandboxes()) if known is None else known
        self.adopted = ""
        self._starting = change.starting.pod if change.starting else ""
        self._pods = {self._starting, *(effect.pod for effect in change.effects if not effect.new)}

    def look(self, since: float = float("inf")) -> Generations:
        """Goes by the age of sandboxes. That of a container proves nothing, as the old pod may restart at any time."""
        ours = (sandbox for sandbox in self.runtime.sandboxes() if self._pod_of(sandbox) in self._pods)
        found = [Generation(sandbox, self.runtime.containers(sandbox.id)) for sandbox in ours]
        new = [one for one in found if self._is_new(one.sandbox, since)]
        return Generations([one for one in found if one not in new], new[-1] if new else None)

    def observe(self, pod: Json, generation: Generation, started_up: Collection[str] | None = None) -> PodObservation:
        return observe_pod(pod, generation, self.runtime, self.kubelet, self.clock.time(), started_up)

    def pod_folders(self) -> frozenset[str] | None:
        """Lists the kubelet's pod folders. It makes one as it begins on a pod, before the runtime shows anything."""
        try:
            return frozenset(os.listdir(os.path.join(self.kubelet.root_dir, "pods")))
        except OSError:
            return None

    def wait_for_removal(self, seconds: float) -> bool:
        return self.wait(lambda: not any(generation.containers for generation in self.look().old), seconds)

    def wait_for_release(self) -> None:
        """Gives the kubelet time to free the name of a pod that has stopped."""
        self.clock.sleep(RELEASE_SECONDS)
        if self.change.restarts:
            # A uid that returns while its old container is still listed is taken to have crashed, and may have to
            # wait. The kubelet removes it within a second or so, or else only after a minute.
            self.wait_for_removal(RELEASE_SECONDS)

    def old_trouble(self) -> str:
        """Says why the pod that is about to be replaced does not work. It is empty if it works, or there is none."""
        effect = next((effect for effect in self.change.effects if effect.old), None)
        if effect is None or not self.change.starting:
            return ""
        try:
            generation = self.old_generation()
            if generation is None:
                return "its pod was not running"
            seen = observe_patiently(effect.old, generation, self.runtime, self.kubelet, self.clock)
        except RuntimeUnavailable:
            return ""
        worst = pod_health(effect.old, seen).worst
        is_blameless = worst.state in (*UP, HealthState.UNKNOWN) or worst.is_premature or worst.has_lost_lease
        return "" if is_blameless else worst.reason

    def old_generation(self) -> Generation | None:
        name = next((effect.pod for effect in self.change.effects if effect.old), "")
        return next((one for one in reversed(self.look().old) if self._pod_of(one.sandbox) == name), None)

    def _pod_of(self, sandbox: Sandbox) -> str:
        return sandbox.pod(self.kubelet.node_name)

    def _is_new(self, sandbox: Sandbox, since: float) -> bool:
        is_fresh = sandbox.id not in self.known and sandbox.seen >= since
        return (is_fresh or sandbox.id == self.adopted) and self._pod_of(sandbox) == self._starting

    def wait(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = self.clock.monotonic() + seconds
        try:
            while not condition():
                if self.clock.monotonic() > deadline:
                    return False
                self.clock.sleep(POLL_SECONDS)
        except RuntimeUnavailable:
            return False
        return True
