"""The editor on a private draft, again and again until the draft can be installed or the user gives up."""

import os
import shlex
from collections.abc import Sequence

from manifestctl.checking.names import NotFound, require_file_name, resolve_any
from manifestctl.commands.editor import Editor
from manifestctl.errors import ManifestctlError, describe
from manifestctl.findings import Finding
from manifestctl.kubelet.leftovers import RECOVERY_FILE
from manifestctl.node.discovery.site import same_place
from manifestctl.status.checks.model import CheckResult
from manifestctl.store.drafts import Draft, left_drafts, new_draft
from manifestctl.store.lock import active_guards
from manifestctl.store.managed_file import Conflict, ManagedFile
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.revisions import digest
from manifestctl.store.state import is_host_file
from manifestctl.writing.model import Content, Ending, FileRequest, Operator, Request, Result, Workspace
from manifestctl.writing.plan import idle_plan, make_plan
from manifestctl.writing.transaction import run_request


def edit(workspace: Workspace, name: str, resume: bool | None, operator: Operator) -> Result:
    """`resume` says whether to go on with an earlier draft; None asks."""
    name = _file_named(workspace, name)
    editor, file = Editor(), ManagedFile(workspace.store, name)
    if (original := file.read()) is None and file.path.is_symlink():
        raise ManifestctlError(f"{file.path} is a link that leads nowhere", "manifestctl apply creates its target")
    if original is None:
        operator.tell(f"{file.path} does not exist, so this edit creates it")
    fault = _warn_of_obstacles(workspace, name, original, operator)
    line = fault.place.line if fault and fault.place else None
    earlier = _earlier_draft(workspace, file, original, resume, operator)
    draft = earlier or _fresh_draft(workspace, file, original)
    try:
        result = _rounds(workspace, name, original, draft, editor, operator, None if earlier else line)
    except ManifestctlError as error:
        error.hint = _keep(draft, original) or error.hint
        raise
    except KeyboardInterrupt:
        operator.tell(_keep(draft, original) or "nothing was changed")
        raise
    ending = result.ending
    is_installed = ending.content is Content.NEW
    # A change that is still being verified may yet be rolled back.
    if ending.outcome is Outcome.UNCHANGED or (is_installed and ending.outcome is not Outcome.PENDING):
        draft.delete()
        if fault and ending.outcome is Outcome.UNCHANGED:
            return result._replace(ending=ending._replace(hint=f"the error is still there: {fault.message}"))
        return result
    hints = (ending.hint, "" if is_installed else _keep(draft, original))
    return result._replace(ending=ending._replace(hint="; ".join(filter(None, hints))))


def _file_named(workspace: Workspace, name: str) -> str:
    """Only a path can name a new file. An unknown word is more likely a slip."""
    try:
        return resolve_any(workspace.site, name)
    except NotFound:
        if "/" in name and same_place(os.path.dirname(name) or "/", workspace.site.directory):
            return require_file_name(os.path.basename(name))
        raise


def _warn_of_obstacles(workspace: Workspace, name: str, content: bytes | None, operator: Operator) -> Finding | None:
    """Says what stands in the way before the user has done the work. Returns the file's first error."""
    plan = make_plan(workspace, Request(Action.EDIT, (FileRequest(name, lambda _: content),), converges=False))
    if shadow := next((finding for finding in plan.blockers if finding.rule == "duplicate-pod"), None):
        operator.tell(f"warning: {shadow.message}; manifestctl tidy takes strays out")
    for active in active_guards(workspace.store):
        operator.tell(f"warning: a change to {active.name} by {active.user} is still being verified")
    errors = [one for _, one in plan.findings if one.severity == "error" and one.place and _is_in(name, one)]
    if not (fault := next((finding for finding in plan.blockers if finding.rejects), None) or next(iter(errors), None)):
        return None
    trouble = f"the kubelet rejects {name} as it is" if fault.rejects else f"{name} has an error"
    operator.tell(f"{trouble}{f', at line {fault.place.line}' if fault.place else ''}: {fault.message}")
    return fault


def _fresh_draft(workspace: Workspace, file: ManagedFile, content: bytes | None) -> Draft:
    try:
        return new_draft(workspace.store, file.name, content)
    except OSError as error:
        message = f"cannot write a draft in {workspace.store.root}: {describe(error)}; {file.path} is untouched"
        raise ManifestctlError(message, "--state-dir puts drafts elsewhere") from None


def _earlier_draft(
    workspace: Workspace, file: ManagedFile, current: bytes | None, resume: bool | None, operator: Operator
) -> Draft | None:
    drafts = [draft for draft in left_drafts(workspace.store, file.name) if _keep(draft, current)]
    if not drafts or resume is False:
        return None
    draft = drafts[-1]
    is_stale = draft.base != digest(current)
    operator.tell(f"{draft.user} left a draft of {file.name}, saved {draft.saved}: {draft.path}")
    if is_stale:
        operator.tell("the file has changed since, and installing that draft would undo the change")
    if resume and is_stale and workspace.options.yes and not workspace.options.force:
        raise Conflict(file.path)
    answer = resume or operator.ask("Go on with that draft?", default=not is_stale)
    if answer is None:
        operator.tell("starting afresh; --resume goes on with the draft")
    elif not answer and operator.ask("Delete it?"):
        draft.delete()
    return draft.take() if answer else None


def _keep(draft: Draft, original: bytes | None) -> str:
    """Says where the draft is kept. One that holds no work is deleted instead."""
    content = draft.read()
    # An editor that was killed leaves unsaved work in a file beside the draft.
    has_rescue_file = any(RECOVERY_FILE.fullmatch(path.name) for path in draft.path.parent.iterdir())
    if has_rescue_file or (content.strip() and content != original and digest(content) != draft.base):
        return f"your draft is kept, and the next edit offers it: {shlex.quote(str(draft.path))}"
    draft.delete()
    return ""


def _rounds(
    workspace: Workspace,
    name: str,
    original: bytes | None,
    draft: Draft,
    editor: Editor,
    operator: Operator,
    line: int | None,
) -> Result:
    while True:
        editor.open(draft.path, line)
        content = draft.read()
        if content == original or not content.strip():
            detail = "nothing was changed" if content == original else "the draft is empty, so the edit is cancelled"
            return Result(idle_plan(workspace, name, Action.EDIT), Ending(Outcome.UNCHANGED, detail, Content.PREVIOUS))
        result = run_request(workspace, _replacement(workspace, name, original, content), operator)
        has_failed = result.plan.refusal and result.plan.rehearsal.result is CheckResult.FAILED
        if has_failed and operator.ask(f"{result.plan.refusal}. Edit again?", default=True):
            line = None
            continue
        if not result.plan.blockers:
            return result
        line = _faulty_line(name, result.plan.blockers)
        if not operator.ask(f"Edit again{f' at line {line}' if line else ''}?", default=True):
            return result


def _faulty_line(name: str, blockers: Sequence[Finding]) -> int | None:
    return next((finding.place.line for finding in blockers if finding.place and _is_in(name, finding)), None)


def _is_in(name: str, finding: Finding) -> bool:
    """A finding may lie in another file than the one that is being edited."""
    return os.path.realpath(finding.path) == name if finding.path else not is_host_file(name)


def _replacement(workspace: Workspace, name: str, original: bytes | None, content: bytes) -> Request:
    def rewrite(current: bytes | None) -> bytes:
        if current not in (original, content):
            raise Conflict(workspace.store.directory / name)
        return content

    return Request(Action.EDIT, (FileRequest(name, rewrite),))
