"""Shows what runs on the node and why not, together with how our last change to each pod ended."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from manifestctl.checking.directory import check_site
from manifestctl.checking.overview import Overview, overview_of, pod_named_in
from manifestctl.checking.pod_status import FileState, PodStatus
from manifestctl.errors import ManifestctlError
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.site import Site
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.outcomes import Action
from manifestctl.store.reading import read_entry
from manifestctl.store.revisions import History
from manifestctl.store.state import Store
from manifestctl.writing.recovery import open_store


def status(site: Site, state_dir: str | None) -> Overview:
    # A set of files that a kill left mixed is put right first. Any trouble with the store shows below.
    with suppress(ManifestctlError, OSError):
        open_store(site.directory, state_dir)
    overview = overview_of(site, check_site(site))
    try:
        store = Store(site.directory, state_dir)
        pods = [*overview.pods, *_disabled(site, store, overview.pods)]
        return overview._replace(pods=[_with_changes(pod, store) for pod in pods])
    except (ManifestctlError, OSError) as error:
        return overview._replace(notes=[*overview.notes, f"changes are not shown: {error}"])


def _disabled(site: Site, store: Store, present: Sequence[PodStatus]) -> Iterator[PodStatus]:
    disabled = DisabledManifests(store)
    for name in disabled.names():
        if all(pod.file != name for pod in present):
            manifest = Manifest(read_entry(disabled.path(name)).content, site.release, site.node_name)
            yield PodStatus(pod_named_in(manifest), name, FileState.DISABLED, "manifestctl enable brings it back")


def _with_changes(pod: PodStatus, store: Store) -> PodStatus:
    """Adds our last change, and before it the one that it rolled back."""
    ours = [one for one in History(store, pod.file).revisions() if one.action is not Action.FOUND] if pod.file else []
    return pod._replace(changes=tuple(ours[-2:] if ours and ours[-1].action is Action.AUTO_ROLLBACK else ours[-1:]))
