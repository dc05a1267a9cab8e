"""`export-patches`: finds each edited pod and its baseline, and writes the folder of patches."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from manifestctl.checking.directory import hint_for
from manifestctl.checking.file import CheckSettings, read_manifest
from manifestctl.checking.names import NotFound, resolve
from manifestctl.commands.export.baseline import FileContent, baseline_of, older_edits
from manifestctl.commands.export.outline import Outline, outline_of
from manifestctl.commands.export.patches import HEADER, Patches, patches_for
from manifestctl.components.kubeadm import PODS
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.node.discovery.site import Site
from manifestctl.store.files import write_whole
from manifestctl.store.reading import read_entry
from manifestctl.store.revisions import BAD, History
from manifestctl.store.state import Store

GIVE_BASE = "give the manifest as kubeadm wrote it with --base FILE"


def export(
    site: Site, policy: CheckSettings, store: Store, name: str | None, base_paths: Sequence[str]
) -> list[Patches]:
    """Builds patches for the pod `name`, else those in `base_paths`, else each of kubeadm's that has a history."""
    bases = {outline.target: (path, outline) for path in base_paths for outline in [_read(path, policy)]}
    if len(bases) < len(base_paths):
        raise UsageError("two --base files define the same pod")
    files = [resolve(site, one) for one in ([name] if name else bases)] or list(_with_history(site, store))
    if not files:
        raise ManifestctlError(f"no change to a pod of kubeadm's is recorded for {site.directory}", GIVE_BASE)
    exports = []
    for file in files:
        edited = _read(os.path.join(site.directory, file), policy)
        if bases and edited.target not in bases:
            raise UsageError(f"{file} defines {edited.target}, but --base defines {', '.join(bases)}")
        label, base = bases.get(edited.target, ("", None))
        exports.append(patches_for(base, edited, label, policy) if base else _by_history(store, file, edited, policy))
    return exports


def _with_history(site: Site, store: Store) -> Iterator[str]:
    for target in PODS:
        try:
            file = resolve(site, target)
        except NotFound:
            continue
        if History(store, file).latest():
            yield file


def _read(path: str, policy: CheckSettings) -> Outline:
    try:
        entry = read_entry(path)
    except OSError as error:
        raise ManifestctlError(f"cannot read {path}: {describe(error)}", hint_for(error)) from None
    if entry.kind != "file":
        raise ManifestctlError(f"{path} is not a file")
    manifest = read_manifest(entry.content, policy)
    if manifest.rejections:
        raise ManifestctlError(
            f"{path} is not a valid pod: {manifest.rejections[0].message}", "see manifestctl validate"
        )
    if not (outline := outline_of(manifest)):
        raise UsageError(f"{path} is none of the pods that kubeadm writes and patches ({', '.join(PODS)})")
    return outline


def _by_history(store: Store, file: str, edited: Outline, policy: CheckSettings) -> Patches:
    history, steps, first = History(store, file), [], None
    for revision in history.revisions():
        outline = outline_of(read_manifest(history.content(revision) or b"", policy))
        if outline and outline.target == edited.target:
            first = first or revision
            steps.append(FileContent(f"revision {revision.number}", outline, revision.is_observed))
    if not first:
        raise ManifestctlError(f"{file} has no recorded revision to compare with", GIVE_BASE)
    base, notes = baseline_of([*steps, FileContent("the last change by another program", edited, foreign=True)])
    patches = patches_for(base, edited, steps[0].label, policy)
    if first.outcome in BAD and any(patches.files.values()):
        # It stays the baseline, since the fault may be kubeadm's and come back with the upgrade.
        notes.append(f"{steps[0].label} did not work, and its repair is exported too; to leave that out, {GIVE_BASE}")
    return patches._replace(notes=[*notes, *patches.notes, *older_edits(base, edited, steps[0].label)])


def write_folder(exports: Sequence[Patches], folder: str, site: Site, force: bool) -> list[str]:
    """Writes the patches, and returns the paths of the outdated ones that it has deleted.

    It replaces or deletes only what an earlier export wrote, and that only with `force`.
    """
    place = Path(os.path.realpath(folder))
    if place.is_relative_to(os.path.realpath(site.directory)):
        raise UsageError(f"{folder} is in the manifest directory, where the kubelet takes every file for a pod")
    wanted = {place / name: text.encode() for patches in exports for name, text in patches.files.items()}
    found = [path for path in wanted if os.path.lexists(path)]
    present = {path: content for path in found if (content := _exported_content(path))}
    if foreign := [path.name for path in found if wanted[path] and path not in present]:
        message = f"{folder} has {', '.join(foreign)}, which export-patches did not write; nothing was written"
        raise ManifestctlError(message, "give that file another name")
    if (stale := [path.name for path in present if present[path] != wanted[path]]) and not force:
        hint = "compare with what export-patches prints without --to; --force replaces or deletes them"
        raise ManifestctlError(f"{folder} has other patches in {', '.join(stale)}; nothing was written", hint)
    # Flags and variables can hold secrets, so the patches are as private as the manifests.
    place.mkdir(0o700, parents=True, exist_ok=True)
    for path, content in wanted.items():
        if content and content != present.get(path):
            write_whole(path, content)
    outdated = [path for path in present if not wanted[path]]
    for path in outdated:
        path.unlink()
    return [os.path.join(folder, path.name) for path in outdated]


def _exported_content(path: Path) -> bytes | None:
    """Returns what a file holds if an export wrote it, which its first line says."""
    content = b"" if path.is_symlink() else read_entry(path).content
    return content if content.startswith(HEADER.encode()) else None
