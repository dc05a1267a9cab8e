"""Chooses the last other state of a pod that was seen to work, and builds the request that returns to it."""

import os
import shlex
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from manifestctl.checking.file import read_manifest
from manifestctl.checking.names import NotFound, find_timeline
from manifestctl.commands.rollback.host_files import differing_files, files_to_restore
from manifestctl.components.kubeadm import PODS
from manifestctl.errors import ManifestctlError
from manifestctl.node.cri import RuntimeUnavailable
from manifestctl.node.logs.journal import apiserver_source_ready
from manifestctl.status.causes import silent_etcd
from manifestctl.status.missing import kubeadm_advice
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.process import timestamp
from manifestctl.store.revisions import History, NoHistory, Revision, Timeline, digest
from manifestctl.store.state import is_host_file
from manifestctl.upgrades.timeline import backups_of
from manifestctl.writing.effects import accepted_pod
from manifestctl.writing.model import FileRequest, Request, Workspace

# A change with one of these outcomes had a guard, which marks the revision before it if that pod was down.
GUARDED = (Outcome.HEALTHY, Outcome.RUNNING, Outcome.ROLLED_BACK, Outcome.FAILED, Outcome.PENDING)
MOST_FLAGS, MOST_UNDONE = 10, 3


def rollback_request(workspace: Workspace, name: str, number: int | None) -> Request:
    try:
        timeline = find_timeline(workspace.site, workspace.store, name)
    except NotFound as error:
        raise NotFound(str(error), other_sources(workspace, name) or error.hint) from None
    history, damaged = timeline.history, timeline.history.damaged()
    if number is not None:
        target, reason = timeline.numbered(number), "you chose it"
    elif choice := choose(workspace, timeline):
        target, reason = choice
    elif damaged or any(one.sha256 != digest(timeline.content) for one in timeline.revisions):
        message = f"every earlier revision of {history.name} has failed or holds no pod; nothing was changed"
        hint = f"see manifestctl history {history.name}, and choose one with --to"
        raise ManifestctlError(message, "; ".join([*damaged, hint]))
    else:
        raise NoHistory(history.name, other_sources(workspace, history.name))
    contents, staying = files_to_restore(workspace, timeline, target, is_chosen=number is not None)
    content = history.content(target)
    files = [_file(history, content)]
    files += [_file(History(workspace.store, path), earlier) for path, earlier in contents.items()]
    undone = _undone(workspace, timeline, target, contents)
    notices = [
        f"back to revision {target.number}: {reason}{undone and f'; this undoes {undone}'}",
        *(f"passed over, as {fault}" for fault in damaged),
    ]
    pod = accepted_pod(workspace, timeline.content)
    if workspace.site.is_live and (etcd := silent_etcd(pod)) and etcd == silent_etcd(accepted_pod(workspace, content)):
        notices.append(f"{etcd} does not answer, and this does not mend that: manifestctl status names the cause")
    notices += staying
    note = f"back to revision {target.number}"
    return Request(Action.ROLLBACK, tuple(files), note, goes_back=True, notices=tuple(notices))


def _undone(workspace: Workspace, timeline: Timeline, target: Revision, files: Collection[str]) -> str:
    """Says in words which changes since the target go away."""
    name, undone, previous = timeline.history.name, [], target
    for revision in (one for one in timeline.revisions if one.number > target.number):
        is_change = revision.sha256 != previous.sha256 or any(path in files for path in revision.replaced)
        if is_change and revision.action is not Action.AUTO_ROLLBACK and revision.outcome is not Outcome.ROLLED_BACK:
            what = "an edit by another program" if revision.is_observed else f"{revision.user}'s {revision.action}"
            undone.append(f"{what} of {revision.time}{revision.message and f' ({revision.message})'}")
        previous = revision
    if digest(timeline.content) not in (previous.sha256, target.sha256):
        path = workspace.path_of(name)
        when = f" of {timestamp(os.stat(path).st_mtime)}" if timeline.content is not None else ""
        undone.append(f"{'an edit' if when else 'the deletion'} by another program{when}")
    if len(undone) > MOST_UNDONE:
        undone[:-MOST_UNDONE] = [f"{len(undone) - MOST_UNDONE} earlier changes"]
    return ", ".join([*undone, *(f"the change to {path}" for path in files)])


def _file(history: History, content: bytes | None) -> FileRequest:
    return FileRequest(history.name, lambda _: content, metadata=history.last_metadata())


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
    """Returns the revision for which most speaks, and of equals the newest."""
    current = timeline.current
    if (
        current
        and current.action is Action.ROLLBACK
        and _is_stalled(workspace, timeline.history.name, timeline.content)
    ):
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
    return bool(differing_files(timeline, revision, with_later_writes=False).contents)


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


def other_sources(workspace: Workspace, name: str) -> str:
    """Points to what else there is without a history. `name` is a file name, or what the user called an absent pod."""
    if is_host_file(name):
        return ""
    stem = os.path.splitext(os.path.basename(name))[0].removesuffix(f"-{workspace.site.node_name}")
    sources = [*_backups(workspace, stem), *_last_container(workspace, name, stem)]
    if os.path.isfile(workspace.path_of(name)):
        sources.insert(0, f"manifestctl edit {shlex.quote(name)} opens it at its first error, if it has one")
    if stem in PODS:
        sources.append(kubeadm_advice(stem))
    return "; ".join(sources)


def _backups(workspace: Workspace, stem: str) -> Iterator[str]:
    if backups := backups_of(workspace.store, stem):
        yield f"kubeadm kept a copy from before its last upgrade: manifestctl apply -f {backups[-1]} --dry-run"


def _last_container(workspace: Workspace, name: str, stem: str) -> Iterator[str]:
    """Names the flags without their values, which may be secrets."""
    if not (node := workspace.node):
        return
    pod = read_manifest(ManagedFile(workspace.store, os.path.basename(name)).read() or b"", workspace.policy).pod
    specs = {spec.get("name"): spec for spec in pod.get("spec", {}).get("containers", ())}
    wanted = f"{pod.get('metadata', {}).get('name') or stem}-{node.kubelet.node_name}"
    with suppress(RuntimeUnavailable):
        instances = [instance for instance in node.instances() if instance.sandbox.name == wanted]
        for container in reversed([one for instance in instances for one in instance.containers]):
            spec = specs.get(container.name)
            if spec is None and container.argv:
                yield f"the runtime still has the flags of its last container: crictl inspect {container.id[:13]}"
                return
            if spec and (differing := _differing_flags(container.argv or (), spec)):
                where = f"crictl inspect {container.id[:13]}"
                yield f"the last container that ran with other flags ({where}) differs in {', '.join(differing)}"
                return


def _differing_flags(argv: tuple[str, ...], spec: dict[str, list[str]]) -> list[str]:
    words = {*argv} ^ {*spec.get("command", ()), *spec.get("args", ())} if argv else set()
    return sorted({word.partition("=")[0].split()[0] for word in words if word.startswith("--")})[:MOST_FLAGS]


def _is_stalled(workspace: Workspace, name: str, content: bytes | None) -> bool:
    """Whether the kubelet has yet to try the last change, so that repeating that command should see it through."""
    latest, site = History(workspace.store, name).latest(), workspace.site
    is_untried = latest and latest.stalled and latest.sha256 == digest(content)
    return bool(is_untried and site.owner and site.is_live and not apiserver_source_ready(site.owner))
