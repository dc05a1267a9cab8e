"""The editor on a private draft, again and again until the draft can be installed or the user gives up."""

import shlex

from manifestctl.commands.editor import Editor
from manifestctl.errors import ManifestctlError, describe
from manifestctl.store.drafts import Draft, left_drafts, new_draft
from manifestctl.store.lock import claims
from manifestctl.store.managed_file import Conflict, ManagedFile
from manifestctl.store.revisions import digest
from manifestctl.writing.model import Change, FileChange, Operator, Outcome, Plan, Result, Workspace
from manifestctl.writing.plan import plan_change
from manifestctl.writing.transaction import make_change


def edit(workspace: Workspace, name: str, resume: bool | None, operator: Operator) -> Result:
    """`resume` says whether to go on with an earlier draft; None asks."""
    editor, slot = Editor(), ManagedFile(workspace.store, name)
    if (original := slot.read()) is None:
        raise ManifestctlError(f"{slot.path} is a link that leads nowhere", "manifestctl apply creates its target")
    line = _warn_of_obstacles(workspace, name, original, operator)
    earlier = _earlier_draft(workspace, slot, original, resume, operator)
    draft = earlier or _fresh_draft(workspace, slot, original)
    try:
        result = _rounds(workspace, name, original, draft, editor, operator, None if earlier else line)
    except ManifestctlError as error:
        error.hint = _keep(draft, original) or error.hint
        raise
    except KeyboardInterrupt:
        operator.tell(_keep(draft, original) or "nothing was changed")
        raise
    # A change that is still being verified may yet be rolled back.
    if result.outcome.name == "unchanged" or (result.outcome.content == "new" and result.outcome.name != "pending"):
        draft.delete()
        return result
    hints = (result.outcome.hint, "" if result.outcome.content == "new" else _keep(draft, original))
    return result._replace(outcome=result.outcome._replace(hint="; ".join(filter(None, hints))))


def _warn_of_obstacles(workspace: Workspace, name: str, content: bytes, operator: Operator) -> int | None:
    """Says what stands in the way before the user has done the work. Gives the line at which a broken file fails."""
    plan = plan_change(workspace, Change(name, lambda _: content, "edit"))
    if shadow := next((finding for finding in plan.blockers if finding.rule == "duplicate-pod"), None):
        operator.tell(f"warning: {shadow.message}; manifestctl tidy takes strays out")
    for claim in claims(workspace.store):
        operator.tell(f"warning: a change to {claim.name} by {claim.user} is still being verified")
    if not (fault := next((finding for finding in plan.blockers if finding.rejects), None)):
        return None
    line = fault.place.line if fault.place else None
    operator.tell(f"the kubelet rejects {name} as it is{f', at line {line}' if line else ''}: {fault.message}")
    return line


def _fresh_draft(workspace: Workspace, slot: ManagedFile, content: bytes) -> Draft:
    try:
        return new_draft(workspace.store, slot.name, content)
    except OSError as error:
        message = f"cannot write a draft in {workspace.store.root}: {describe(error)}; {slot.path} is untouched"
        raise ManifestctlError(message, "--state-dir puts drafts elsewhere") from None


def _earlier_draft(
    workspace: Workspace, slot: ManagedFile, current: bytes, resume: bool | None, operator: Operator
) -> Draft | None:
    drafts = [draft for draft in left_drafts(workspace.store, slot.name) if _keep(draft, current)]
    if not drafts or resume is False:
        return None
    draft = drafts[-1]
    is_stale = draft.base != digest(current)
    operator.tell(f"{draft.user} left a draft of {slot.name}, saved {draft.saved}: {draft.path}")
    if is_stale:
        operator.tell("the manifest has changed since, and installing that draft would undo the change")
    if resume and is_stale and workspace.options.yes and not workspace.options.force:
        raise Conflict(slot.path)
    answer = resume or operator.ask("Go on with that draft?", default=not is_stale)
    if answer is None:
        operator.tell("starting afresh; --resume goes on with the draft")
    elif not answer and operator.ask("Delete it?"):
        draft.delete()
    return draft.take() if answer else None


def _keep(draft: Draft, original: bytes) -> str:
    """Says where the draft is kept. One that holds no work is deleted instead."""
    content = draft.read()
    # An editor that was killed leaves unsaved work in a file beside the draft.
    has_rescue_file = any(path.suffix in (".swp", ".save") for path in draft.path.parent.iterdir())
    if has_rescue_file or (content.strip() and content != original and digest(content) != draft.base):
        return f"your draft is kept, and the next edit offers it: {shlex.quote(str(draft.path))}"
    draft.delete()
    return ""


def _rounds(
    workspace: Workspace, name: str, original: bytes, draft: Draft, editor: Editor, operator: Operator, line: int | None
) -> Result:
    while True:
        editor.open(draft.path, line)
        content = draft.read()
        if content == original or not content.strip():
            detail = "nothing was changed" if content == original else "the draft is empty, so the edit is cancelled"
            plan = Plan(str(workspace.store.directory / name), FileChange(name, original, original, "edit"))
            return Result(plan, Outcome("unchanged", detail, "previous"))
        result = make_change(workspace, _replacement(workspace, name, original, content), operator)
        if not result.plan.blockers:
            return result
        line = next((finding.place.line for finding in result.plan.blockers if finding.place), None)
        if not operator.ask(f"Edit again{f' at line {line}' if line else ''}?", default=True):
            return result


def _replacement(workspace: Workspace, name: str, original: bytes, content: bytes) -> Change:
    def rewrite(current: bytes | None) -> bytes:
        if current not in (original, content):
            raise Conflict(workspace.store.directory / name)
        return content

    return Change(name, rewrite, "edit")
