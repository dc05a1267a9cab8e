"""Lists every pod of a directory, with what its files say and what the runtime has. `status` and `doctor` use it."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.file import FileReport
from manifestctl.checking.hosts import NodeHost
from manifestctl.components.api_server import ApiServer
from manifestctl.components.programs import programs_in
from manifestctl.errors import Exit, ManifestctlError
from manifestctl.findings import Json
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.cri import PodInstance, RuntimeUnavailable
from manifestctl.node.discovery.site import Site
from manifestctl.node.health.judge import HealthState
from manifestctl.node.kube_api.users import api_users
from manifestctl.node.logs.journal import apiserver_source_ready
from manifestctl.node.node import Node
from manifestctl.node.peers import Peers
from manifestctl.status.causes import with_causes
from manifestctl.status.checks.catalog import finding_of
from manifestctl.status.checks.cluster import Cluster
from manifestctl.status.checks.model import Access, Check
from manifestctl.status.checks.run import run_checks
from manifestctl.status.cluster import ClusterState, cluster_state
from manifestctl.status.etcd_data import return_advice, with_damage
from manifestctl.status.host_files import Expiry, nearest_expiry
from manifestctl.status.missing import with_missing
from manifestctl.status.pod_status import Fault, FileState, PodStatus, orphan, with_runtime
from manifestctl.store.reading import is_visible, read_entry
from manifestctl.store.state import DisabledManifests, Store

UNHEARD = "the kubelet has not heard from the API server since it started, and stops no pod until it has"


class Overview(NamedTuple):
    """`apiserver_source_ready` is whether the kubelet has heard from the API. `trouble` is the runtime's error.

    `faults` are those of the cluster, and of the host's data and certificates. `expiries` are those of the certificates
    that no pod reads.
    """

    site: Site
    pods: Sequence[PodStatus]
    notes: Sequence[str] = ()
    apiserver_source_ready: bool | None = None
    trouble: RuntimeUnavailable | None = None
    time: float = 0.0
    faults: Sequence[Fault] = ()
    expiries: Sequence[Expiry] = ()
    checks: Sequence[Check] = ()
    cluster: ClusterState | None = None

    @property
    def exit_code(self) -> Exit:
        is_down = self.site.owner is not None and not self.site.owner.pid
        has_fault = any(fault.finding.severity == "error" for fault in self.faults)
        if is_down or has_fault or not all(pod.is_fine for pod in self.pods):
            return Exit.FAULTS
        return Exit.TROUBLE if self.trouble else Exit.OK


def overview_of(site: Site, reports: Sequence[FileReport]) -> Overview:
    """Holds the directory's `reports` against the runtime."""
    overview = Overview(site, list(_from_files(site, reports)), time=time.time())
    if not (kubelet := site.owner):
        return overview._replace(notes=[f"{site.why_unowned}, so nothing is known about what runs"])
    host = NodeHost(kubelet)
    overview = overview._replace(
        pods=[pod._replace(expiry=nearest_expiry(pod.spec or {}, host)) for pod in overview.pods]
    )
    source_ready = apiserver_source_ready(kubelet)
    notes = []
    if not kubelet.pid:
        notes.append("the kubelet is not running")
    elif source_ready is False:
        notes.append(UNHEARD)
    try:
        pods = _from_runtime(overview.pods, Node(kubelet))
    except RuntimeUnavailable as error:
        return overview._replace(notes=[*notes, "; ".join(filter(None, (str(error), error.hint)))], trouble=error)
    if notes:
        pods = [_without_match(pod) for pod in pods]
    return overview._replace(pods=pods, notes=notes, apiserver_source_ready=source_ready, time=time.time())


def _without_match(pod: PodStatus) -> PodStatus:
    """Withdraws "matches" if the file changed later: the change may be to a field that the runtime does not show."""
    is_later = pod.sandbox is not None and pod.changed > pod.sandbox.created
    return pod._replace(differences=None) if is_later and not pod.differences else pod


def _from_files(site: Site, reports: Sequence[FileReport]) -> Iterator[PodStatus]:
    for report in reports:
        if report.verdict == "shadowed" or not is_visible(report.name) or os.path.isdir(report.path):
            continue
        content, changed = b"", 0.0
        with suppress(OSError):
            content, changed = read_entry(report.path).content, os.stat(report.path).st_ctime
        manifest = Manifest(content, site.release, site.node_name)
        losers = tuple(other.name for other in reports if other.verdict == "shadowed" and other.pod == report.pod)
        found = PodStatus(pod_named_in(manifest), report.name, HealthState.UNKNOWN, shadowed=losers, changed=changed)
        if report.verdict == "accepted":
            # The file may have changed since its report.
            yield found._replace(spec=None if manifest.rejections else manifest.pod, fix=_start_fault(report))
        else:
            causes = sorted(report.findings, key=lambda finding: (not finding.rejects, finding.severity != "error"))
            line = f"line {causes[0].place.line}: " if causes and causes[0].place else ""
            yield found._replace(state=FileState(report.verdict), reason=line + causes[0].message if causes else "")


def _start_fault(report: FileReport) -> str:
    """A pod that still runs does not show this fault, nor does one that has yet to start."""
    fault = next((finding for finding in report.findings if finding.prevents_start), None)
    return f"it cannot start from these files: {fault.message}; see manifestctl validate" if fault else ""


def pod_named_in(manifest: Manifest) -> str | None:
    """Returns `namespace/name`, also of a rejected manifest if it can be read that far."""
    metadata = manifest.pod.get("metadata", {})
    return f"{metadata.get('namespace') or 'default'}/{metadata['name']}" if metadata.get("name") else None


def _from_runtime(pods: Sequence[PodStatus], node: Node) -> list[PodStatus]:
    found: dict[str | None, list[PodInstance]] = defaultdict(list)
    for instance in node.instances():
        found[node.pod_of(instance)].append(instance)

    users = api_users(node, [pod.spec for pod in pods if pod.spec])
    if any(pod.spec and ApiServer.of(pod.spec) for pod in pods):
        from manifestctl.status.certificates import has_expired

        users = [user._replace(has_expired=has_expired(user.kubeconfig, time.time())) for user in users]

    def seen(pod: PodStatus) -> PodStatus:
        return with_runtime(pod, pod.spec, found.get(pod.pod, ()), node, users) if pod.spec else pod

    # A probe that hangs takes its whole timeout, and in an outage several do.
    with ThreadPoolExecutor(8) as pool:
        observed = list(pool.map(seen, pods))
    defined = {pod.pod for pod in pods if pod.state is HealthState.UNKNOWN}
    left = ((name, [one for one in each if one.sandbox.ready or one.is_running]) for name, each in found.items())
    return observed + [orphan(name, alive) for name, alive in left if alive and name not in defined]


def node_overview(
    site: Site, reports: Sequence[FileReport], state_dir: str | None, ignore: Collection[str] = ()
) -> Overview:
    """Adds the pods that are not in the directory and the cluster checks, and puts causes before effects."""
    overview = overview_of(site, reports)
    store: Store | None
    try:
        store = Store(site.directory, state_dir)
        pods = with_missing(site, [*overview.pods, *_disabled(site, store, overview.pods)], store)
    except (ManifestctlError, OSError):
        # Without our records, a disabled pod cannot be told from a missing one. The commands say why they lack them.
        store, pods = None, list(overview.pods)
    if not (kubelet := site.owner):
        return overview._replace(pods=pods)
    from manifestctl.status.certificates import certificate_faults, node_expiries, with_certificate_faults

    ending = certificate_faults(kubelet, reports, overview.time)
    pods = [with_damage(pod, site, store) for pod in pods]
    pods = with_causes(with_certificate_faults(pods, reports, ending, overview.time))
    faults = list(dict.fromkeys([*(pod.fault for pod in pods if pod.fault), *ending]))
    checks, cluster = _about_cluster(Node(kubelet), [pod.spec for pod in pods if pod.spec], ignore)
    faults += [Fault(finding_of(check)) for check in checks if check.has_failed]
    faults = [fault for fault in faults if fault.finding.rule not in ignore]
    return overview._replace(pods=pods, faults=faults, expiries=node_expiries(kubelet), checks=checks, cluster=cluster)


def _about_cluster(
    node: Node, pods: Sequence[Json], ignore: Collection[str]
) -> tuple[Sequence[Check], ClusterState | None]:
    if not (programs := programs_in(*pods)):
        return (), None
    with ThreadPoolExecutor() as pool:
        state = pool.submit(cluster_state, Peers(node.kubelet, pods))
        return run_checks(Cluster(node, pods, Access.READ, programs), ignore), state.result()


def _disabled(site: Site, store: Store, present: Sequence[PodStatus]) -> Iterator[PodStatus]:
    disabled = DisabledManifests(store)
    for name in disabled.names():
        if all(pod.file != name for pod in present):
            manifest = Manifest(read_entry(disabled.path(name)).content, site.release, site.node_name)
            advice = return_advice("enable", name, manifest, site)
            yield PodStatus(pod_named_in(manifest), name, FileState.DISABLED, advice)
