"""The result of `status` as text and as JSON."""

from collections.abc import Iterator, Sequence

from manifestctl.components.addresses import join_address
from manifestctl.components.etcd import size_text
from manifestctl.findings import Json
from manifestctl.node.cri import ContainerState
from manifestctl.node.discovery.site import Site
from manifestctl.node.health.judge import ContainerHealth, HealthState
from manifestctl.output.checks import checks_json, status_check_lines
from manifestctl.output.findings import finding_json, finding_lines
from manifestctl.output.style import Style, safe
from manifestctl.secrets.gate import Gate
from manifestctl.status.cluster import ClusterState, MemberState
from manifestctl.status.host_files import Expiry
from manifestctl.status.overview import Overview
from manifestctl.status.pod_status import AFTER_LOST_LEASE, FileState, PodStatus
from manifestctl.store.outcomes import Outcome
from manifestctl.store.process import timestamp
from manifestctl.store.revisions import GOOD, Revision

HEADINGS = ("POD", "FILE", "STATE", "RESTARTS", "AGE", "MATCHES", "LAST CHANGE")


def text_lines(overview: Overview, style: Style) -> Iterator[str]:
    rows = [_row(pod, overview.time) for pod in overview.pods]
    widths = [max(len(safe(cell)) for cell in column) for column in zip(HEADINGS, *rows, strict=True)]
    if rows:
        yield style(_aligned(HEADINGS, widths, Style()), "bold")
    else:
        yield style(f"no static pods in {overview.site.directory}")
    for pod, row in zip(overview.pods, rows, strict=True):
        yield _aligned(row, widths, style, _colour(pod.state))
        yield from (f"  {style(line)}" for line in _remarks(pod))
    expiries = [*overview.expiries, *(pod.expiry for pod in overview.pods if pod.expiry)]
    expiries += [
        Expiry(pod.loopback.time, f"the loopback certificate of {pod.pod}") for pod in overview.pods if pod.loopback
    ]
    if expiry := min(expiries, default=None):
        yield _expiry_line(expiry, overview.time, style)
    if overview.cluster:
        yield from map(style, _cluster_lines(overview.cluster))
    yield from status_check_lines(overview.checks, style)
    for fault in overview.faults:
        yield from finding_lines("", fault.finding, style)
    yield from (f"{style('note', 'cyan')}: {style(note)}" for note in overview.notes)


def _cluster_lines(cluster: ClusterState) -> Iterator[str]:
    """A lone member or server is in the table already."""
    if len(cluster.members) > 1:
        yield f"etcd members: {', '.join(map(_member_text, cluster.members))}"
    if len(cluster.servers) > 1:
        servers = (f"{one} ({'down' if one.trouble else one.version})" for one in cluster.servers)
        yield f"API servers: {', '.join(servers)}"
    if cluster.change:
        yield f"under way since {cluster.change.since}: {cluster.change}"


def _member_text(member: MemberState) -> str:
    roles = {
        "out of quorum" if member.answers else "down": member.trouble,
        "leader": member.is_leader,
        "learner": member.is_learner,
    }
    facts = [*(role for role, is_so in roles.items() if is_so), *member.alarms]
    return f"{member.name} ({', '.join(facts if member.size is None else [*facts, size_text(member.size)])})"


def _cluster_json(cluster: ClusterState) -> Json:
    members = [
        {
            "name": one.name,
            "healthy": not one.trouble,
            "leader": one.is_leader,
            "bytes": one.size,
            "quotaBytes": one.quota,
            "alarms": list(one.alarms),
            "reason": one.trouble,
        }
        for one in cluster.members
    ]
    servers = [
        {
            "node": one.node or None,
            "address": join_address(*one.address),
            "ready": not one.trouble,
            "version": one.version or None,
            "reason": one.trouble,
        }
        for one in cluster.servers
    ]
    change = cluster.change and {key: getattr(cluster.change, key) for key in ("node", "user", "what", "since")}
    return {"etcdMembers": members, "apiServers": servers, "change": change}


def _expiry_line(expiry: Expiry, now: float, style: Style) -> str:
    left, date = expiry.time - now, timestamp(expiry.time)[:10]
    if left < 0:
        return style(f"certificates: {expiry.path} expired on {date}", "red")
    return style(f"certificates: {expiry.path} expires first, on {date}, in {_age(left)}")


def _colour(state: HealthState | FileState) -> str:
    match state:
        case HealthState.HEALTHY | HealthState.RUNNING | HealthState.COMPLETED:
            return "green"
        case HealthState.STARTING | HealthState.UNKNOWN:
            return "yellow"
        case FileState.DISABLED:
            return "dim"
        case HealthState.CRASHING | HealthState.UNHEALTHY | HealthState.PENDING:
            return "red"
        case FileState.REJECTED | FileState.IGNORED | FileState.ORPHANED | FileState.MISSING:
            return "red"


def _aligned(cells: Sequence[str], widths: Sequence[int], style: Style, state_colour: str = "") -> str:
    padded = (safe(cell).ljust(width) for cell, width in zip(cells, widths, strict=True))
    painted = (style(cell, state_colour * (head == "STATE")) for cell, head in zip(padded, HEADINGS, strict=True))
    return "  ".join(painted).rstrip()


def _row(pod: PodStatus, now: float) -> tuple[str, ...]:
    return (
        pod.pod or "-",
        pod.file or "-",
        pod.state,
        str(pod.restarts) if pod.sandbox else "-",
        _age(now - pod.sandbox.created) if pod.sandbox else "-",
        _matches(pod),
        _last_change(pod),
    )


def _last_change(pod: PodStatus) -> str:
    if pod.outside:
        return f"outside: {pod.outside.time or 'deleted'}"
    return f"{pod.changes[0].action}: {pod.changes[0].state}" if pod.changes and not pod.is_superseded else "-"


def _matches(pod: PodStatus) -> str:
    if pod.outdated and not pod.differences:
        return "stale"
    if pod.differences is None:
        return "-"
    return "no" if pod.differences else "yes"


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def _remarks(pod: PodStatus) -> Iterator[str]:
    if pod.caused_by:
        yield f"an effect: {pod.caused_by} is down"
    elif pod.fault:
        yield f"it cannot work: see {pod.fault.finding.rule} below"
    is_effect = pod.caused_by or pod.fault
    yield from filter(None, (pod.reason, "" if is_effect and pod.fix == AFTER_LOST_LEASE else pod.fix))
    if pod.differences:
        yield f"what runs differs from the file in: {', '.join(pod.differences)}"
    if pod.stale:
        yield f"it was started before these changed: {', '.join(pod.stale)}; see manifestctl restart --stale"
    if pod.loopback and pod.loopback.is_due:
        date = timestamp(pod.loopback.time)[:10]
        yield f"its loopback certificate ends on {date}, and only a restart renews it; see manifestctl restart --stale"
    if pod.instances > 1:
        yield f"{pod.instances} versions of it run side by side; see manifestctl doctor"
    if pod.shadowed:
        yield f"this file wins over {', '.join(pod.shadowed)}; see manifestctl tidy"
    if pod.outside:
        yield f"changed outside manifestctl: {', '.join(file.name for file in pod.outside.files)}; see manifestctl diff"
    if pod.changes and pod.changes[0].state not in (*GOOD, Outcome.INSTALLED, Outcome.STOPPED):
        yield from map(_change_text, pod.changes)


def _change_text(change: Revision) -> str:
    said = f"revision {change.number}, {change.action} by {change.user} at {change.time}: {change.state}"
    detail = "it was cut off before it had an outcome" if change.is_unfinished else change.detail
    return f"{said}; {detail}" if detail else said


def overview_json(overview: Overview, gate: Gate) -> Json:
    return {
        "version": 1,
        "directory": overview.site.directory,
        "kubelet": kubelet_json(overview.site),
        "notes": list(overview.notes),
        "pods": [_pod_json(pod) for pod in overview.pods],
        "cluster": _cluster_json(overview.cluster) if overview.cluster else None,
        "checks": checks_json(overview.checks),
        "findings": [{**finding_json(one.finding, gate), "evidence": list(one.evidence)} for one in overview.faults],
    }


def kubelet_json(site: Site) -> Json | None:
    if not (kubelet := site.kubelet):
        return None
    return {
        "running": bool(kubelet.pid),
        "pid": kubelet.pid or None,
        "started": _time(kubelet.started),
        "version": kubelet.version or None,
        "distribution": kubelet.distribution,
        "nodeName": kubelet.node_name,
        "directory": kubelet.directory or None,
        "rescanSeconds": kubelet.rescan_seconds,
        "runtimeSocket": kubelet.runtime_socket,
    }


def _pod_json(pod: PodStatus) -> Json:
    return {
        "pod": pod.pod,
        "file": pod.file,
        "shadowed": list(pod.shadowed),
        "state": pod.state,
        "reason": "; ".join(filter(None, (pod.reason, pod.fix))) or None,
        "causedBy": pod.caused_by,
        "fault": pod.fault.finding.rule if pod.fault else None,
        "restarts": pod.restarts,
        "created": _time(pod.sandbox.created if pod.sandbox else 0),
        "matches": None if pod.differences is None else not pod.differences,
        "differences": list(pod.differences or ()),
        "generations": pod.instances,
        "stale": list(pod.stale),
        "nearestExpiry": {"time": _time(pod.expiry.time), "path": pod.expiry.path} if pod.expiry else None,
        "loopbackExpiry": {"time": _time(pod.loopback.time), "due": pod.loopback.is_due} if pod.loopback else None,
        "containers": [_container_json(container) for container in pod.containers],
        "lastChange": _change_json(*pod.changes) | {"superseded": pod.is_superseded} if pod.changes else None,
        "changedOutside": pod.outside is not None,
        "outsideChange": pod.outside and {"time": pod.outside.time, "files": [one.name for one in pod.outside.files]},
    }


def _container_json(container: ContainerHealth) -> Json:
    latest = container.latest
    return {
        "name": container.name,
        "state": container.state,
        "reason": container.reason or None,
        "id": latest.id if latest else None,
        "restarts": latest.attempt if latest else 0,
        "started": _time(latest.started if latest else 0),
        "exitCode": latest.exit_code if latest and latest.state is ContainerState.EXITED else None,
    }


def _change_json(change: Revision, restore: Revision | None = None) -> Json:
    return {
        "revision": change.number,
        "action": change.action,
        "time": change.time,
        "user": change.user,
        "outcome": change.state,
        "detail": change.detail or None,
        "rollback": _change_json(restore) if restore else None,
    }


def _time(seconds: float) -> str | None:
    return timestamp(seconds) if seconds else None
