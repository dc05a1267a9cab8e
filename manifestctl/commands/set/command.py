"""`set`: several small changes to one manifest, as one change of the write path."""

import os

from manifestctl.checking.names import NotFound, resolve
from manifestctl.commands.set import rewrite
from manifestctl.commands.set.request import Request
from manifestctl.document.editing import Uneditable
from manifestctl.store.managed_file import ManagedFile
from manifestctl.writing.model import Change, FileChange, Operator, Outcome, Plan, Result, Workspace
from manifestctl.writing.transaction import make_change


def set_values(workspace: Workspace, name: str, request: Request, operator: Operator) -> Result:
    file, on_node = resolve(workspace.site, name), workspace.site.owner is not None
    path = os.path.join(workspace.site.directory, file)
    notes: list[str] = []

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
        result = make_change(workspace, Change(file, rewritten, "set", _summary(request)), operator)
    except Uneditable as error:
        current = ManagedFile(workspace.store, file).read()
        plan = Plan(path, FileChange(file, current, current, "set"), refusal=str(error))
        return Result(plan, Outcome("refused", str(error), "previous", error.hint))
    return result._replace(plan=result.plan._replace(notices=(*notes, *result.plan.notices)))


def _summary(request: Request) -> str:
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
