"""Says of the host files that a pod reads which are newer than its containers, and which certificate ends first."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.hosts import NodeHost
from manifestctl.checking.pod_files import is_reread
from manifestctl.components.api_server import ApiServer
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Json
from manifestctl.node.cri import Container, ContainerState
from manifestctl.node.kube_api.queries import REPORTED_RELOADS, last_reloads
from manifestctl.node.node import Node
from manifestctl.rules.certificates.sources import certificate_uses
from manifestctl.rules.config_files.host_files import CONFIG_ENDINGS, HostFile, host_files
from manifestctl.rules.config_files.kinds import FileRole
from manifestctl.rules.host import Host
from manifestctl.store.revisions import History, digest
from manifestctl.store.state import Store

# The C library reads these again by itself.
READ_BY_LIBC = ("/etc/resolv.conf", "/etc/nsswitch.conf")
# A rename stamps the file and its directory within this time.
SAME_MOMENT = 0.02


def stale_paths(pod: Json, containers: Iterable[Container], node: Node | None = None) -> tuple[str, ...]:
    """Returns the files that the pod would take up only at a restart. `containers` are its own, in any state."""
    running = {one.name: one for one in containers if one.state is ContainerState.RUNNING}
    files = host_files(pod, NodeHost(node.kubelet if node else None)) if running else []
    held = [(file, running[file.container]) for file in files if file.container in running]
    return tuple(sorted({file.path for file, container in held if _is_stale(pod, file, container, node)}))


def _is_stale(pod: Json, file: HostFile, container: Container, node: Node | None) -> bool:
    try:
        if file.is_mounted_alone and (differs := _differs_from_mounted(file, container)) is not None:
            return differs
        if not (last_written(file.path) > container.started or (node and _is_backdated(file.path, container, node))):
            return False
        return _is_read_once(pod, file) or (node is not None and _was_refused(pod, file, node))
    except (OSError, ValueError):
        # An absent file has a finding of its own, and no restart would take it up.
        return False


def _is_backdated(path: str, container: Container, node: Node) -> bool:
    """A copy that keeps an old date looks like a chmod, unless our record shows that the content has changed."""
    with suppress(ManifestctlError):
        if os.stat(path).st_ctime > container.started:
            recorded = History(Store(node.kubelet.directory), os.path.realpath(path)).latest()
            return recorded is not None and recorded.sha256 != digest(NodeHost().read(path))
    return False


def _was_refused(pod: Json, file: HostFile, node: Node) -> bool:
    """An API server keeps its settings where a config has a fault, or changes what only a restart may."""
    if file.flag not in REPORTED_RELOADS.values() or not (server := ApiServer.of(pod)):
        return False
    reload = (last_reloads(node, server.address) or {}).get(file.flag)
    return reload is not None and not reload.has_worked


def _differs_from_mounted(file: HostFile, container: Container) -> bool | None:
    """Compares the file with the replaced one that the container holds. Returns None where it holds no other."""
    mounted, host = f"/proc/{container.pid}/root{file.container_path}", NodeHost()
    if not os.path.exists(mounted) or os.path.samefile(mounted, file.path):
        return None
    if host.read(mounted) != host.read(file.path):
        return True
    # The old file may have been written to before it was replaced.
    return None if os.stat(mounted).st_mtime > container.started else False


def _is_read_once(pod: Json, file: HostFile) -> bool:
    if not file.flag and file.role is FileRole.OTHER and file.is_mounted_alone:
        return file.path.endswith(CONFIG_ENDINGS) and file.container_path not in READ_BY_LIBC
    return not is_reread(pod, file)


def last_written(path: str) -> float:
    """A file that was moved into place keeps its old mtime. Unlike chmod, the move also stamps the directory."""
    status, folder = os.stat(path), os.stat(os.path.dirname(os.path.realpath(path)))
    was_moved = folder.st_mtime > status.st_ctime - SAME_MOMENT
    # An mtime after the ctime was set by hand, or by another machine's clock.
    return status.st_ctime if was_moved else min(status.st_mtime, status.st_ctime)


class Expiry(NamedTuple):
    time: float
    path: str


class Loopback(NamedTuple):
    """When an API server's loopback certificate ends. Only a restart renews it, and the server breaks without it."""

    time: float
    is_due: bool


def loopback_certificate(pod: Json, containers: Iterable[Container], host: Host) -> Loopback | None:
    """It is due where it ends soon, or where a renewal of the serving certificate has left it the first to end."""
    server = ApiServer.of(pod, host.read)
    running = {one.name: one for one in containers if one.state is ContainerState.RUNNING}
    if not (server and (container := running.get(server.line.container["name"]))):
        return None
    from manifestctl.components.pem import certificates
    from manifestctl.rules.certificates.validity import WARNING_DAYS

    ends = server.loopback_expiry(container.started)
    serving = next(iter(certificates(server.file("tls-cert-file") or b"")), None)
    is_renewed = serving is not None and last_written(server.host_path("tls-cert-file")) > container.started
    is_overtaken = serving is not None and is_renewed and serving.ends > ends
    return Loopback(ends, is_overtaken or ends - host.now() < WARNING_DAYS * 86400)


def nearest_expiry(pod: Json, host: Host) -> Expiry | None:
    """Looks at the files on disk. A stale pod may still run with an earlier certificate."""
    uses = list(certificate_uses(host_files(pod, host), host))
    if not uses:
        return None
    from manifestctl.rules.certificates.validity import decisive

    return min((Expiry(one.ends, use.certificate.path) for use in uses if (one := decisive(use))), default=None)
