"""What the guard asks of an etcd member beyond its pod's health: it has caught up, and its API server is back."""

from manifestctl.node.etcd import EtcdUnavailable
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.commit import observer_of
from manifestctl.writing.guard.ownership import OwnedManifest, Ownership
from manifestctl.writing.guard.rollout import PROBE_SECONDS, Rollout
from manifestctl.writing.guard.verdict import Verdict
from manifestctl.writing.model import FileChange
from manifestctl.writing.pause import Paused
from manifestctl.writing.quorum import lag, member_client
from manifestctl.writing.swap import Swapped

# After this the API server is started, even if etcd has not been.
PAUSE_SECONDS = 15.0
# How long to wait for what did not work before the change either, and so cannot be held against it.
GRACE_SECONDS = 45.0
WORKING = (Outcome.HEALTHY, Outcome.RUNNING)


def verify_member(rollout: Rollout, ownership: Ownership, worked: frozenset[str]) -> Verdict:
    """Runs the rollout of a pod that runs etcd."""
    change, paused = rollout.change, rollout.swapped.paused
    was_voting = rollout.swapped.was_voting
    if change.pauses:
        rollout.wait_for_sandbox(PAUSE_SECONDS)
        OwnedManifest(ownership, change.pauses).announce()
    verdict = rollout.run()
    if verdict.outcome in WORKING:
        verdict = _caught_up(rollout, verdict, was_voting)
    if verdict.outcome in WORKING and change.pauses and paused:
        returned = _api_server(rollout, change.pauses, paused, ownership, worked)
        return _together(verdict, returned, paused, change.pauses)
    return verdict


def _caught_up(rollout: Rollout, verdict: Verdict, was_voting: bool) -> Verdict:
    assert rollout.change.starting
    timeout, clock = rollout.workspace.options.timeout, rollout.clock
    deadline = clock.monotonic() + (timeout if was_voting else min(timeout, GRACE_SECONDS))
    with member_client(rollout.workspace, rollout.change.starting.new) as etcd:
        try:
            while (reason := lag(etcd)) and clock.monotonic() < deadline:
                rollout.pipe.tell("waiting for the etcd member to catch up")
                rollout.control.require_turn()
                clock.sleep(PROBE_SECONDS)
        except EtcdUnavailable as error:
            unseen = f"{verdict.detail}, but whether it has caught up could not be asked ({error})"
            return verdict._replace(detail=unseen)
    if not reason:
        return verdict._replace(detail=f"{verdict.detail}, and the member has caught up")
    return Verdict(Outcome.FAILED if was_voting else Outcome.UNKNOWN, f"the etcd member has not caught up: {reason}")


def _api_server(
    etcd: Rollout, restart: FileChange, paused: Paused, ownership: Ownership, worked: frozenset[str]
) -> Verdict:
    workspace, pipe = etcd.workspace, etcd.pipe
    if not paused.was_working:
        options = workspace.options._replace(timeout=min(workspace.options.timeout, GRACE_SECONDS))
        workspace = workspace._replace(options=options)
    pipe.forget_told()
    pipe.tell("etcd is up; verifying the API server")
    observer = observer_of(workspace, restart, etcd.observer.runtime, paused.known)
    return Rollout(workspace, observer, Swapped(paused.since), OwnedManifest(ownership, restart), pipe, worked).run()


def _together(etcd: Verdict, api_server: Verdict, paused: Paused, restart: FileChange) -> Verdict:
    if api_server.outcome in WORKING:
        return etcd._replace(detail=f"{etcd.detail}; the API server is back", also_restarted=(restart.name,))
    if paused.was_working:
        return api_server._replace(detail=f"etcd runs, but the API server has not come back: {api_server.detail}")
    detail = f"{etcd.detail}; the API server did not work before, and does not yet: {api_server.detail}"
    return etcd._replace(detail=detail, hint="manifestctl status shows how it stands")
