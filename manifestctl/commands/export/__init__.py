"""Turns the edits made to kubeadm's manifests into files for its --patches option."""

from typing import NamedTuple

from manifestctl.checking.file import CheckSettings
from manifestctl.commands.export import documents
from manifestctl.commands.export.caveats import caveats, next_release_faults
from manifestctl.commands.export.outline import Outline
from manifestctl.document.spelling import Formatting, block_lines

HEADER = "# Written by manifestctl export-patches, for kubeadm's --patches option."


class Patches(NamedTuple):
    """One pod's patches. `files` has both of its file names, with no text for one that is not needed."""

    pod: str
    baseline: str
    files: dict[str, str]
    notes: list[str]


def patches_for(base: Outline, edited: Outline, baseline: str, policy: CheckSettings) -> Patches:
    flags = documents.flag_changes(base, edited)
    # kubeadm applies files in the order of their names.
    files = {
        f"{edited.target}0manifestctl+strategic.yaml": _text(
            documents.strategic_patch(base, edited, flags),
            "Flags are taken out by their text; the next file appends those that are to be there.",
        ),
        f"{edited.target}1manifestctl+json.yaml": _text(
            documents.json_patch(edited.target, flags), "Appends flags to those that kubeadm writes."
        ),
    }
    notes = [*caveats(base, edited, flags, "".join(files.values())), *next_release_faults(edited, flags, policy)]
    return Patches(edited.target, baseline, files, list(dict.fromkeys(notes)))


def _text(patch: object, purpose: str) -> str:
    return "".join(f"{line}\n" for line in (HEADER, f"# {purpose}", *block_lines(patch, Formatting()))) if patch else ""
