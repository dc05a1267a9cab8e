"""What the runtime shows of the pods that a step concerns, told apart into old and new."""

import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.probes import ProbeResult, pod_address, run_probes
from manifestctl.node.runtime import Container, Generation, Runtime, RuntimeUnavailable, Sandbox
from manifestctl.pod.containers import lasting_containers
from manifestctl.writing.model import FileChange

POLL_SECONDS = 0.1
# How long a container has to stay up, with its probes passing, to count as working.
STEADY_SECONDS = 10.0
SECOND_CHANCE_SECONDS = 3.0


class Observation(NamedTuple):
    old: Sequence[Generation]
    new: Generation | None = None

    @property
    def old_is_running(self) -> bool:
        return any(generation.is_running for generation in self.old)

    @property
    def old_has_stopped(self) -> bool:
        return not self.old_is_running and not any(generation.sandbox.ready for generation in self.old)


def has_completed(pod: Json, container: Container) -> bool:
    """Whether it has ended the way that it was meant to."""
    is_init = any(
        spec["name"] == container.name and spec.get("restartPolicy") != "Always"
        for spec in pod["spec"].get("initContainers", ())
    )
    may_end = is_init or pod["spec"].get("restartPolicy", "Always") != "Always"
    return may_end and container.state == "exited" and container.exit_code == 0


class PodObserver:
    """`known` are the sandboxes from before the step. Raises RuntimeUnavailable where the runtime does not answer."""

    def __init__(
        self, runtime: Runtime, kubelet: Kubelet, step: FileChange, known: frozenset[str] | None = None
    ) -> None:
        self.runtime, self.kubelet, self.step = runtime, kubelet, step
        self.known = frozenset(sandbox.id for sandbox in runtime.sandboxes()) if known is None else known
        self.adopted = ""
        self._rising = step.starting.pod if step.starting else ""
        self._pods = {self._rising, *(effect.pod for effect in step.effects if effect.verb == "stop")}

    def look(self, since: float = float("inf")) -> Observation:
        """A container's age proves nothing, since the old pod may restart at any moment. Its sandbox does."""
        ours = (sandbox for sandbox in self.runtime.sandboxes() if self._pod_of(sandbox) in self._pods)
        found = [Generation(sandbox, self.runtime.containers(sandbox.id)) for sandbox in ours]
        new = [one for one in found if self._is_new(one.sandbox, since)]
        return Observation([one for one in found if one not in new], new[-1] if new else None)

    def probe(self, pod: Json, generation: Generation) -> list[tuple[str, ProbeResult]]:
        """Each result with its container's name."""
        address = pod_address(pod, generation.sandbox.id, self.runtime, self.kubelet)
        return [
            (spec["name"], result)
            for spec in lasting_containers(pod)
            if (container := generation.latest(spec["name"])) and container.state == "running"
            for result in run_probes(spec, container, address, self.runtime)
        ]

    def pod_folders(self) -> frozenset[str] | None:
        """The kubelet makes a pod's folder as it begins on it, well before the runtime shows anything."""
        try:
            return frozenset(os.listdir(os.path.join(self.kubelet.root_dir, "pods")))
        except OSError:
            return None

    def wait_for_stop(self, seconds: float) -> bool:
        return _wait(lambda: self.look().old_has_stopped, seconds)

    def wait_for_removal(self, seconds: float) -> bool:
        return _wait(lambda: not any(generation.containers for generation in self.look().old), seconds)

    def old_trouble(self) -> str:
        """Why the pod that is about to be replaced does not work now; empty where it does, or where there is none."""
        effect = next((effect for effect in self.step.effects if effect.old), None)
        if effect is None or not self.step.starting:
            return ""
        trouble = ""

        def works() -> bool:
            nonlocal trouble
            trouble = self._trouble(effect.pod, effect.old)
            # A probe may fail once by chance; the rest will not mend in a moment.
            return "probe" not in trouble

        _wait(works, SECOND_CHANCE_SECONDS)
        return trouble

    def _trouble(self, name: str, pod: Json) -> str:
        generations = [one for one in self.look().old if self._pod_of(one.sandbox) == name]
        if not generations:
            return "its pod was not running"
        for spec in lasting_containers(pod):
            container = generations[-1].latest(spec["name"])
            if container is None or not (container.state == "running" or has_completed(pod, container)):
                return f"its container {spec['name']} was not running"
            if _has_just_crashed(generations[-1], container):
                return f"its container {spec['name']} kept ending"
        failed = next((result for _, result in self.probe(pod, generations[-1]) if result.passed is False), None)
        return f"a probe failed: {failed.detail}" if failed else ""

    def _pod_of(self, sandbox: Sandbox) -> str:
        return sandbox.pod(self.kubelet.node_name)

    def _is_new(self, sandbox: Sandbox, since: float) -> bool:
        is_fresh = sandbox.id not in self.known and sandbox.seen >= since
        return (is_fresh or sandbox.id == self.adopted) and self._pod_of(sandbox) == self._rising


def _has_just_crashed(generation: Generation, container: Container) -> bool:
    """A crash loop is running for a moment now and then."""
    has_restarted = sum(other.name == container.name for other in generation.containers) > 1
    return has_restarted and container.state == "running" and time.time() - container.started < STEADY_SECONDS


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    try:
        while not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL_SECONDS)
    except RuntimeUnavailable:
        return False
    return True
