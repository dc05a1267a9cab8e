"""`set`: several small changes to one manifest, as one change of the write path."""

import os
from collections.abc import Sequence

from manifestctl.checking.names import NotFound, resolve
from manifestctl.commands.set import rewrite
from manifestctl.commands.set.request import SetRequest
from manifestctl.document.editing import Uneditable
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.writing.model import Content, Ending, FileRequest, Operator, Request, Result, Workspace
from manifestctl.writing.plan import idle_plan
from manifestctl.writing.sources import put_requests
from manifestctl.writing.transaction import run_request


def set_values(
    workspace: Workspace, name: str, request: SetRequest, puts: Sequence[tuple[str, str]], operator: Operator
) -> Result:
    file, on_node = resolve(workspace.site, name), workspace.site.owner is not None
    path = workspace.path_of(file)
    notes: list[str] = []
    files = put_requests(workspace, puts)
    summary = ", ".join(filter(None, (_summary(request), *(f"put {file.name}" for file in files))))
    written = {file.name for file in files}
    mounts = [mount._replace(is_put=os.path.realpath(mount.host) in written) for mount in request.mounts]
    request = request._replace(mounts=mounts)

    def rewritten(current: bytes | None) -> bytes:
        if current is None:
            raise NotFound(f"{path} has gone; nothing was changed")
        result = rewrite(current, request, workspace.site.release, on_node)
        for note in result.notes:
            if note not in notes:
                notes.append(note)
                operator.tell(f"note: {note}")
        return result.content

    try:
        result = run_request(workspace, Request(Action.SET, (FileRequest(file, rewritten), *files), summary), operator)
    except Uneditable as error:
        plan = idle_plan(workspace, file, Action.SET)._replace(refusal=str(error))
        return Result(plan, Ending(Outcome.REFUSED, str(error), Content.PREVIOUS, error.hint))
    return result._replace(plan=result.plan._replace(notices=(*notes, *result.plan.notices)))


def _summary(request: SetRequest) -> str:
    """For the history. It names no value of a flag or a variable, which may be a secret."""
    parts = [
        *(f"--{flag.name}" for flag in (*request.flags, *request.additions, *request.removals)),
        *(f"no --{name}" for name in request.unset_flags),
        *(f"env {name}" for name, _ in request.env),
        *(f"no env {name}" for name in request.unset_env),
        *(f"mount {mount.target}" for mount in request.mounts),
        *(f"no mount {target}" for target in request.unmounts),
        *([f"image {request.image}"] if request.image else []),
    ]
    return ", ".join(dict.fromkeys(parts))
