"""Builds the request that returns to a revision."""

from manifestctl.checking.names import NotFound, find_timeline
from manifestctl.commands.rollback.choice import choose
from manifestctl.commands.rollback.host_files import files_to_restore
from manifestctl.commands.rollback.other_sources import other_sources
from manifestctl.errors import ManifestctlError
from manifestctl.status.causes import silent_etcd
from manifestctl.store.outcomes import Action
from manifestctl.store.revisions import History, digest
from manifestctl.store.timeline import NoHistory
from manifestctl.writing.effects import accepted_pod
from manifestctl.writing.model import FileRequest, Request, Workspace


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
    contents, left = files_to_restore(timeline, target, with_later_writes=True)
    content = history.content(target)
    files = [_file(history, content)]
    files += [_file(History(workspace.store, path), earlier) for path, earlier in contents.items()]
    notices = [f"back to revision {target.number}: {reason}", *(f"passed over, as {fault}" for fault in damaged)]
    pod = accepted_pod(workspace, timeline.content)
    if workspace.site.is_live and (etcd := silent_etcd(pod)) and etcd == silent_etcd(accepted_pod(workspace, content)):
        notices.append(f"{etcd} does not answer, and this does not mend that: manifestctl status names the cause")
    if left:
        notices.append(f"these have changed since, and stay, as there is no copy of them all: {', '.join(left)}")
    note = f"back to revision {target.number}"
    return Request(Action.ROLLBACK, tuple(files), note, goes_back=True, notices=tuple(notices))


def _file(history: History, content: bytes | None) -> FileRequest:
    return FileRequest(history.name, lambda _: content, metadata=history.last_metadata())
