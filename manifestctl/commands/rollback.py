"""`rollback`: returns to an earlier revision."""

from manifestctl.checking.file import read_manifest
from manifestctl.checking.names import find_timeline
from manifestctl.errors import ManifestctlError
from manifestctl.store.outcomes import Action
from manifestctl.store.revisions import BAD, Revision
from manifestctl.store.timeline import NoHistory, Timeline
from manifestctl.writing.model import FileRequest, Request, Workspace
from manifestctl.writing.plan import is_stalled


def rollback_request(workspace: Workspace, name: str, number: int | None) -> Request:
    timeline = find_timeline(workspace.site, workspace.store, name)
    target = timeline.numbered(number) if number is not None else _last_sound(workspace, timeline)
    history = timeline.history
    content = history.content(target)
    file = FileRequest(history.name, lambda _: content, metadata=history.last_metadata())
    return Request(Action.ROLLBACK, (file,), f"back to revision {target.number}", goes_back=True)


def _last_sound(workspace: Workspace, timeline: Timeline) -> Revision:
    """Returns the newest other content that the kubelet would run, and whose last trial did not fail."""
    name, current = timeline.history.name, timeline.current
    if current and current.action is Action.ROLLBACK and is_stalled(workspace, name, timeline.content):
        return current
    last_trials = {one.sha256: one for one in reversed(timeline.earlier()) if one.sha256}
    runnable = [
        revision
        for revision in sorted(last_trials.values(), key=lambda revision: -revision.number)
        if read_manifest(timeline.history.content(revision) or b"", workspace.policy).verdict == "accepted"
    ]
    sound = [revision for revision in runnable if revision.outcome not in BAD or revision.stalled]
    # What was only found failing may have suffered from something else, such as etcd being down.
    if candidates := sound or [revision for revision in runnable if revision.action is Action.FOUND]:
        return candidates[0]
    if not timeline.earlier():
        raise NoHistory(name)
    hint = f"see manifestctl history {name}, and choose one with --to"
    raise ManifestctlError(f"every earlier revision of {name} has failed or holds no pod; nothing was changed", hint)
