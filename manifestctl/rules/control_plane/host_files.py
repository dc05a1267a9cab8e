"""On a node: the file behind a mount is not there, as the container will see it."""

import os
import posixpath
import stat

from manifestctl.findings import Finding, quoted
from manifestctl.pod.command_line import Flag
from manifestctl.pod.mounts import Mount, Mounts, clean
from manifestctl.rules.control_plane.inspection import Inspection

MOST_LINKS = 16
# An empty one of these is fatal. An empty token file or CA bundle can be meant.
NEVER_EMPTY = ("kubeconfig", "audit-policy-file", "encryption-provider-config", "cert-file", "key-file")


def missing_on_host(inspection: Inspection, flag: Flag, path: str, mounts: Mounts) -> Finding | None:
    try:
        return _fault(inspection, flag, path, mounts)
    except (OSError, ValueError):
        # Such as a directory that only root may enter: nothing was seen, so nothing is claimed.
        return None


def _fault(inspection: Inspection, flag: Flag, path: str, mounts: Mounts) -> Finding | None:
    reached = _follow_links(path, mounts)
    mount = mounts.covering(reached)
    if mount is None:
        message = f"--{flag.name} names a link to {quoted(reached, 200)}, which no volumeMount covers"
        return inspection.fatal(
            "flag-file-missing", message, flag.value_field, "copy the file there, or mount the target"
        )
    host = mount.on_host(reached)
    state = _state(host, flag.name) if host else ""
    if not state:
        return None
    message = f"--{flag.name} reads {quoted(host, 200)}, which {state} on this node"
    if state == "does not exist" and _is_checked_by_kubelet(mount):
        message = f"{quoted(mount.source, 200)} does not exist on this node, and --{flag.name} needs it"
        effect = "the volume cannot be mounted, so no container starts"
        return Finding("flag-file-missing", "error", message, (*mount.field, "hostPath", "path"), "create it", effect)
    return inspection.fatal("flag-file-missing", message, flag.value_field, "put the file there, or correct the path")


def _follow_links(path: str, mounts: Mounts) -> str:
    """A link below a mount is followed inside the container, where the host's other paths do not exist."""
    for _ in range(MOST_LINKS):
        mount = mounts.covering(path)
        if mount is None or not (link := _first_link(path, mount)):
            break
        target = os.readlink(mount.on_host(link) or "")
        path = clean(posixpath.join(posixpath.dirname(link), target) + path[len(link) :])
    return path


def _first_link(path: str, mount: Mount) -> str | None:
    ends = [index for index, letter in enumerate(f"{path}/") if letter == "/" and index > len(mount.target)]
    return next((path[:end] for end in ends if os.path.islink(mount.on_host(path[:end]) or "")), None)


def _state(host: str, name: str) -> str:
    try:
        status = os.stat(host)
    except (FileNotFoundError, NotADirectoryError):
        return "does not exist"
    if stat.S_ISDIR(status.st_mode):
        return "is a directory"
    return "is empty" if stat.S_ISREG(status.st_mode) and not status.st_size and name.endswith(NEVER_EMPTY) else ""


def _is_checked_by_kubelet(mount: Mount) -> bool:
    return mount.source_type in ("File", "Directory") and not os.path.exists(mount.source or "")
