"""Chooses the revision to return to: the last other state of the pod that was seen to work."""

from collections.abc import Hashable
from enum import IntEnum
from typing import NamedTuple

from manifestctl.checking.file import read_manifest
from manifestctl.commands.rollback.host_files import files_to_restore
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import Revision, digest
from manifestctl.store.state import is_host_file
from manifestctl.store.timeline import Timeline
from manifestctl.writing.model import Workspace
from manifestctl.writing.plan import is_stalled

# A change with one of these outcomes had a guard, which marks the revision before it if that pod was down.
GUARDED = (Outcome.HEALTHY, Outcome.RUNNING, Outcome.ROLLED_BACK, Outcome.FAILED, Outcome.PENDING)


class Trust(IntEnum):
    """How much speaks for a state of the pod."""

    FAILED = 0
    # It may have suffered from something else, such as etcd being down.
    FOUND_FAILING = 1
    # Its guard was killed or taken over, often because it did not come up.
    CUT_OFF = 2
    UNTRIED = 3
    WORKED = 4


class Choice(NamedTuple):
    revision: Revision
    reason: str


class Evidence(NamedTuple):
    trust: Trust
    reason: str


UNTRIED = Evidence(Trust.UNTRIED, "no other revision was seen to work, and this is the newest not known to have failed")


def choose(workspace: Workspace, timeline: Timeline) -> Choice | None:
    current = timeline.current
    if current and current.action is Action.ROLLBACK and is_stalled(workspace, timeline.history.name, timeline.content):
        return Choice(current, "the kubelet has yet to try the last rollback")
    states = {one.number: state for one in timeline.revisions if (state := _state(workspace, timeline, one))}
    evidence = _evidence(timeline.revisions, states)
    candidates = [
        (one, evidence[states[one.number]])
        for one in reversed(timeline.revisions)
        if one.number in states and evidence[states[one.number]].trust > Trust.FAILED and _differs(timeline, one)
    ]
    if not candidates:
        return None
    if current and current.sha256 is None and not current.is_observed:
        return Choice(candidates[0][0], "it is what was taken out")
    revision, best = max(candidates, key=lambda candidate: candidate[1].trust)
    return Choice(revision, best.reason)


def _state(workspace: Workspace, timeline: Timeline, revision: Revision) -> Hashable | None:
    """Returns a value that revisions of the same pod and files share, or None where nothing could run from it."""
    if revision.sha256 is None or not timeline.history.has_content(revision):
        return None
    if is_host_file(timeline.history.name):
        return revision.sha256
    manifest = read_manifest(timeline.history.content(revision) or b"", workspace.policy)
    return (manifest.fingerprint, frozenset(revision.files.items())) if manifest.verdict == "accepted" else None


def _differs(timeline: Timeline, revision: Revision) -> bool:
    if revision.sha256 != digest(timeline.content):
        return True
    return bool(files_to_restore(timeline, revision, with_later_writes=False).contents)


def _evidence(revisions: list[Revision], states: dict[int, Hashable]) -> dict[Hashable, Evidence]:
    """Goes through the history in order, so that a later trial of a state overrules an earlier one."""
    known: dict[Hashable, Evidence] = {}
    for previous, revision, following in zip([None, *revisions], revisions, [*revisions[1:], None], strict=False):
        if (state := states.get(revision.number)) is None:
            continue
        before, seen = known.get(state, UNTRIED), _seen(revision, following, states)
        if seen is None or not _overrules(seen, before, revision, previous):
            seen = before
        known[state] = seen
    return known


def _overrules(seen: Evidence, before: Evidence, revision: Revision, previous: Revision | None) -> bool:
    if seen.trust is Trust.FAILED:
        # A restart changes nothing, so its failure has a cause outside the revision.
        return not (previous and previous.sha256 == revision.sha256 and not revision.replaced)
    return seen.trust is Trust.WORKED or before.trust is Trust.UNTRIED


def _seen(revision: Revision, following: Revision | None, states: dict[int, Hashable]) -> Evidence | None:
    """Returns what one revision shows of its state, if anything."""
    match None if revision.stalled else revision.outcome:
        case Outcome.HEALTHY | Outcome.RUNNING:
            return Evidence(
                Trust.WORKED, f"it is the last other state that was seen to work ({revision.outcome}, {revision.time})"
            )
        case Outcome.FAILED | Outcome.ROLLED_BACK if revision.is_observed:
            return Evidence(Trust.FOUND_FAILING, "its pod was down too, but every other revision has failed")
        case Outcome.FAILED | Outcome.ROLLED_BACK:
            return Evidence(Trust.FAILED, "")
        case Outcome.PENDING | Outcome.WRITING:
            return Evidence(Trust.CUT_OFF, "it was never verified, but every other revision has failed")
        case _ if revision.outcome is not Outcome.UNKNOWN and _was_up_until(revision, following, states):
            return Evidence(
                Trust.WORKED, "it is the last other state that was seen to work: its pod was up until the next change"
            )
        case Outcome.UNKNOWN if not revision.is_observed:
            return Evidence(Trust.CUT_OFF, "it was never verified, but every other revision has failed")
        case _:
            return None


def _was_up_until(revision: Revision, following: Revision | None, states: dict[int, Hashable]) -> bool:
    if following is None or following.number != revision.number + 1 or following.is_observed:
        return False
    is_change = states.get(following.number) != states[revision.number]
    return is_change and following.outcome in GUARDED and not revision.stalled
