"""Finds a changed range of Service or pod addresses that no longer covers what is allocated."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network

from manifestctl.findings import Consequence, Finding
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.host import Allocation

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
    is_off = {"-nodeipam", "-node-ipam-controller"} & {*(inspection.items("controllers") or ())}
    return inspection.program == "kube-apiserver" or (inspection.is_on("allocate-node-cidrs") and not is_off)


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
