"""Turns a request of `set` into a manifest's new content, and runs that as one change."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from manifestctl.checking.names import NotFound, resolve
from manifestctl.commands.set import flags, mounts
from manifestctl.commands.set.container import TargetContainer
from manifestctl.commands.set.request import SetRequest
from manifestctl.document.editing import Uneditable
from manifestctl.kubelet.releases import Release
from manifestctl.store.outcomes import Action
from manifestctl.writing.model import FileRequest, Operator, Plan, Request, Result, Workspace
from manifestctl.writing.plan import idle_plan
from manifestctl.writing.series import refuse_series, run_series, with_host_files
from manifestctl.writing.sources import put_requests
from manifestctl.writing.transaction import run_request, unwritten


def set_values(
    workspace: Workspace, name: str, request: SetRequest, puts: Sequence[tuple[str, str]], operator: Operator
) -> Result:
    file, host_files = resolve(workspace.site, name), put_requests(workspace, puts)
    notes: list[str] = []

    def note(text: str) -> None:
        if text not in notes:
            notes.append(text)
            operator.tell(f"note: {text}")

    change = _request(workspace, file, request, host_files, note)
    try:
        result = run_request(workspace, change._replace(files=(*change.files, *host_files)), operator)
    except Uneditable as error:
        return unwritten(workspace, _refusal(workspace, file, error))
    return result._replace(plan=result.plan._replace(notices=(*notes, *result.plan.notices)))


def set_in_each(
    workspace: Workspace, names: Sequence[str], request: SetRequest, puts: Sequence[tuple[str, str]], operator: Operator
) -> Iterator[Result]:
    """Makes the same change to several pods. If the text of one cannot take it, none is changed."""
    files = list(dict.fromkeys(resolve(workspace.site, name) for name in names))
    host_files = put_requests(workspace, puts)
    changes, plans = [], []
    for file in files:
        notes: list[str] = []
        change = _request(workspace, file, request, host_files, notes.append)
        plan = idle_plan(workspace, file, Action.SET)
        try:
            change.files[0].rewrite(plan.main.before)
        except Uneditable as error:
            plan = _refusal(workspace, file, error)
        for note in notes:
            operator.tell(f"note: {file}: {note}")
        changes.append(change)
        plans.append(plan)
    if any(plan.refusal for plan in plans):
        return refuse_series(workspace, plans)
    return run_series(workspace, with_host_files(workspace, changes, host_files), operator)


def _request(
    workspace: Workspace, file: str, request: SetRequest, puts: Sequence[FileRequest], note: Callable[[str], None]
) -> Request:
    """Returns the request for the manifest alone. `puts` are the host files that the same command writes."""
    summary = ", ".join(filter(None, (_summary(request), *(f"put {put.name}" for put in puts))))
    written = {put.name for put in puts}
    mounts = [mount._replace(is_put=os.path.realpath(mount.host) in written) for mount in request.mounts]
    request = request._replace(mounts=mounts)

    def rewritten(current: bytes | None) -> bytes:
        if current is None:
            raise NotFound(f"{workspace.path_of(file)} has gone; nothing was changed")
        result = rewrite(current, request, workspace.site.release, workspace.site.owner is not None)
        for text in result.notes:
            note(text)
        return result.content

    return Request(Action.SET, (FileRequest(file, rewritten),), summary)


def _refusal(workspace: Workspace, file: str, error: Uneditable) -> Plan:
    return idle_plan(workspace, file, Action.SET)._replace(refusal=str(error), hint=error.hint)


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


class Rewritten(NamedTuple):
    content: bytes
    notes: list[str]


def rewrite(content: bytes, request: SetRequest, release: Release, on_node: bool = False) -> Rewritten:
    """Raises Uneditable where the text cannot take the change. With `on_node`, host paths are this machine's."""
    container = TargetContainer(content, request.container, release)
    _change_flags(container, request)
    for name in request.unset_env:
        _unset_variable(container, name)
    for name, value in request.env:
        _set_variable(container, name, value)
    if request.image:
        container.editor.put((*container.field, "image"), request.image)
    # Mounts come after flags, since a flag can tell whether a path is a file.
    for mount in request.mounts:
        mounts.mount(container, mount, on_node)
    for target in request.unmounts:
        mounts.unmount(container, target)
    return Rewritten(container.editor.content, container.notes)


def _change_flags(container: TargetContainer, request: SetRequest) -> None:
    """Applies additions first, so that a list which is never empty keeps its place and its comments."""
    for name in dict.fromkeys(flag.name for flag in request.flags):
        flags.set_flag(container, list(dict.fromkeys(flag for flag in request.flags if flag.name == name)))
    for flag in request.additions:
        flags.add_items(container, flag)
    for flag in request.removals:
        flags.remove_items(container, flag)
    for name in request.unset_flags:
        flags.unset_flag(container, name)


def _variables(container: TargetContainer, name: str) -> list[int]:
    return [index for index, entry in enumerate(container.value.get("env", ())) if entry.get("name") == name]


def _set_variable(container: TargetContainer, name: str, value: str) -> None:
    editor, env = container.editor, (*container.field, "env")
    found = _variables(container, name)
    if not found:
        editor.append(env, {"name": name, "value": value})
        return
    # Of several with one name, the process gets the last.
    entry = (*env, found[-1])
    if value or editor.get((*entry, "value")) is not None:
        editor.put((*entry, "value"), value)
    if editor.get((*entry, "valueFrom")) is not None:
        editor.delete((*entry, "valueFrom"))


def _unset_variable(container: TargetContainer, name: str) -> None:
    found = _variables(container, name)
    if not found:
        container.notes.append(f"the variable {name} is not set")
    container.editor.change_items({(*container.field, "env", index): None for index in found})
