"""Completes the overview of a directory with the pods that are not in it, and puts causes before effects."""

import shlex
from collections.abc import Iterator, Sequence

from manifestctl.checking.causes import with_causes
from manifestctl.checking.file import FileReport
from manifestctl.checking.missing import with_missing
from manifestctl.checking.overview import Overview, overview_of, pod_named_in
from manifestctl.checking.pod_status import FileState, PodStatus
from manifestctl.errors import ManifestctlError
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.site import Site
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.reading import read_entry
from manifestctl.store.state import Store


def node_overview(site: Site, reports: Sequence[FileReport], state_dir: str | None) -> Overview:
    overview = overview_of(site, reports)
    try:
        store = Store(site.directory, state_dir)
        pods = with_missing(site, [*overview.pods, *_disabled(site, store, overview.pods)], store)
    except (ManifestctlError, OSError):
        # Without our records, a disabled pod cannot be told from a missing one. The commands say why they lack them.
        pods = list(overview.pods)
    return overview._replace(pods=with_causes(pods) if site.owner else pods)


def _disabled(site: Site, store: Store, present: Sequence[PodStatus]) -> Iterator[PodStatus]:
    disabled = DisabledManifests(store)
    for name in disabled.names():
        if all(pod.file != name for pod in present):
            manifest = Manifest(read_entry(disabled.path(name)).content, site.release, site.node_name)
            yield PodStatus(
                pod_named_in(manifest),
                name,
                FileState.DISABLED,
                f"manifestctl enable {shlex.quote(name)} brings it back",
            )
