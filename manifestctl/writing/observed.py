"""Records manifests as other programs have left them, for `snapshot` and `watch --record`."""

from manifestctl.checking.file import CheckSettings
from manifestctl.node.health.judge import HealthState
from manifestctl.status.pod_status import PodStatus
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Outcome
from manifestctl.store.revisions import GOOD, History, Revision
from manifestctl.store.state import Store
from manifestctl.writing.placeholder import PLACEHOLDER
from manifestctl.writing.recording import record_state


def record_manifest(store: Store, policy: CheckSettings, name: str) -> Revision | None:
    """Returns the revision of a manifest and the files that it reads, and adds it if need be. Needs the lock.

    It returns None while a change of ours is under way, since the guard expects its revision to be the last.
    """
    history, content = History(store, name), ManagedFile(store, name).read()
    if content == PLACEHOLDER or any(one.is_pending or one.is_unfinished for one in history.revisions(last=1)):
        return None
    revision = record_state(store, policy, name, content)
    for pruned in (name, *(revision.files if revision else ())):
        History(store, pruned).prune()
    return revision


def mark_files_working(store: Store, revision: Revision) -> None:
    """Gives a working manifest's outcome to its host files, so that a rollback of one alone finds this content."""
    for path in revision.files:
        history = History(store, path)
        if revision.outcome and revision.outcome in GOOD and (latest := history.latest()) and latest.outcome is None:
            history.close(latest, revision.outcome, revision.detail)


def outcome_seen(pod: PodStatus) -> tuple[Outcome | None, str]:
    """Returns what a pod's state says about its files. One that works proves them only if it runs with them."""
    if pod.state in (HealthState.UNKNOWN, HealthState.STARTING) or pod.has_lost_lease:
        return None, pod.reason or "its pod could not be seen"
    if pod.state not in (HealthState.HEALTHY, HealthState.RUNNING, HealthState.COMPLETED):
        return Outcome.FAILED, pod.reason
    if pod.differences:
        return None, f"what runs differs from the file in: {', '.join(pod.differences)}"
    if pod.stale:
        return None, f"the pod runs with an older {', '.join(pod.stale)}"
    if pod.state is HealthState.HEALTHY:
        return Outcome.HEALTHY, "the pod passed its probes"
    return Outcome.RUNNING, "the pod was up, and no probe tells if it works"
