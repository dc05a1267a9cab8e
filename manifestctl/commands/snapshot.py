"""`snapshot`: records every manifest and its files as they are, with whether the pod works."""

import os
from typing import NamedTuple

from manifestctl.checking.directory import check_site
from manifestctl.checking.file import policy_for
from manifestctl.errors import ManifestctlError
from manifestctl.node.discovery.site import Site
from manifestctl.status.overview import overview_of
from manifestctl.status.pod_status import PodStatus
from manifestctl.store.lock import locked
from manifestctl.store.outcomes import Action
from manifestctl.store.process import timestamp, user_name
from manifestctl.store.revisions import History, Revision
from manifestctl.store.state import Store
from manifestctl.writing.observed import mark_files_working, outcome_seen, record_manifest
from manifestctl.writing.recovery import recover


class PodSnapshot(NamedTuple):
    """`revision` is None for a file that could not be recorded, and `reason` then says why."""

    file: str
    pod: str | None
    revision: Revision | None
    is_new: bool = False
    reason: str = ""


def snapshot(site: Site, store: Store, message: str) -> list[PodSnapshot]:
    with locked(store, "snapshot"):
        recover(store)
        pods = overview_of(site, check_site(site)).pods
        return [
            _record(site, store, pod, pod.file, message)
            for pod in pods
            if pod.file and os.path.lexists(store.directory / pod.file)
        ]


def _record(site: Site, store: Store, pod: PodStatus, name: str, message: str) -> PodSnapshot:
    history = History(store, name)
    before = history.latest()
    try:
        revision = record_manifest(store, policy_for(site), name)
    except ManifestctlError as error:
        return PodSnapshot(name, pod.pod, None, reason=str(error))
    if revision is None:
        return PodSnapshot(name, pod.pod, None, reason="a change to it is being verified")
    outcome, detail = outcome_seen(pod)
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
