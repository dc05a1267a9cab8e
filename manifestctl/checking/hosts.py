"""The hosts that rules can be shown: none, this node, a copy of a node's files, and any of them after a change."""

import errno
import os
import posixpath
import stat
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from manifestctl.components.forms import seconds
from manifestctl.errors import describe
from manifestctl.node import proc
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.rules.host import MAX_FILE_BYTES, Allocation, FileKind, FileStatus, Host, PortHolder
from manifestctl.store.reading import read_entry

if TYPE_CHECKING:
    from manifestctl.node.node import Node

Answer = TypeVar("Answer")
ALLOCATED = {Allocation.SERVICES: ("services", "clusterIPs"), Allocation.NODES: ("nodes", "podCIDRs")}
# Linux gives up after this many links in one path.
MAX_LINKS = 40
KINDS = {
    stat.S_IFREG: FileKind.FILE,
    stat.S_IFDIR: FileKind.DIRECTORY,
    stat.S_IFSOCK: FileKind.SOCKET,
    stat.S_IFIFO: FileKind.FIFO,
    stat.S_IFCHR: FileKind.CHARACTER_DEVICE,
    stat.S_IFBLK: FileKind.BLOCK_DEVICE,
}


class NoHost:
    """Knows nothing. It is the host of a manifest that is checked away from its node."""

    is_node = False

    def status(self, path: str) -> FileStatus:
        return FileStatus(FileKind.UNKNOWN)

    def read(self, path: str) -> bytes | None:
        return None

    def link(self, path: str) -> str | None:
        return None

    def resolve(self, path: str) -> str:
        return path

    def display_path(self, path: str) -> str:
        return path

    def names(self, directory: str) -> list[str] | None:
        return None

    def put_for(self, pod: str) -> list[str]:
        return []

    def addresses(self) -> frozenset[str] | None:
        return None

    def interfaces(self) -> frozenset[str] | None:
        return None

    def listeners(self, port: int, address: str = "", protocol: str = "tcp") -> list[PortHolder] | None:
        return None

    def has_image(self, name: str) -> bool | None:
        return None

    def image_user(self, name: str) -> int | str | None:
        return None

    def allocated(self, allocation: Allocation) -> list[tuple[str, str]] | None:
        return None

    def now(self) -> float:
        return time.time()

    def has_graceful_shutdown(self) -> bool | None:
        return None


NO_HOST = NoHost()


class DiskHost(NoHost):
    """Reads files from this machine's disk, at the places that `local_path` gives."""

    def local_path(self, path: str, follow: bool = True) -> str:
        return path

    def status(self, path: str) -> FileStatus:
        try:
            found = os.stat(self.local_path(path))
        except FileNotFoundError:
            return FileStatus(FileKind.ABSENT)
        except (PermissionError, ValueError):
            return FileStatus(FileKind.UNKNOWN)
        except OSError as error:
            return FileStatus(FileKind.UNREACHABLE, reason=describe(error))
        return FileStatus(KINDS.get(stat.S_IFMT(found.st_mode), FileKind.UNKNOWN), found.st_size)

    def read(self, path: str) -> bytes | None:
        try:
            entry = read_entry(self.local_path(path), MAX_FILE_BYTES + 1)
        except (OSError, ValueError):
            return None
        return entry.content if entry.kind == "file" and len(entry.content) <= MAX_FILE_BYTES else None

    def link(self, path: str) -> str | None:
        try:
            return os.readlink(self.local_path(path, follow=False))
        except (OSError, ValueError):
            return None

    def names(self, directory: str) -> list[str] | None:
        try:
            return sorted(os.listdir(self.local_path(directory)))
        except PermissionError:
            return None
        except (OSError, ValueError):
            return []


class NodeHost(DiskHost):
    """This machine, as it is at each call. Images and the pods behind ports are known only with a `kubelet`."""

    is_node = True

    def __init__(self, kubelet: Kubelet | None = None) -> None:
        self.kubelet = kubelet

    def resolve(self, path: str) -> str:
        try:
            return os.path.realpath(path)
        except (OSError, ValueError):
            return path

    def put_for(self, pod: str) -> list[str]:
        from manifestctl.store.readers import files_put_for

        return files_put_for(self.kubelet.directory, pod) if self.kubelet and self.kubelet.directory else []

    def addresses(self) -> frozenset[str] | None:
        return proc.addresses()

    def interfaces(self) -> frozenset[str] | None:
        return proc.interfaces()

    def listeners(self, port: int, address: str = "", protocol: str = "tcp") -> list[PortHolder] | None:
        from manifestctl.node.sockets import listeners

        sockets = listeners(port, address, protocol)
        running = self._ask(lambda node: node.running_containers()) if sockets and self.kubelet else {}
        # Without a pid, a pod's own listener would be taken for a stranger's.
        if running is None or not all(container.pid for containers in running.values() for container in containers):
            return None
        holders = []
        for socket in sockets:
            pod = next((pod for pod, containers in running.items() if any(map(socket.belongs_to, containers))), None)
            holders.append(PortHolder(str(socket.address), socket.describe(), pod))
        return holders

    def has_image(self, name: str) -> bool | None:
        return self._ask(lambda node: node.has_image(name))

    def image_user(self, name: str) -> int | str | None:
        image = self._ask(lambda node: node.runtime.image(name))
        return image.user if image else None

    def allocated(self, allocation: Allocation) -> list[tuple[str, str]] | None:
        from manifestctl.node.kube_api.queries import list_objects

        resource, key = ALLOCATED[allocation]
        if (items := self._ask(lambda node: list_objects(node, resource))) is None:
            return None
        return [
            ("/".join(filter(None, map(item.get("metadata", {}).get, ("namespace", "name")))), address)
            for item in items
            for address in item.get("spec", {}).get(key) or ()
        ]

    def has_graceful_shutdown(self) -> bool | None:
        from manifestctl.node.files import read_mapping

        if not self.kubelet:
            return None
        config = {key: value for path in self.kubelet.config_files for key, value in (read_mapping(path) or {}).items()}
        return bool(seconds(str(config.get("shutdownGracePeriod"))) or config.get("shutdownGracePeriodByPodPriority"))

    def _ask(self, question: Callable[["Node"], Answer]) -> Answer | None:
        """Returns None without a kubelet or its runtime. Most runs of `validate` never load the clients."""
        from manifestctl.node.cri import RuntimeUnavailable
        from manifestctl.node.node import Node

        try:
            return question(Node(self.kubelet)) if self.kubelet else None
        except RuntimeUnavailable:
            return None


class RootHost(DiskHost):
    """A directory that stands for a node's `/`. Links are followed as in a chroot, so none leads out of it."""

    def __init__(self, root: str) -> None:
        self.root = os.path.join(root, ".")

    def display_path(self, path: str) -> str:
        return os.path.normpath(self.root + self.resolve(path))

    def local_path(self, path: str, follow: bool = True) -> str:
        if follow:
            return self.root + self._walk(path)
        parent, name = posixpath.split(posixpath.normpath(f"/{path}"))
        return f"{self.root}{self._walk(parent)}/{name}"

    def resolve(self, path: str) -> str:
        try:
            return self._walk(path)
        except OSError:
            return path

    def _walk(self, path: str) -> str:
        reached, steps, links = "", path.split("/")[::-1], 0
        while steps:
            step = steps.pop()
            if step in ("", "."):
                continue
            if step == "..":
                reached = reached.rpartition("/")[0]
            elif not os.path.islink(local := f"{self.root}{reached}/{step}"):
                reached += f"/{step}"
            elif (links := links + 1) > MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            else:
                target = os.readlink(local)
                steps += target.split("/")[::-1]
                reached = "" if target.startswith("/") else reached
        return reached or "/"


class PlannedHost:
    """Another host as it will be once `files` are written, through any links. None takes a file away."""

    def __init__(self, host: Host, files: Mapping[str, bytes | None]) -> None:
        self.host, self.is_node = host, host.is_node
        self.files = {host.resolve(path): content for path, content in files.items()}

    def status(self, path: str) -> FileStatus:
        real = self.resolve(path)
        if real in self.files:
            content = self.files[real]
            return FileStatus(FileKind.ABSENT) if content is None else FileStatus(FileKind.FILE, len(content))
        found = self.host.status(path)
        if found.kind is FileKind.ABSENT and self._new_names(real):
            return FileStatus(FileKind.DIRECTORY)
        return found

    def read(self, path: str) -> bytes | None:
        real = self.resolve(path)
        if real not in self.files:
            return self.host.read(path)
        content = self.files[real]
        return content if content is not None and len(content) <= MAX_FILE_BYTES else None

    def link(self, path: str) -> str | None:
        return self.host.link(path)

    def resolve(self, path: str) -> str:
        return self.host.resolve(path)

    def display_path(self, path: str) -> str:
        return self.host.display_path(path)

    def names(self, directory: str) -> list[str] | None:
        real, names = self.resolve(directory), self.host.names(directory)
        if names is None:
            return None
        kept = {name for name in names if posixpath.join(real, name) not in self.files}
        return sorted(kept | self._new_names(real))

    def _new_names(self, directory: str) -> set[str]:
        prefix = posixpath.join(directory, "")
        written = (path for path, content in self.files.items() if content is not None and path.startswith(prefix))
        return {path.removeprefix(prefix).partition("/")[0] for path in written}

    def put_for(self, pod: str) -> list[str]:
        return self.host.put_for(pod)

    def addresses(self) -> frozenset[str] | None:
        return self.host.addresses()

    def interfaces(self) -> frozenset[str] | None:
        return self.host.interfaces()

    def listeners(self, port: int, address: str = "", protocol: str = "tcp") -> list[PortHolder] | None:
        return self.host.listeners(port, address, protocol)

    def has_image(self, name: str) -> bool | None:
        return self.host.has_image(name)

    def image_user(self, name: str) -> int | str | None:
        return self.host.image_user(name)

    def allocated(self, allocation: Allocation) -> list[tuple[str, str]] | None:
        return self.host.allocated(allocation)

    def now(self) -> float:
        return self.host.now()

    def has_graceful_shutdown(self) -> bool | None:
        return self.host.has_graceful_shutdown()
