"""Looks at the pods that a change concerns, and tells the old ones from the new one."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from manifestctl.node.cri import ContainerState, PodInstance, RuntimeUnavailable
from manifestctl.node.health.judge import UP, HealthState, pod_health
from manifestctl.node.health.observe import observe_patiently
from manifestctl.node.logs.container import last_lines
from manifestctl.node.node import Node
from manifestctl.writing.model import FileChange, Method
from manifestctl.writing.timing import RELEASE_SECONDS

POLL_SECONDS = 0.1
SAVED_LINES = 200


class Instances(NamedTuple):
    """The instances of a change's pods: those that have to go, and the one that takes their place."""

    old: Sequence[PodInstance]
    new: PodInstance | None = None

    @property
    def old_is_running(self) -> bool:
        return any(instance.is_running for instance in self.old)

    @property
    def old_has_stopped(self) -> bool:
        return not self.old_is_running and not any(instance.sandbox.ready for instance in self.old)


class PodObserver:
    """`known` has the sandboxes from before the change. Methods raise RuntimeUnavailable if the runtime is down."""

    def __init__(self, node: Node, change: FileChange, known: frozenset[str] | None = None) -> None:
        self.node, self.change, self.clock = node, change, node.clock
        self.known = node.sandbox_ids() if known is None else known
        self.adopted = ""
        self._starting = change.starting.pod if change.starting else ""
        self._pods = {self._starting, *(effect.pod for effect in change.effects if not effect.new)}

    def look(self, since: float = float("inf")) -> Instances:
        """Goes by the age of sandboxes. That of a container proves nothing, as the old pod may restart at any time."""
        found = self.node.instances(*self._pods)
        new = [one for one in found if self._is_new(one, since)]
        return Instances([one for one in found if one not in new], new[-1] if new else None)

    def pod_folders(self) -> frozenset[str] | None:
        """Lists the kubelet's pod folders. It makes one as it begins on a pod, before the runtime shows anything."""
        try:
            return frozenset(os.listdir(os.path.join(self.node.kubelet.root_dir, "pods")))
        except OSError:
            return None

    def wait_for_removal(self, seconds: float) -> bool:
        return self.wait(lambda: not any(instance.containers for instance in self.look().old), seconds)

    def wait_for_release(self) -> None:
        """Gives the kubelet time to free the name of a pod that has stopped."""
        self.clock.sleep(RELEASE_SECONDS)
        if self.change.restarts:
            # A uid that returns while its old container is still listed is taken to have crashed, and may have to
            # wait. The kubelet removes it within a second or so, or else only after a minute.
            self.wait_for_removal(RELEASE_SECONDS)

    def old_trouble(self) -> str | None:
        """Says why the pod that is about to be stopped does not work. None if it works, or there is none."""
        effect = next((effect for effect in self.change.effects if effect.old), None)
        if effect is None:
            return None
        try:
            instance = self.old_instance()
            if instance is None:
                return "its pod was not running"
            seen = observe_patiently(effect.old, instance, self.node)
        except RuntimeUnavailable:
            return None
        worst = pod_health(effect.old, seen).worst
        is_blameless = worst.state in (*UP, HealthState.UNKNOWN) or worst.is_premature or worst.has_lost_lease
        return None if is_blameless else worst.reason

    def old_instance(self) -> PodInstance | None:
        name = next((effect.pod for effect in self.change.effects if effect.old), "")
        return next((one for one in reversed(self.look().old) if self.node.pod_of(one) == name), None)

    def _is_new(self, instance: PodInstance, since: float) -> bool:
        sandbox = instance.sandbox
        is_read_anew = sandbox.seen >= since or self.change.method is Method.RECREATE
        is_fresh = sandbox.id not in self.known and is_read_anew
        return (is_fresh or sandbox.id == self.adopted) and self.node.pod_of(instance) == self._starting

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


def running_log(*instances: PodInstance) -> tuple[str, ...]:
    running = (one for instance in instances for one in instance.containers if one.state is ContainerState.RUNNING)
    return tuple(line for one in running for line in last_lines(one.log_path, SAVED_LINES))
