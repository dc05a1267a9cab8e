"""Finds flags that name a path which the container cannot read, cannot write, or loses when it ends."""

import posixpath
import shlex
from collections.abc import Iterator
from itertools import islice

from manifestctl.findings import AddMount, FieldPath, Finding, SetVolumeType, Severity, quoted, start_failure
from manifestctl.pod.command_line import Flag
from manifestctl.pod.mounts import Mount, Mounts, clean
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.host import FileKind, Host

# Far beyond any real command line; they bound the time that an absurd one takes.
MOST_PATHS, PATH_MAX = 200, 4096
IN_EVERY_IMAGE = ("/dev/", "/proc/", "/sys/", "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
LOSSES = {
    "writes": "the log stays inside the pod, and is lost with it",
    "keeps": "etcd starts empty, and all that it stores is lost with the pod",
}
MOST_LINKS = 16
# An empty one of these is fatal. An empty token file or CA bundle can be meant.
NEVER_EMPTY = ("kubeconfig", "audit-policy-file", "encryption-provider-config", "cert-file", "key-file")


def paths(inspection: Inspection) -> Iterator[Finding]:
    mounts = Mounts(inspection.subject.pod, inspection.line.container)
    for flag, role, written in islice(named_paths(inspection), MOST_PATHS):
        path = mounts.absolute(written)[:PATH_MAX]
        mount = mounts.covering(path)
        if mount is None:
            finding = _unmounted(inspection, flag, role, written, mounts)
        elif not (finding := _misshapen(inspection, flag, role, written, mount, path)):
            check = _unreadable if role == "reads" else _unwritable
            finding = check(inspection, flag, path, mount, mounts)
        if finding:
            yield finding


def named_paths(inspection: Inspection) -> Iterator[tuple[Flag, str, str]]:
    """Yields each flag whose path the program uses, with its role in the table and the path as it is written."""
    line, roles, config = inspection.line, inspection.table.paths, inspection.config_flag
    has_repeats = line.has_repeats
    for flag in line.flags:
        if (name := flag.name) not in roles:
            continue
        role, value = roles[name], flag.value
        if not value or value == "-" or not flag.known or name in inspection.faulty:
            continue
        is_overridden = has_repeats and flag is not line.flag(name) and not inspection.adds_up(name)
        if is_overridden or (config and name != config) or _is_unused(inspection, name):
            continue
        if name == "tls-sni-cert-key":
            yield from ((flag, role, path.strip()) for path in value.partition(":")[0].split(",") if path.strip())
        else:
            yield flag, role, value


def _is_unused(inspection: Inspection, name: str) -> bool:
    if name == "cloud-config":
        return inspection.line.value("cloud-provider") in (None, "", "external")
    return name == "kubeconfig" and inspection.line.flag("config") is not None


def _unmounted(inspection: Inspection, flag: Flag, role: str, written: str, mounts: Mounts) -> Finding | None:
    path = mounts.absolute(written)
    is_made = role == "reads" and _script_may_make(inspection, written)
    if is_made or path.startswith(IN_EVERY_IMAGE) or has_unclear_mount(inspection):
        return None
    message = f"--{flag.name} names {quoted(written, 200)}, which no volumeMount covers{_elsewhere(path, mounts)}"
    if role == "reads":
        finding = _absent_file(inspection, flag, inspection.fatal("unmounted-path", message, flag.value_field))
    elif inspection.line.container.get("securityContext", {}).get("readOnlyRootFilesystem"):
        finding = inspection.fatal("read-only-path", f"{message}, and the root is read-only", flag.value_field)
    else:
        severity: Severity = "error" if role == "keeps" else "warning"
        finding = Finding("unmounted-path", severity, message, flag.value_field, effect=LOSSES[role])
    if written[:1] != "/":
        return finding._replace(fix="write the whole path, from /")
    return with_mount_fix(finding, inspection, role, path)


def _absent_file(inspection: Inspection, flag: Flag, finding: Finding) -> Finding:
    if flag.name.endswith("crl-file"):
        finding = finding.starts_but("etcd refuses every connection that it would check against the list")
    # Only the stock images are known to hold no files of their own.
    if inspection.table.is_exact or inspection.program in inspection.line.container.get("image", ""):
        return finding
    return finding.doubted("its image holds the file")


def has_unclear_mount(inspection: Inspection) -> bool:
    """Whether a volumeMount is mistyped or a template.

    Such a mount may well be meant for a path, and has a finding of its own.
    """
    targets = (entry.get("mountPath", "") for entry in inspection.line.container.get("volumeMounts", ()))
    keys = (str(misfit.field[-1]).lower() for misfit in inspection.subject.dropped)
    is_unclear = any(not target or "{" in target for target in targets)
    return is_unclear or any(key.startswith("volumemount") for key in keys)


def _elsewhere(path: str, mounts: Mounts) -> str:
    """For a flag that gives the host's path of something that is mounted under another."""
    for mount in mounts.all():
        if (source := mount.source) and f"{path}/".startswith(f"{source}/"):
            return f"; the container sees the node's file of that name at {mount.target}{path[len(source) :]}"
    return ""


def _misshapen(inspection: Inspection, flag: Flag, role: str, written: str, mount: Mount, path: str) -> Finding | None:
    """A path that cannot be the file, whatever the node holds."""
    if written[-1] in " \t\n\\,\xa0":
        message, fix = f"the path of --{flag.name} ends with {quoted(written[-1])}", "remove that character"
        finding = inspection.fatal("flag-value", message, flag.value_field, fix)
        return finding if role == "reads" else finding.starts_but("it is not the path that was meant")
    is_mount = path == mount.target
    if role != "keeps" and (written[-1] == "/" or (is_mount and mount.source_type.startswith("Directory"))):
        message = f"--{flag.name} needs a file, but {quoted(written, 200)} is a directory"
        fix = "name a file inside it" + (", or give the volume the type File" if is_mount else "")
        finding = inspection.fatal("path-is-directory", message, flag.value_field, fix)
        return finding._replace(remedy=SetVolumeType("File") if is_mount else None)
    if not is_mount and mount.source_type.startswith("File"):
        message = f"--{flag.name} names {quoted(written, 200)}, but a single file is mounted at {mount.target}"
        fix = f"mount the file at {path}, or its directory at {mount.target}"
        return inspection.fatal("unmounted-path", message, flag.value_field, fix)
    return None


def _unreadable(inspection: Inspection, flag: Flag, path: str, mount: Mount, mounts: Mounts) -> Finding | None:
    is_scratch = "emptyDir" in mount.volume
    if not (is_scratch or inspection.sees_files) or may_be_filled(inspection, flag, mount):
        return None
    if not is_scratch:
        return missing_on_host(inspection, flag, path, mounts)
    if not _is_written_as_empty(inspection, mount):
        return None
    message = f"--{flag.name} names {quoted(path, 200)} in an emptyDir, and no container puts a file there"
    return with_mount_fix(inspection.fatal("unmounted-path", message, flag.value_field), inspection, "reads", path)


def _unwritable(inspection: Inspection, flag: Flag, path: str, mount: Mount, _: Mounts) -> Finding | None:
    role = inspection.table.paths[flag.name]
    if mount.entry.get("readOnly"):
        message = f"--{flag.name} writes to {quoted(path, 200)}, but {mount.target or '/'} is mounted read-only"
        return with_mount_fix(
            inspection.fatal("read-only-path", message, flag.value_field), inspection, role, path, mount
        )
    is_shipped = role == "writes" and may_be_filled(inspection, flag, mount)
    if "emptyDir" in mount.volume and not is_shipped and _is_written_as_empty(inspection, mount):
        message = f"--{flag.name} writes to {quoted(path, 200)} in an emptyDir, which a change to the manifest empties"
        finding = Finding("unmounted-path", "warning", message, flag.value_field, effect=LOSSES[role])
        return with_mount_fix(finding, inspection, role, path)
    return None


def with_mount_fix(
    finding: Finding, inspection: Inspection, role: str, path: str, mount: Mount | None = None
) -> Finding:
    """Adds the fix that mounts `path`. A log's directory is mounted, because rotation renames the file."""
    is_file_mount = mount is not None and mount.target == path
    target = posixpath.dirname(path) if role == "writes" and not is_file_mount else path
    target = path if target == "/" else target
    source = (mount and mount.on_host(target)) or target
    finding = finding._replace(remedy=AddMount(source, target, is_read_only=role == "reads"))
    if not inspection.subject.host.is_node:
        access = ", read-only" if role == "reads" else ""
        fix = f"mount the node's {source} at {target}{access}, with a hostPath volume and a volumeMount"
        return finding._replace(fix=fix)
    spec = (target if source == target else f"{source}:{target}") + ("" if role == "reads" else ":rw")
    pod = inspection.subject.pod
    is_one_of_several = len(inspection.subject.containers) > 1
    choice = ["--container", inspection.line.container.get("name", "")] if is_one_of_several else []
    words = ["manifestctl", "set", pod["metadata"].get("name") or "NAME", *choice, "--mount", spec]
    return finding._replace(fix=shlex.join(words))


def may_be_filled(inspection: Inspection, flag: Flag, mount: Mount) -> bool:
    """Whether another container or the script has the volume in hand."""
    others = (container for _, container in inspection.subject.containers if container is not inspection.line.container)
    is_reader = inspection.table.paths[flag.name] == "reads"
    shared = (entry for container in others for entry in container.get("volumeMounts", ()))
    return _script_may_make(inspection, flag.value or "") or any(
        entry.get("name") == mount.entry.get("name") and not (is_reader and entry.get("readOnly")) for entry in shared
    )


def _script_may_make(inspection: Inspection, path: str) -> bool:
    """Whether the script names the path's directory anywhere but in the program's own flags."""
    launch, folder = inspection.line.launch, posixpath.dirname(path) or path
    in_flags = sum(word.text.count(folder) for word in launch.arguments) if launch.script else 0
    return launch.script is not None and launch.script.text.count(folder) > in_flags


def _is_written_as_empty(inspection: Inspection, mount: Mount) -> bool:
    """A volume that has lost its source is an emptyDir too, but has a finding of its own."""
    return inspection.subject.document.node((*mount.field, "emptyDir")) is not None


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
    """Returns the container's path after any links.

    A link below a mount is followed inside the container, where the host's other paths do not exist.
    """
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
    """Makes the note for a file that `--root` lacks.

    A repository rarely holds all of a node's files, least of all its keys.
    """
    message = f"{name} reads {quoted(path, 200)}, which is not below the root"
    return Finding("flag-file-missing", "note", message, field, "see that the node has it", "it was not checked")


def _is_checked_by_kubelet(node: Host, mount: Mount) -> bool:
    return mount.source_type in ("File", "Directory") and node.status(mount.source or "").kind is FileKind.ABSENT
