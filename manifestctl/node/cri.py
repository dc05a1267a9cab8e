"""Asks the container runtime through CRI v1. Times are seconds since the epoch, and 0 for "not yet"."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.errors import ManifestctlError
from manifestctl.node.logs.container import epoch_of
from manifestctl.node.rpc import CallFailed, Channel

CALL_SECONDS = 15.0


class ContainerState(StrEnum):
    CREATED = "created"
    RUNNING = "running"
    EXITED = "exited"
    UNKNOWN = "unknown"


STATES = {0: ContainerState.CREATED, 1: ContainerState.RUNNING, 2: ContainerState.EXITED}


class RuntimeUnavailable(ManifestctlError):
    """The runtime did not answer, or refused. `code` is the gRPC status."""

    def __init__(self, message: str, hint: str = "", code: str = "") -> None:
        super().__init__(message, hint)
        self.code = code


class Sandbox(NamedTuple):
    """A sandbox holds one instance of a pod. `name` ends in the node's name."""

    id: str
    namespace: str
    name: str
    uid: str
    ready: bool
    created: float
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}

    @property
    def is_static(self) -> bool:
        return self.annotations.get("kubernetes.io/config.source") == "file"

    @property
    def seen(self) -> float:
        """Returns the time at which the kubelet first read this version of the manifest."""
        return epoch_of(self.annotations.get("kubernetes.io/config.seen", "")) or self.created

    def pod(self, node_name: str) -> str:
        """Returns `namespace/name` as in the manifest, without the node's name."""
        return f"{self.namespace}/{self.name.removesuffix(f'-{node_name}')}"


class ContainerMount(NamedTuple):
    host_path: str
    read_only: bool


class Container(NamedTuple):
    """`pid` is 0, and `argv` and `environment` are None, where the runtime does not tell."""

    id: str
    sandbox_id: str
    name: str
    attempt: int
    state: ContainerState
    created: float = 0.0
    started: float = 0.0
    finished: float = 0.0
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    image: str = ""
    image_ref: str = ""
    log_path: str = ""
    mounts: Mapping[str, ContainerMount] = {}
    pid: int = 0
    argv: tuple[str, ...] | None = None
    environment: Mapping[str, str] | None = None


class PodInstance(NamedTuple):
    """One run of a pod. While a pod is replaced, two instances can exist under its name."""

    sandbox: Sandbox
    containers: Sequence[Container]

    @property
    def is_running(self) -> bool:
        return any(container.state is ContainerState.RUNNING for container in self.containers)

    def latest(self, name: str) -> Container | None:
        return next((container for container in reversed(self.containers) if container.name == name), None)


class Image(NamedTuple):
    """`user` is a uid or a name. An image that sets none runs as root."""

    id: str
    names: tuple[str, ...]
    user: int | str = 0


class Runtime:
    """Connects at the first call. Every method raises RuntimeUnavailable where the runtime does not answer."""

    def __init__(self, socket: str, image_socket: str = "") -> None:
        self._sockets = {"RuntimeService": socket, "ImageService": image_socket or socket}
        self._channels = {path: Channel(f"unix:{path}") for path in self._sockets.values()}

    def sandboxes(self) -> list[Sandbox]:
        """Lists the sandboxes of static pods, oldest first."""
        found = map(_sandbox, self._call("RuntimeService/ListPodSandbox", "Empty", "Sandboxes").items)
        return sorted((sandbox for sandbox in found if sandbox.is_static), key=lambda sandbox: sandbox.created)

    def address(self, sandbox_id: str) -> str:
        """Returns the pod's own IP address, or "" under hostNetwork."""
        answer = self._find("RuntimeService/PodSandboxStatus", "SandboxAnswer", id=sandbox_id)
        return str(answer.status.network.ip) if answer else ""

    def containers(self, sandbox_id: str) -> list[Container]:
        """Lists a sandbox's containers, oldest first, with the ended ones that the kubelet still keeps."""
        query = {"sandbox_id": sandbox_id}
        listed = self._call("RuntimeService/ListContainers", "ContainerQuery", "Containers", filter=query).items
        answers = (
            self._find("RuntimeService/ContainerStatus", "ContainerAnswer", id=item.id, verbose=True) for item in listed
        )
        return sorted((_container(answer, sandbox_id) for answer in answers if answer), key=lambda item: item.created)

    def image(self, name: str) -> Image | None:
        image = self._call("ImageService/ImageStatus", "ImageQuery", "ImageAnswer", image={"image": name}).image
        return Image(image.id, (*image.tags, *image.digests), image.username or image.uid.value) if image.id else None

    def image_names(self) -> list[str]:
        return [tag for image in self._call("ImageService/ListImages", "Empty", "Images").items for tag in image.tags]

    def pull(self, name: str, timeout: float = 600) -> None:
        """Pulls an image. The kubelet's registry credentials are not used."""
        self._call("ImageService/PullImage", "ImageQuery", "Empty", timeout, image={"image": name})

    def kill(self, container_id: str, grace: int = 0) -> None:
        """Stops a container, which gets `grace` seconds to end by itself."""
        request = {"container_id": container_id, "timeout": grace}
        self._call("RuntimeService/StopContainer", "Stop", "Empty", grace + CALL_SECONDS, **request)

    def execute(self, container_id: str, command: Sequence[str], seconds: int) -> tuple[int, bytes]:
        """Runs a command in a container, and returns its exit code and output."""
        request = {"container_id": container_id, "command": command, "timeout": seconds}
        answer = self._call("RuntimeService/ExecSync", "Exec", "ExecAnswer", seconds + CALL_SECONDS, **request)
        return answer.exit_code, answer.stdout + answer.stderr

    def stop_sandbox(self, sandbox_id: str) -> None:
        """Kills a sandbox, and removes its containers, which the kubelet would hold against the next start."""
        self._find("RuntimeService/StopPodSandbox", "Empty", id=sandbox_id)
        for container in self.containers(sandbox_id):
            # That fails while the kubelet is starting or removing it.
            with suppress(RuntimeUnavailable):
                self._find("RuntimeService/RemoveContainer", "Empty", id=container.id)

    def remove_sandbox(self, sandbox_id: str) -> None:
        """Removes one that the kubelet is done with.

        A container that it creates there meanwhile outlives the sandbox, and removing that crashes containerd 2.1.
        """
        self._find("RuntimeService/RemovePodSandbox", "Empty", id=sandbox_id)

    def _find(self, method: str, answer: str, /, **fields: object) -> Any:
        """Looks up a sandbox or container. Returns None if it was removed after it was listed."""
        try:
            return self._find_once(method, answer, **fields)
        except RuntimeUnavailable as error:
            if error.code != "UNKNOWN":
                raise
        # CRI-O removes one in steps, and fails a call that meets it halfway. The details go first.
        return self._find_once(method, answer, id=fields["id"])

    def _find_once(self, method: str, answer: str, /, **fields: object) -> Any:
        try:
            return self._call(method, "Lookup", answer, **fields)
        except RuntimeUnavailable as error:
            # cri-dockerd passes on Docker's words, with no status of their own.
            if error.code == "NOT_FOUND" or (error.code == "UNKNOWN" and "no such container" in str(error).lower()):
                return None
            raise

    def _call(self, method: str, request: str, answer: str, timeout: float = CALL_SECONDS, /, **fields: object) -> Any:
        socket = self._sockets[method.partition("/")[0]]
        try:
            return self._channels[socket].call(f"/runtime.v1.{method}", request, answer, timeout, **fields)
        except CallFailed as error:
            raise _explained(error, socket) from None


def _explained(error: CallFailed, socket: str) -> RuntimeUnavailable:
    if error.code != "UNAVAILABLE":
        return RuntimeUnavailable(f"the container runtime at {socket} says: {error}", code=error.code)
    if "permission denied" in str(error).lower():
        return RuntimeUnavailable(
            f"cannot reach the container runtime at {socket}: permission denied", "try sudo", error.code
        )
    reason = "nothing answers there" if os.path.exists(socket) else "there is no such socket"
    hint = "check that containerd or CRI-O is running"
    return RuntimeUnavailable(f"cannot reach the container runtime at {socket}: {reason}", hint, error.code)


def _mapping(pairs: Any) -> dict[str, str]:
    return {pair.key: pair.value for pair in pairs}


def _sandbox(item: Any) -> Sandbox:
    pod, labels, annotations = item.metadata, _mapping(item.labels), _mapping(item.annotations)
    return Sandbox(
        item.id, pod.namespace, pod.name, pod.uid, item.state == 0, item.created_at / 1e9, labels, annotations
    )


def _container(answer: Any, sandbox_id: str) -> Container:
    status = answer.status
    return Container(
        id=status.id,
        sandbox_id=sandbox_id,
        name=status.metadata.name,
        attempt=status.metadata.attempt,
        state=STATES.get(status.state, ContainerState.UNKNOWN),
        created=status.created_at / 1e9,
        started=max(status.started_at, 0) / 1e9,
        finished=max(status.finished_at, 0) / 1e9,
        exit_code=status.exit_code,
        reason=status.reason,
        message=status.message,
        image=status.image.image,
        image_ref=status.image_ref.removeprefix("docker-pullable://").removeprefix("docker://"),
        log_path=status.log_path,
        mounts={mount.container_path: ContainerMount(mount.host_path, mount.readonly) for mount in status.mounts},
        **_process(_mapping(answer.info).get("info", "")),
    )


def _process(info: str) -> dict[str, Any]:
    """Reads the free-form `info`. containerd and CRI-O put the pid and the OCI spec there, cri-dockerd the pid."""
    found: dict[str, Any] = {}
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        details = json.loads(info)
        found["pid"] = int(details.get("pid", 0))
        process = details["runtimeSpec"]["process"]
        found["argv"] = tuple(process["args"])
        found["environment"] = dict(entry.partition("=")[::2] for entry in process.get("env", ()))
    return found
