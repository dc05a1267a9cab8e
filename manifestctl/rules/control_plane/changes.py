"""Finds faults that lie in the step from one revision to the next, and in neither by itself."""

from collections.abc import Iterator

from manifestctl.components.table import version_text
from manifestctl.findings import Finding, Severity
from manifestctl.pod.mounts import Mounts
from manifestctl.rules.control_plane.combinations import absent_required, given, lacks
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.ranges import range_moved
from manifestctl.rules.control_plane.skew import EFFECT, skew
from manifestctl.rules.host import Host

MOVE_FIRST = "stop etcd and move the data, or restore a snapshot there, before this change"
# By whether the new directory holds data; None where that cannot be seen.
MOVES: dict[bool | None, tuple[Severity, str, str]] = {
    True: ("note", "", "etcd starts with the data that is there"),
    False: ("error", MOVE_FIRST, "etcd starts without its data"),
    None: ("warning", MOVE_FIRST, "etcd starts without its data, unless that is there already"),
}


def step_faults(old: Inspection, new: Inspection) -> Iterator[Finding]:
    if new.program in ("etcd", "kube-apiserver"):
        yield from _version_step(old, new)
    if not (old.is_whole and new.is_whole):
        return
    yield from range_moved(old, new)
    if new.program == "etcd":
        yield from _data_moved(old, new)
    elif new.program == "kube-apiserver":
        yield from _stored_data(old, new)
        absent = absent_required(new)
        # One absent flag is reported for the manifest by itself.
        yield from (lacks(new, name) for name in absent if len(absent) > 1 and given(old, name))


def _version_step(old: Inspection, new: Inspection) -> Iterator[Finding]:
    before, after, field = old.line.build, new.line.build, (*new.line.field, "image")
    if not before or not after or before.version == after.version:
        return
    step = after.version[1] - before.version[1]
    message = f"{new.program} goes from {version_text(before.version)} to {version_text(after.version)}"
    if step > 1:
        effect = "stored data is only sure to be readable by the next minor release"
        yield Finding("version-skew", "warning", message, field, "go one minor release at a time", effect)
    elif step < 0:
        effect = "the older release may refuse or misread what the newer one has stored"
        yield Finding("version-skew", "warning", message, field, "take a snapshot of etcd first", effect)
    elif new.program == "kube-apiserver" and new.subject.host.is_node:
        problem, fix = skew("kubelet", (1, new.subject.release.minor), after.version), "upgrade the kubelet first"
        if problem:
            yield Finding("version-skew", "warning", f"this node's {problem}", field, fix, EFFECT)


def _data_moved(old: Inspection, new: Inspection) -> Iterator[Finding]:
    for name, content in (("data-dir", "member"), ("wal-dir", "")):
        before, after, flag = _host_folder(old, name), _host_folder(new, name), new.line.flag(name)
        # Data that was never on the host cannot be kept, and a path that is not there now has a finding of its own.
        if before == after or (name == "data-dir" and not before) or (flag and not after):
            continue
        has_data = _holds_files(new.subject.host, f"{after}/{content}") if after else None
        severity, fix, effect = MOVES[has_data if after else False]
        message = f"etcd's --{name} moves from {before or 'its default'} to {after or 'its default'}"
        yield Finding("etcd-data-moved", severity, message, flag.value_field if flag else new.line.field, fix, effect)


def _host_folder(inspection: Inspection, name: str) -> str | None:
    host = Mounts(inspection.subject.pod, inspection.line.container).host_path(inspection.line.value(name) or "")
    return inspection.subject.host.resolve(host) if host else None


def _holds_files(host: Host, folder: str) -> bool | None:
    names = host.names(folder) if host.is_node else None
    return None if names is None else bool(names)


def _stored_data(old: Inspection, new: Inspection) -> Iterator[Finding]:
    """Finds changes after which kube-apiserver looks healthy, but cannot use what the cluster holds."""
    field = (*new.line.field, "command")
    if given(old, "encryption-provider-config") and not given(new, "encryption-provider-config"):
        fix = "first put the identity provider on top, and rewrite every encrypted object"
        message, effect = "--encryption-provider-config is taken away", "what is stored encrypted cannot be read"
        yield Finding(
            "stored-data-cut-off", "warning", message, field, fix, effect, flags=("encryption-provider-config",)
        )
    before, after = (side.line.value("etcd-prefix") or "/registry" for side in (old, new))
    if before.strip("/") != after.strip("/"):
        message, effect = f"--etcd-prefix changes from {before} to {after}", "the cluster appears to be empty"
        yield Finding(
            "stored-data-cut-off", "warning", message, field, "keep the prefix", effect, flags=("etcd-prefix",)
        )
    issuers = [[flag.value for flag in side.line.uses("service-account-issuer")] for side in (old, new)]
    if all(issuers) and issuers[0][0] not in issuers[1]:
        fix = "keep the old issuer as a second --service-account-issuer until its tokens have expired"
        message = f"the service account issuer {issuers[0][0]} is taken away"
        yield Finding("stored-data-cut-off", "warning", message, field, fix, "the tokens of running pods are refused")
