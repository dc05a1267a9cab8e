"""On a node: the file behind a mount is not there, as the container will see it."""

import posixpath

from manifestctl.findings import FieldPath, Finding, quoted, start_failure
from manifestctl.pod.command_line import Flag
from manifestctl.pod.mounts import Mount, Mounts, clean
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.host import FileKind, Host

MOST_LINKS = 16
# An empty one of these is fatal. An empty token file or CA bundle can be meant.
NEVER_EMPTY = ("kubeconfig", "audit-policy-file", "encryption-provider-config", "cert-file", "key-file")


def missing_on_host(inspection: Inspection, flag: Flag, path: str, mounts: Mounts) -> Finding | None:
    node = inspection.subject.host
    reached = follow_links(node, path, mounts)
    mount = mounts.covering(reached)
    if mount is None:
        message = f"--{flag.name} names a link to {quoted(reached, 200)}, which no volumeMount covers"
        return inspection.fatal(
            "flag-file-missing", message, flag.value_field, "copy the file there, or mount the target"
        )
    host = mount.on_host(reached)
    if not host or not (state := why_unreadable(node, host, flag.name.endswith(NEVER_EMPTY))):
        return None
    is_absent = node.status(host).kind is FileKind.ABSENT
    if is_absent and not node.is_node:
        return absent_from_root(f"--{flag.name}", host, flag.value_field)
    message = f"--{flag.name} reads {quoted(host, 200)}, which {state}" + " on this node" * node.is_node
    if is_absent and _is_checked_by_kubelet(node, mount):
        message = f"{quoted(mount.source, 200)} does not exist on this node, and --{flag.name} needs it"
        effect = "the volume cannot be mounted, so no container starts"
        return start_failure("flag-file-missing", message, (*mount.field, "hostPath", "path"), "create it", effect)
    return inspection.fatal("flag-file-missing", message, flag.value_field, "put the file there, or correct the path")


def follow_links(node: Host, path: str, mounts: Mounts) -> str:
    """A link below a mount is followed inside the container, where the host's other paths do not exist."""
    for _ in range(MOST_LINKS):
        mount = mounts.covering(path)
        if mount is None or not (link := _first_link(node, path, mount)):
            break
        target = node.link(mount.on_host(link) or "") or ""
        path = clean(posixpath.join(posixpath.dirname(link), target) + path[len(link) :])
    return path


def _first_link(node: Host, path: str, mount: Mount) -> str | None:
    ends = [index for index, letter in enumerate(f"{path}/") if letter == "/" and index > len(mount.target)]
    return next((path[:end] for end in ends if node.link(mount.on_host(path[:end]) or "")), None)


def why_unreadable(node: Host, path: str, needs_content: bool = False) -> str | None:
    """Says why a program cannot read the path as a file, or nothing if it can or if that is not known."""
    status = node.status(path)
    match status.kind:
        case FileKind.ABSENT:
            return "does not exist"
        case FileKind.UNREACHABLE:
            return f"cannot be reached ({status.reason})"
        case FileKind.FILE:
            return "is empty" if needs_content and not status.size else None
        case FileKind.UNKNOWN:
            return None
        case _:
            return None if path == "/dev/null" else f"is {status.kind}"


def absent_from_root(name: str, path: str, field: FieldPath) -> Finding:
    """A repository rarely holds all of a node's files, least of all its keys."""
    message = f"{name} reads {quoted(path, 200)}, which is not below the root"
    return Finding("flag-file-missing", "note", message, field, "see that the node has it", "it was not checked")


def _is_checked_by_kubelet(node: Host, mount: Mount) -> bool:
    return mount.source_type in ("File", "Directory") and node.status(mount.source or "").kind is FileKind.ABSENT
