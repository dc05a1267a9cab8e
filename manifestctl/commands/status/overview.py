"""Every pod of a directory: what its files say, what the runtime has, and what our last change did."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.directory import check_site
from manifestctl.checking.file import FileReport
from manifestctl.commands.status.containers import container_status
from manifestctl.commands.status.pods import PodStatus, observe
from manifestctl.errors import Exit, ManifestctlError
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.journal import has_heard
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.runtime import Generation, Runtime, RuntimeUnavailable
from manifestctl.node.site import Site
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.reading import is_visible, read_entry
from manifestctl.store.revisions import History
from manifestctl.store.state import Store

UNHEARD = "the kubelet has not heard from the API server since it started, and stops no pod until it has"


class Overview(NamedTuple):
    """`heard` is `has_heard` of the kubelet. `trouble` is why the runtime could not be asked."""

    site: Site
    pods: Sequence[PodStatus]
    notes: Sequence[str] = ()
    heard: bool | None = None
    trouble: RuntimeUnavailable | None = None
    time: float = 0.0

    @property
    def exit_code(self) -> Exit:
        is_down = self.site.owner is not None and not self.site.owner.pid
        if is_down or not all(pod.is_fine for pod in self.pods):
            return Exit.FAULTS
        return Exit.TROUBLE if self.trouble else Exit.OK


def status(site: Site, state_dir: str | None) -> Overview:
    overview = look(site, check_site(site))
    try:
        store = Store(site.directory, state_dir)
        pods = [*overview.pods, *_disabled(site, store, overview.pods)]
        return overview._replace(pods=[_with_changes(pod, store) for pod in pods])
    except (ManifestctlError, OSError) as error:
        return overview._replace(notes=[*overview.notes, f"changes are not shown: {error}"])


def look(site: Site, reports: Sequence[FileReport]) -> Overview:
    """The directory's `reports` against the runtime."""
    overview = Overview(site, list(_from_files(site, reports)), time=time.time())
    if not (kubelet := site.owner):
        return overview._replace(notes=[f"{site.why_unowned}, so nothing is known about what runs"])
    heard = has_heard(kubelet)
    notes = ["the kubelet is not running"] if not kubelet.pid else [UNHEARD] if heard is False else []
    try:
        with Runtime.of(kubelet) as runtime:
            pods = _from_runtime(overview.pods, kubelet, runtime)
    except RuntimeUnavailable as error:
        return overview._replace(notes=[*notes, "; ".join(filter(None, (str(error), error.hint)))], trouble=error)
    if notes:
        pods = [_doubted(pod) for pod in pods]
    return overview._replace(pods=pods, notes=notes, heard=heard, time=time.time())


def _doubted(pod: PodStatus) -> PodStatus:
    """A kubelet that cannot act has not taken up a later change, be it to a field that the runtime does not show."""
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
        found = PodStatus(pod_named_in(manifest), report.name, "unknown", shadowed=losers, changed=changed)
        if report.verdict == "accepted":
            # The file may have changed since its report.
            yield found._replace(spec=None if manifest.rejections else manifest.pod)
        else:
            causes = sorted(report.findings, key=lambda finding: (not finding.rejects, finding.severity != "error"))
            line = f"line {causes[0].place.line}: " if causes and causes[0].place else ""
            yield found._replace(state=report.verdict, reason=line + causes[0].message if causes else "")


def pod_named_in(manifest: Manifest) -> str | None:
    """`namespace/name`, also of a rejected manifest, as long as it can be read that far."""
    metadata = manifest.pod.get("metadata", {})
    return f"{metadata.get('namespace') or 'default'}/{metadata['name']}" if metadata.get("name") else None


def _from_runtime(pods: Sequence[PodStatus], kubelet: Kubelet, runtime: Runtime) -> list[PodStatus]:
    found: dict[str | None, list[Generation]] = defaultdict(list)
    for sandbox in runtime.sandboxes():
        found[sandbox.pod(kubelet.node_name)].append(Generation(sandbox, runtime.containers(sandbox.id)))

    def seen(pod: PodStatus) -> PodStatus:
        return observe(pod, pod.spec, found.get(pod.pod, ()), kubelet, runtime) if pod.spec else pod

    # A probe that hangs takes its whole timeout, and in an outage several do.
    with ThreadPoolExecutor(8) as pool:
        observed = list(pool.map(seen, pods))
    defined = {pod.pod for pod in pods if pod.state == "unknown"}
    left = ((name, [one for one in each if one.sandbox.ready or one.is_running]) for name, each in found.items())
    return observed + [_orphan(name, alive, runtime) for name, alive in left if alive and name not in defined]


def _orphan(name: str | None, generations: Sequence[Generation], runtime: Runtime) -> PodStatus:
    newest = generations[-1]
    latest = {container.name: container for container in newest.containers}
    containers = tuple(container_status({"name": key}, [one], True, "", runtime) for key, one in latest.items())
    reason = f"{'it still runs' if newest.is_running else 'its sandbox remains'}, but no accepted file defines it"
    count = len({one.sandbox.uid for one in generations if one.is_running})
    return PodStatus(name, None, "orphaned", reason, containers=containers, sandbox=newest.sandbox, generations=count)


def _disabled(site: Site, store: Store, present: Sequence[PodStatus]) -> Iterator[PodStatus]:
    shelf = DisabledManifests(store)
    for name in shelf.names():
        if all(pod.file != name for pod in present):
            manifest = Manifest(read_entry(shelf.path(name)).content, site.release, site.node_name)
            yield PodStatus(pod_named_in(manifest), name, "disabled", "manifestctl enable brings it back")


def _with_changes(pod: PodStatus, store: Store) -> PodStatus:
    """Our last change, and before it the one that it rolled back."""
    ours = [one for one in History(store, pod.file).revisions() if one.action != "found"] if pod.file else []
    return pod._replace(changes=tuple(ours[-2:] if ours and ours[-1].action == "auto-rollback" else ours[-1:]))
