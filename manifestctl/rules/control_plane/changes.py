"""Finds faults that lie in the step from one revision to the next: in versions, stored data and address ranges."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network

from manifestctl.components.api_server import ApiServer
from manifestctl.components.etcd import Etcd
from manifestctl.components.table import version_text
from manifestctl.findings import Consequence, Finding, Severity
from manifestctl.rules.control_plane.combinations import absent_required, given, lacks
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.skew import EFFECT, skew
from manifestctl.rules.host import Allocation, Host

MOVE_FIRST = "stop etcd and move the data, or restore a snapshot there, before this change"
# By whether the new directory holds data; None where that cannot be seen.
MOVES: dict[bool | None, tuple[Severity, str, str]] = {
    True: ("note", "", "etcd starts with the data that is there"),
    False: ("error", MOVE_FIRST, "etcd starts without its data"),
    None: ("warning", MOVE_FIRST, "etcd starts without its data, unless that is there already"),
}
Network = IPv4Network | IPv6Network
# By program: its flag, what is allocated from that, and what follows if something is left outside.
RANGES = {
    "kube-apiserver": (
        "service-cluster-ip-range",
        Allocation.SERVICES,
        "those Services keep addresses outside the range until they are made again",
    ),
    "kube-controller-manager": ("cluster-cidr", Allocation.NODES, "kube-controller-manager exits as soon as it leads"),
}
DEFAULT_SERVICES = "10.0.0.0/24"
MOST_SHOWN = 3


def step_faults(old: Inspection, new: Inspection) -> Iterator[Finding]:
    if new.program in ("etcd", "kube-apiserver"):
        yield from _version_step(old, new)
    if isinstance(old.component, Etcd) and isinstance(new.component, Etcd):
        yield from _data_moved(old.component, new.component, new.subject.host)
    if not (old.is_whole and new.is_whole):
        return
    yield from range_moved(old, new)
    if isinstance(new.component, ApiServer):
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


def _data_moved(old: Etcd, new: Etcd, host: Host) -> Iterator[Finding]:
    for name, content in (("data-dir", "member"), ("wal-dir", "")):
        before, after = (path and host.resolve(path) for path in (old.host_path(name), new.host_path(name)))
        written = new.setting(name)
        # Data that was never on the host cannot be kept.
        if before == after or old.setting(name) is None or (name == "data-dir" and not before):
            continue
        if written is None and (not before or _is_mounted(before, new, host)):
            continue
        severity, fix, effect = MOVES[_holds_files(host, f"{after}/{content}") if after else False]
        elsewhere = "its default" if written == "" else "a place inside the pod"
        message = f"etcd's --{name} moves from {before or 'its default'} to {after or elsewhere}"
        yield Finding("etcd-data-moved", severity, message, new.field_of(name), fix, effect)


def _is_mounted(path: str, member: Etcd, host: Host) -> bool:
    sources = (host.resolve(mount.source) for mount in member.mounts.all() if mount.source)
    return any(f"{path}/".startswith(f"{source.rstrip('/')}/") for source in sources)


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
    before, after = (side.component.setting("etcd-prefix") or ApiServer.defaults["etcd-prefix"] for side in (old, new))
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


def range_moved(old: Inspection, new: Inspection) -> Iterator[Finding]:
    if new.program not in RANGES or not _allocates(new):
        return
    name, allocation, effect = RANGES[new.program]
    before, after, flag = _ranges(old, name), _ranges(new, name), new.line.flag(name)
    if not after or (before and _allocates(old) and all(_covers(after, one) for one in before)):
        return
    field = flag.value_field if flag else (*new.line.field, "command")
    fix, written = "keep the old range inside the new one", ",".join(map(str, after))
    allocated = new.subject.host.allocated(allocation)
    if allocated is None:
        if before and _allocates(old):
            message = f"--{name} changes from {','.join(map(str, before))} to {written}, which does not contain it"
            yield Finding("range-moved", "warning", message, field, fix, f"if {allocation} use what it drops, {effect}")
        return
    # What lies outside the old range too, as in a further ServiceCIDR, is not this change's doing.
    lost = [
        f"{owner} ({address})"
        for owner, address in allocated
        for network in _networks(address)
        if not _covers(after, network) and (allocation is Allocation.NODES or _covers(before, network))
    ]
    if lost:
        more = f" and {len(lost) - MOST_SHOWN} more" if len(lost) > MOST_SHOWN else ""
        message = f"--{name}={written} leaves out the {allocation} {', '.join(lost[:MOST_SHOWN])}{more}"
        consequence = Consequence.NO_START if allocation is Allocation.NODES else Consequence.OTHER
        yield Finding("range-moved", "error", message, field, fix, effect, consequence)


def _allocates(inspection: Inspection) -> bool:
    is_off = {"-nodeipam", "-node-ipam-controller"} & {*(inspection.component.items("controllers") or ())}
    return inspection.program == "kube-apiserver" or (inspection.component.is_on("allocate-node-cidrs") and not is_off)


def _ranges(inspection: Inspection, name: str) -> list[Network]:
    if inspection.program == "kube-apiserver" and not inspection.line.flag(name):
        return _networks(DEFAULT_SERVICES)
    return _networks(inspection.line.value(name) or "")


def _networks(text: str) -> list[Network]:
    try:
        return [ip_network(item.strip(), strict=False) for item in text.split(",")]
    except ValueError:
        return []


def _covers(ranges: Sequence[Network], network: Network) -> bool:
    return any(network.network_address in one and network.broadcast_address in one for one in ranges)
