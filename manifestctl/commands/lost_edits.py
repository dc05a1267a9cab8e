"""`apply --lost-edits`: makes the edits that an upgrade dropped again, in the new release's manifests."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from manifestctl.document.editing import DocumentEditor
from manifestctl.errors import ManifestctlError
from manifestctl.findings import FieldPath
from manifestctl.pod.command_line import read_command_line
from manifestctl.store.outcomes import Action
from manifestctl.upgrades.edits import Edit
from manifestctl.upgrades.outline import FLAGS, field_of, plain
from manifestctl.upgrades.survey import Survey, names
from manifestctl.writing.model import FileRequest, Request, Workspace


def lost_edit_requests(workspace: Workspace) -> list[Request]:
    """Returns a request for each pod that has lost edits. Where none has, they are idle."""
    survey, requests, idle = Survey(workspace.site, workspace.policy, workspace.store), [], []
    for name, content in survey.manifests().items():
        if not (prospect := survey.prospect(name, content)):
            continue
        file = FileRequest(name, partial(_rewritten, name, content, with_edits(content, prospect.lost)))
        if prospect.lost:
            requests.append(Request(Action.APPLY, (file,), f"put back {names(prospect.lost)}"))
        else:
            idle.append(Request(Action.APPLY, (file,), converges=False))
    if not (requests or idle):
        message = f"no kubeadm on this machine writes the manifests in {workspace.site.directory}"
        raise ManifestctlError(message, "manifestctl diff shows what another program has changed")
    return requests or idle


def _rewritten(name: str, judged: bytes, mended: bytes, current: bytes | None) -> bytes:
    if current not in (judged, mended):
        raise ManifestctlError(f"{name} has changed meanwhile, and was left as it is", "run the command again")
    return mended


def with_edits(content: bytes, edits: Sequence[Edit]) -> bytes:
    """Keeps the rest of the text. Raises Uneditable where it cannot."""
    editor = DocumentEditor(content)
    # Removals come last, so that no mapping is ever empty.
    for edit in sorted(edits, key=lambda edit: edit.value is None):
        if edit.path[0] == FLAGS:
            _put_flag(editor, str(edit.path[1]), edit.value or [])
        else:
            _put_field(editor, field_of(editor.get(()), edit.path), plain(edit.value))
    return editor.content


def _put_flag(editor: DocumentEditor, name: str, words: Sequence[str]) -> None:
    pod = editor.get(())
    program = field_of(pod, ("spec", "containers", pod["metadata"]["name"]))
    line = read_command_line(program, editor.get(program))
    uses = line.uses(name) if line else []
    changes: dict[FieldPath, str | None] = {field: None for use in uses for field in (use.field, use.value_field)}
    editor.change_items(changes | {use.field: word for use, word in zip(uses, words, strict=False)})
    for word in words[len(uses) :]:
        editor.append((*program, "command"), word)


def _put_field(editor: DocumentEditor, field: FieldPath, value: Any) -> None:
    old = editor.get(field)
    if value is None:
        editor.delete(field)
    elif isinstance(field[-1], int):
        editor.insert(field[:-1], field[-1], value)
        if old is not None:
            editor.delete((*field[:-1], field[-1] + 1))
    elif editor.get(field[:-1]) in (None, {}):
        _put_field(editor, field[:-1], {field[-1]: value})
    else:
        if old and isinstance(old, dict | list):
            editor.delete(field)
        editor.put(field, value)
