"""The running node behind a kubelet: its container runtime, its pods' instances, and its way to the API."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from manifestctl.findings import Json
from manifestctl.node.cri import Container, ContainerState, PodInstance, Runtime, RuntimeUnavailable
from manifestctl.node.discovery.kubelet import Kubelet, find_kubelet
from manifestctl.node.kube_api.client import SECONDS, ApiAnswer, ApiUnreachable, api_get, read_kubeconfig
from manifestctl.pod.containers import containers_of

ADMIN_FILES = ("admin.conf", "super-admin.conf")
# A process has one connection to a runtime, which lasts until its end.
_runtime_at = cache(Runtime)


class Clock:
    """The guard reads the time and sleeps only through this, so that a test can run minutes in a moment."""

    def monotonic(self) -> float:
        return time.monotonic()

    def time(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Node:
    """Making one asks nothing. A method that needs the runtime raises RuntimeUnavailable where it does not answer.

    `running_kubelet` looks for the kubelet anew, since it may have been restarted or stopped.
    """

    def __init__(
        self,
        kubelet: Kubelet,
        runtime: Runtime | None = None,
        clock: Clock | None = None,
        running_kubelet: Callable[[], Kubelet | None] = find_kubelet,
    ) -> None:
        self.kubelet, self.clock, self.running_kubelet = kubelet, clock or Clock(), running_kubelet
        self.runtime = runtime or _runtime_at(kubelet.runtime_socket, kubelet.image_socket)

    def sandbox_ids(self) -> frozenset[str]:
        return frozenset(sandbox.id for sandbox in self.runtime.sandboxes())

    def instances(self, *pods: str) -> list[PodInstance]:
        """Lists the instances of these static pods, or of all, oldest first. A pod is named `namespace/name`."""
        sandboxes = (one for one in self.runtime.sandboxes() if not pods or one.pod(self.kubelet.node_name) in pods)
        return [PodInstance(sandbox, self.runtime.containers(sandbox.id)) for sandbox in sandboxes]

    def pod_of(self, instance: PodInstance) -> str:
        return instance.sandbox.pod(self.kubelet.node_name)

    def running_containers(self) -> dict[str, list[Container]]:
        """Returns the running containers of each static pod."""
        running: dict[str, list[Container]] = {}
        for instance in self.instances():
            containers = (one for one in instance.containers if one.state is ContainerState.RUNNING)
            running.setdefault(self.pod_of(instance), []).extend(containers)
        return running

    def has_image(self, name: str) -> bool:
        try:
            return self.runtime.image(name) is not None
        except RuntimeUnavailable as error:
            # The runtime answers a malformed name with an error.
            if error.code in ("UNKNOWN", "INVALID_ARGUMENT", "NOT_FOUND"):
                return False
            raise

    def absent_images(self, pod: Json) -> list[str]:
        names = dict.fromkeys(container["image"] for _, container in containers_of(pod))
        return [name for name in names if not self.has_image(name)]

    @property
    def admin_kubeconfigs(self) -> list[str]:
        return [os.path.join(os.path.dirname(self.kubelet.directory), name) for name in ADMIN_FILES]

    def api_get(
        self, path: str, seconds: float = SECONDS, via: tuple[str, int] | None = None, kubeconfigs: Sequence[str] = ()
    ) -> ApiAnswer | None:
        """Reads a path with each of `kubeconfigs` and then the administrators', until one gets 200 or 404."""
        for kubeconfig in filter(None, map(read_kubeconfig, (*kubeconfigs, *self.admin_kubeconfigs))):
            with suppress(ApiUnreachable):
                if (answer := api_get(kubeconfig, path, seconds, via)).status in (200, 404):
                    return answer
        return None
