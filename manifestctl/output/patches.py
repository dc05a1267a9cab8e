"""Exported patches, as text and as JSON."""

import os
import shlex
from collections.abc import Iterator, Sequence

from manifestctl.commands.export.patches import Patches
from manifestctl.findings import Json
from manifestctl.output.style import Style
from manifestctl.secrets.gate import Gate


def patches_lines(
    exports: Sequence[Patches], folder: str | None, deleted: Sequence[str], style: Style
) -> Iterator[str]:
    """Lists each pod's patches and notes. Without a folder, the patches themselves are shown."""
    for patches in exports:
        files = {name: text for name, text in patches.files.items() if text}
        origin = f"{'since' if patches.fallback else 'compared with'} {patches.baseline}"
        yield style(f"{patches.pod}: {'edits' if files else 'nothing to export'} {origin}", "bold")
        for name, text in files.items():
            yield f"  {style(os.path.join(folder or '', name), 'cyan')}"
            yield from () if folder else (f"    {style(line)}" for line in _shown(text, style.gate).splitlines())
        yield from (f"  {style('note:', 'yellow')} {style(note)}" for note in patches.notes)
    yield from (style(f"{path} is deleted: an earlier export wrote it, and it is no longer needed") for path in deleted)
    if reasons := dict.fromkeys(patches.fallback for patches in exports if patches.fallback):
        yield style(f"kubeadm gave no baseline: {'; '.join(reasons)}.")
        yield "Edits older than the history are not in these patches; --base FILE counts from kubeadm's own manifest."
    if not any(text for patches in exports for text in patches.files.values()):
        return
    if folder:
        option = f"--patches {shlex.quote(os.path.abspath(folder))}"
        yield style(f"Give {option} to every kubeadm upgrade apply and kubeadm upgrade node on this node.")
    else:
        yield "Nothing was written; --to DIR writes these files."


def patches_json(exports: Sequence[Patches], folder: str | None, deleted: Sequence[str], gate: Gate) -> Json:
    pods = [
        {
            "pod": patches.pod,
            "baseline": patches.baseline,
            "files": [{"name": name, "content": _shown(text, gate)} for name, text in patches.files.items() if text],
            "notes": patches.notes,
            "fallback": patches.fallback or None,
        }
        for patches in exports
    ]
    return {"version": 1, "directory": folder, "pods": pods, "deleted": list(deleted)}


def _shown(patch: str, gate: Gate) -> str:
    return gate.versions(False, patch.encode())[0]
