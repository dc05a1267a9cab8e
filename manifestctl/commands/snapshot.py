"""`snapshot`: records every manifest and its files as they are, with whether the pod works."""

import os
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.directory import check_site
from manifestctl.checking.file import policy_for
from manifestctl.checking.pod_files import files_of
from manifestctl.errors import ManifestctlError
from manifestctl.node.discovery.site import Site
from manifestctl.status.overview import overview_of
from manifestctl.status.pod_status import PodStatus
from manifestctl.store.lock import locked
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action
from manifestctl.store.process import timestamp, user_name
from manifestctl.store.revisions import History, Revision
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
        return [
            _record(site, store, pod, pod.file, message, probed[pod.file] == _files(site, store, pod.file))
            for pod in pods
            if pod.file and os.path.lexists(store.directory / pod.file)
        ]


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
