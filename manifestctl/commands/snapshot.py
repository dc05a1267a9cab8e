"""`snapshot`: records every manifest and its files as they are, with whether the pod works."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.directory import check_site
from manifestctl.checking.file import policy_for
from manifestctl.checking.names import contents
from manifestctl.checking.pod_files import files_of
from manifestctl.errors import ManifestctlError
from manifestctl.node.discovery.site import Site
from manifestctl.status.outside_changes import last_accepted
from manifestctl.status.overview import overview_of
from manifestctl.status.pod_status import PodStatus
from manifestctl.store.lock import locked
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.node_snapshot import NodeSnapshot, save_snapshot
from manifestctl.store.outcomes import Action
from manifestctl.store.process import timestamp, user_name
from manifestctl.store.revisions import History, Revision, removed_manifests
from manifestctl.store.state import Store
from manifestctl.writing.recording import mark_files_working, outcome_seen, record_manifest
from manifestctl.writing.recovery import recover


class PodSnapshot(NamedTuple):
    """`revision` is None for a file that could not be recorded, and `reason` then says why."""

    file: str
    pod: str | None
    revision: Revision | None
    is_new: bool = False
    reason: str = ""


def snapshot(site: Site, store: Store, message: str) -> list[PodSnapshot]:
    """Probes without the lock, since that can take long and a guard may need the lock for its rollback."""
    with locked(store, "snapshot"):
        recover(store)
    reports = check_site(site)
    probed = {report.name: _files(site, store, report.name) for report in reports}
    pods = overview_of(site, reports).pods
    with locked(store, "snapshot"):
        recorded = [
            _record(site, store, pod, pod.file, message, probed[pod.file] == _files(site, store, pod.file))
            for pod in pods
            if pod.file and os.path.lexists(store.directory / pod.file)
        ]
        deletions = list(_record_deletions(store, message))
        save_snapshot(store, NodeSnapshot(timestamp(), user_name(), message, _numbers(store, recorded)))
    return [*recorded, *deletions]


def _record_deletions(store: Store, message: str) -> Iterator[PodSnapshot]:
    """Accepts that another program has deleted a manifest, as it accepts an edit."""
    for name in removed_manifests(store):
        history = History(store, name)
        if (last := last_accepted(history.revisions())) and last.sha256 and not last.is_pending:
            gone = Revision(0, timestamp(), Action.SNAPSHOT, user_name(), message, detail="it has been deleted")
            yield PodSnapshot(name, None, history.add(gone, None), is_new=True)


def _numbers(store: Store, pods: Sequence[PodSnapshot]) -> dict[str, int | None]:
    numbers: dict[str, int | None] = {name: None for name, _ in contents(str(store.directory))}
    for pod in pods:
        if pod.revision:
            numbers[pod.file] = pod.revision.number
            latest = {path: History(store, path).latest() for path in pod.revision.files}
            numbers |= {path: revision.number for path, revision in latest.items() if revision}
    return numbers


def _files(site: Site, store: Store, name: str) -> dict[str, bytes | None]:
    """Returns the content of a manifest and of the files that it reads."""
    with suppress(ManifestctlError):
        content = ManagedFile(store, name).read()
        return {name: content, **files_of(content, policy_for(site))}
    return {}


def _record(site: Site, store: Store, pod: PodStatus, name: str, message: str, is_as_probed: bool) -> PodSnapshot:
    history = History(store, name)
    before = history.latest()
    try:
        revision = record_manifest(store, policy_for(site), name)
    except ManifestctlError as error:
        return PodSnapshot(name, pod.pod, None, reason=str(error))
    if revision is None:
        return PodSnapshot(name, pod.pod, None, reason="a change to it is being verified")
    outcome, detail = outcome_seen(pod) if is_as_probed else (None, "its files changed while its pod was probed")
    if (
        revision == before
        and revision.action is not Action.FOUND
        and outcome in (revision.outcome, None)
        and not message
    ):
        return PodSnapshot(name, pod.pod, revision)
    fresh = Revision(revision.number, timestamp(), Action.SNAPSHOT, user_name(), message, outcome, detail)
    fresh = fresh._replace(sha256=revision.sha256, files=revision.files)
    # A revision that was added just now becomes the snapshot, so that one state takes one number.
    revision = history.add(fresh, history.content(revision)) if revision == before else history.update(fresh)
    mark_files_working(store, revision)
    return PodSnapshot(name, pod.pod, revision, is_new=True)
