"""Checks every config that a command line leads to, and whether the container can reach what they name."""

from collections.abc import Iterator

from manifestctl.findings import Finding, Json, dotted, fails, quoted
from manifestctl.rules.config_files.file import MAX_CONFIG_BYTES, content_faults, too_large
from manifestctl.rules.config_files.host_files import NamedFile, named_files
from manifestctl.rules.config_files.kinds import ConfigKind, FileRole
from manifestctl.rules.config_files.scheduler import overridden_flags
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.paths import (
    IN_EVERY_IMAGE,
    NEVER_EMPTY,
    absent_from_root,
    has_unclear_mount,
    may_be_filled,
    why_unreadable,
    with_mount_fix,
)
from manifestctl.rules.host import FileKind

SOCKET_EFFECTS = {
    ConfigKind.ENCRYPTION: "kube-apiserver cannot reach the KMS plugin, so it never becomes ready",
    ConfigKind.EGRESS: "kube-apiserver starts, but every connection through this proxy fails",
    ConfigKind.TRACING: "kube-apiserver starts, but exports no trace",
}


def config_faults(inspection: Inspection) -> tuple[list[Finding], dict[str, Json]]:
    """Returns each finding once, although several flags may name one file, and the sound configs by their flags."""
    findings: list[Finding] = []
    configs: dict[str, Json] = {}
    # The schemas do not describe older releases.
    if inspection.table.version and not inspection.table.covers:
        return findings, configs
    checked: set[tuple[object, ...]] = set()
    for named in named_files(inspection):
        if _is_unread(inspection, named):
            continue
        parent, key = named.parent, (named.host_path, named.file)
        if parent and parent.file and (place := (parent.host_path, named.reference.field)) not in checked:
            checked.add(place)
            if finding := _unreachable(inspection, named, parent):
                findings.append(parent.file.placed(finding)._replace(path=parent.host_path or ""))
        if named.reference.kind and named.host_path and key not in checked:
            checked.add(key)
            found = list(_content(inspection, named, named.host_path))
            findings += found
            if named.file and named.file.config and named.file.content and parent is None and not fails(found):
                configs[named.flag.name] = named.file.config.value
                findings += overridden_flags(inspection, named.file.config)
    return findings, configs


def _is_unread(inspection: Inspection, named: NamedFile) -> bool:
    """Whether the program does not open the file, or may find another content than the host has now."""
    if named.flag.name == "audit-webhook-config-file" and not inspection.line.flag("audit-policy-file"):
        return True
    is_socket = named.reference.role is FileRole.SOCKET
    return named.mount is not None and not is_socket and may_be_filled(inspection, named.flag, named.mount)


def _content(inspection: Inspection, named: NamedFile, path: str) -> Iterator[Finding]:
    file = named.file
    if file is None:
        status = inspection.subject.host.status(path)
        if status.kind is FileKind.FILE and status.size > MAX_CONFIG_BYTES:
            yield too_large()._replace(path=path)
        elif status.kind is FileKind.FILE:
            message, fix = "the file cannot be read by this user", "run manifestctl as root"
            yield Finding("config-unchecked", "note", message, (), fix, "it was not checked", path=path)
        return
    # The flag has a finding for this.
    if not file.content and named.parent is None and named.flag.name.endswith(NEVER_EMPTY):
        return
    yield from (file.placed(finding)._replace(path=path) for finding in content_faults(file))


def _unreachable(inspection: Inspection, named: NamedFile, parent: NamedFile) -> Finding | None:
    reference, name = named.reference, dotted(named.reference.field)
    if not reference.is_path:
        fix = "name a file here; content goes into the key that ends in -data, where there is one"
        finding = inspection.fatal("config-value", f"{name} is not the path of a file", reference.field, fix)
    elif named.mount is None:
        if (named.path.startswith(IN_EVERY_IMAGE) and not reference.kind) or has_unclear_mount(inspection):
            return None
        finding = _unmounted(inspection, named)
    elif missing := _missing(inspection, named):
        finding = missing
    else:
        return None
    if finding.severity == "note":
        return finding
    if reference.role is FileRole.SOCKET and parent.reference.kind:
        # Without the plugin no secret can be read or written, which is as bad as an exit.
        is_outage = parent.reference.kind is ConfigKind.ENCRYPTION and named.mount is None
        effect = SOCKET_EFFECTS[parent.reference.kind]
        return finding.starts_but(effect)._replace(severity="error" if is_outage else "warning")
    if not parent.reference.is_in_use:
        return finding.starts_but("calls to the webhooks of this user fail")._replace(severity="warning")
    is_stock = inspection.table.is_exact or inspection.program in inspection.line.container.get("image", "")
    return finding if is_stock or named.mount else finding.doubted("its image holds the file")


def _unmounted(inspection: Inspection, named: NamedFile) -> Finding:
    reference = named.reference
    message = f"{dotted(reference.field)} leads to {quoted(named.path, 200)}, which no volumeMount covers"
    finding = inspection.fatal("unmounted-path", message, reference.field)
    if not reference.path.startswith("/") and not reference.is_beside:
        return finding._replace(fix="write the whole path, from /")
    # A socket is made anew at each start of its server, so its directory is mounted.
    return with_mount_fix(finding, inspection, "writes" if reference.role is FileRole.SOCKET else "reads", named.path)


def _missing(inspection: Inspection, named: NamedFile) -> Finding | None:
    host, field, path = inspection.subject.host, named.reference.field, named.host_path
    if path is None:
        return None
    if named.reference.role is FileRole.SOCKET:
        if not host.is_node or host.status(path).kind in (FileKind.SOCKET, FileKind.UNKNOWN):
            return None
        message = f"{dotted(field)} leads to {quoted(path, 200)}, where this node has no socket"
        return inspection.fatal("flag-file-missing", message, field, "start its server first, or correct the path")
    state = why_unreadable(host, path)
    if host.status(path).kind is FileKind.ABSENT and not host.is_node:
        return absent_from_root(dotted(field), path, field)
    message = f"{dotted(field)} leads to {quoted(path, 200)}, which {state}"
    fix = "put the file there, or correct the path"
    return inspection.fatal("flag-file-missing", message, field, fix) if state else None
