"""`set`: several small changes to one manifest, as one change of the write path."""

import os

from manifestctl.document.editing import Uneditable
from manifestctl.store.slot import Slot
from manifestctl.workflows.change import make_change
from manifestctl.workflows.job import Change, Job, Operator, Outcome, Plan, Result, Step
from manifestctl.workflows.names import NotFound, resolve
from manifestctl.workflows.plan import kubelet_of
from manifestctl.workflows.setting import rewrite
from manifestctl.workflows.setting.request import Request


def set_values(job: Job, name: str, request: Request, operator: Operator) -> Result:
    file, on_node = resolve(job.site, name), kubelet_of(job.site) is not None
    path = os.path.join(job.site.directory, file)
    notes: list[str] = []

    def rewritten(current: bytes | None) -> bytes:
        if current is None:
            raise NotFound(f"{path} has gone; nothing was changed")
        result = rewrite(current, request, job.site.release, on_node)
        for note in result.notes:
            if note not in notes:
                notes.append(note)
                operator.tell(f"note: {note}")
        return result.content

    try:
        result = make_change(job, Change(file, rewritten, "set", _summary(request)), operator)
    except Uneditable as error:
        current = Slot(job.store, file).read()
        plan = Plan(path, Step(file, current, current, "set"), refusal=str(error))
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
