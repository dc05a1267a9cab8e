"""Shows what runs on the node and why not, with how our last change to each pod ended, and what others changed."""

from collections.abc import Collection
from contextlib import suppress

from manifestctl.checking.directory import check_site
from manifestctl.errors import ManifestctlError
from manifestctl.node.discovery.site import Site
from manifestctl.status.outside_changes import last_accepted, outside_change
from manifestctl.status.overview import Overview, node_overview
from manifestctl.status.pod_status import PodStatus
from manifestctl.store.outcomes import Action
from manifestctl.store.revisions import History
from manifestctl.store.snapshots import saved_snapshots
from manifestctl.store.state import Store
from manifestctl.writing.recovery import open_store


def status(site: Site, state_dir: str | None, ignore: Collection[str] = ()) -> Overview:
    # A set of files that a kill left mixed is put right first. Any trouble with the store shows below.
    with suppress(ManifestctlError, OSError):
        open_store(site.directory, state_dir)
    overview = node_overview(site, check_site(site), state_dir, ignore)
    try:
        store = Store(site.directory, state_dir)
        pods = [_with_changes(pod, store) for pod in overview.pods]
        return overview._replace(pods=pods, notes=[*overview.notes, *_about_snapshots(store)])
    except (ManifestctlError, OSError) as error:
        return overview._replace(notes=[*overview.notes, f"changes are not shown: {error}"])


def _about_snapshots(store: Store) -> list[str]:
    if not (snapshots := saved_snapshots(store)):
        return []
    size = sum(path.stat().st_size for path in snapshots) / (1 << 20)
    where = f"{snapshots[0].parent} has snapshots of etcd ({len(snapshots)}, {size:.0f} MiB) with every Secret in them"
    return [f"{where}; manifestctl purge --etcd-snapshots deletes them"]


def _with_changes(pod: PodStatus, store: Store) -> PodStatus:
    """Adds our last change, and before it the one that it rolled back, and what other programs have changed since."""
    if not pod.file:
        return pod
    revisions = History(store, pod.file).revisions()
    # A file that cannot be read has a state that says so.
    with suppress(ManifestctlError):
        pod = pod._replace(outside=outside_change(store, pod.file))
    if not (ours := [one for one in revisions if not one.is_observed]):
        return pod
    last, accepted = ours[-1], last_accepted(revisions) or ours[-1]
    is_same = accepted.sha256 == last.sha256 and last.files.items() <= accepted.files.items()
    changes = ours[-2:] if last.action is Action.AUTO_ROLLBACK else [last]
    return pod._replace(changes=tuple(changes), is_superseded=pod.outside is not None or not is_same)
