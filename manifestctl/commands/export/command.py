"""`export-patches`: finds each edited pod and its baseline, and writes the folder of patches."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from manifestctl.checking.directory import hint_for
from manifestctl.checking.file import CheckSettings, read_manifest
from manifestctl.checking.names import NotFound, resolve
from manifestctl.commands.export.baseline import FileContent, baseline_of
from manifestctl.commands.export.patches import HEADER, Patches, patches_for
from manifestctl.components.kubeadm import PODS
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.store.files import write_whole
from manifestctl.store.lock import locked_for_history
from manifestctl.store.process import timestamp
from manifestctl.store.reading import read_entry
from manifestctl.store.revisions import BAD, History
from manifestctl.store.state import Store
from manifestctl.upgrades.edits import Edit, edits_of, without
from manifestctl.upgrades.kubeadm import Unavailable, patches_in
from manifestctl.upgrades.outline import Outline, outline_of
from manifestctl.upgrades.survey import PUT_BACK, UNREAD, LastExport, Survey, last_export, names, record_export
from manifestctl.upgrades.timeline import Version, lost_edits, versions_of
from manifestctl.writing.recording import record_manifest

GIVE_BASE = "give the manifest as kubeadm wrote it with --base FILE"


def export(survey: Survey, name: str | None, base_paths: Sequence[str], folder: str | None) -> list[Patches]:
    """Builds patches for the pod `name`, else those in `base_paths`, else each of kubeadm's that has a baseline."""
    site, policy = survey.site, survey.policy
    bases = {outline.target: (path, outline) for path in base_paths for outline in [_read(path, policy)]}
    if len(bases) < len(base_paths):
        raise UsageError("two --base files define the same pod")
    files = [resolve(site, one) for one in ([name] if name else bases)] or list(_with_baseline(survey))
    if not files:
        reason = f", and {UNREAD}" if survey.kubeadm else ""
        raise ManifestctlError(f"no change to a pod of kubeadm's is recorded for {site.directory}{reason}", GIVE_BASE)
    exports = []
    for file in files:
        edited = _read(os.path.join(site.directory, file), policy)
        if bases and edited.target not in bases:
            raise UsageError(f"{file} defines {edited.target}, but --base defines {', '.join(bases)}")
        if bases:
            label, base = bases[edited.target]
            exports.append(patches_for(base, edited, label, policy))
            continue
        try:
            exports.append(_by_kubeadm(survey, file, edited, folder or survey.folder))
        except Unavailable as error:
            exports.append(_by_history(survey.store, file, edited, policy, str(error)))
    return exports


def _with_baseline(survey: Survey) -> Iterator[str]:
    for target in PODS:
        try:
            file = resolve(survey.site, target)
        except NotFound:
            continue
        if (survey.kubeadm and survey.kubeadm.is_configured) or History(survey.store, file).latest():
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


def _by_kubeadm(survey: Survey, file: str, edited: Outline, folder: str | None) -> Patches:
    """Counts from what kubeadm writes with the user's own patches in `folder`. Raises Unavailable."""
    if not survey.kubeadm:
        raise Unavailable("this is no node with kubeadm and its configuration")
    if not survey.kubeadm.is_configured:
        raise Unavailable(UNREAD)
    found = patches_in(folder, edited.target)
    theirs = {name: content for name, content in found.items() if not content.startswith(HEADER.encode())}
    if not (stock := survey.written(edited, theirs)):
        raise Unavailable(f"kubeadm does not write {edited.target} in this cluster")
    versions = versions_of(survey.store, survey.policy, file, [Version(edited, timestamp())])
    edits = edits_of(stock, edited, [one.outline for one in versions])
    image = edited.image if edited.repository == stock.repository else stock.image
    base = without(edited, edits)._replace(image=image, frame=stock.frame)
    patches = patches_for(base, edited, "what kubeadm writes", survey.policy)
    ours = {name: text.encode() for name, text in patches.files.items() if text}
    notes = list(_trial(survey, edited, edits, theirs | ours))
    if lost := lost_edits(survey.written(edited, {}) or stock, stock, versions):
        notes.insert(0, f"an upgrade dropped {names(lost)}; to export that too, first run `{PUT_BACK}`")
    return patches._replace(notes=[*notes, *patches.notes])


def _trial(survey: Survey, edited: Outline, edits: Sequence[Edit], patches: Mapping[str, bytes]) -> Iterator[str]:
    """Has kubeadm apply the patches, and says how its pod would differ from the edited one."""
    try:
        patched = survey.written(edited, patches)
    except Unavailable as error:
        yield str(error)
        return
    if not patched:
        return
    paths = {edit.path for edit in edits}
    if left := [one for one in edits_of(patched, edited, [patched]) if one.path in paths]:
        yield f"kubeadm drops {names(left)} even with these patches; see whether another patch comes after them"
    if edited.flags and (added := [f"--{name}" for name in patched.flags if name not in edited.flags]):
        yield f"kubeadm will add {', '.join(added)}"


def _by_history(store: Store, file: str, edited: Outline, policy: CheckSettings, reason: str) -> Patches:
    """`reason` says why kubeadm was not asked."""
    history, steps, first = History(store, file), [], None
    for revision in history.revisions():
        outline = outline_of(read_manifest(history.content(revision) or b"", policy))
        if outline and outline.target == edited.target:
            first = first or revision
            steps.append(FileContent(f"revision {revision.number}", outline, revision.is_observed))
    if not first:
        raise ManifestctlError(f"{file} has no recorded revision to compare with, and {reason}", GIVE_BASE)
    base, notes = baseline_of([*steps, FileContent("the last change by another program", edited, foreign=True)])
    patches = patches_for(base, edited, steps[0].label, policy)
    if first.outcome in BAD and any(patches.files.values()):
        # It stays the baseline, since the fault may be kubeadm's and come back with the upgrade.
        notes.append(f"{steps[0].label} did not work, and its repair is exported too; to leave that out, {GIVE_BASE}")
    return patches._replace(notes=[*notes, *patches.notes], fallback=reason)


def write_folder(exports: Sequence[Patches], folder: str, survey: Survey, force: bool) -> list[str]:
    """Writes the patches, and returns the paths of the outdated ones that it has deleted.

    It replaces or deletes only what an earlier export wrote, and that only with `force`.
    """
    place = Path(os.path.realpath(folder))
    if place.is_relative_to(os.path.realpath(survey.site.directory)):
        raise UsageError(f"{folder} is in the manifest directory, where the kubelet takes every file for a pod")
    wanted = {place / name: text.encode() for patches in exports for name, text in patches.files.items()}
    found = [path for path in wanted if os.path.lexists(path)]
    present = {path: content for path in found if (content := _exported_content(path))}
    if foreign := [path.name for path in found if wanted[path] and path not in present]:
        message = f"{folder} has {', '.join(foreign)}, which export-patches did not write; nothing was written"
        raise ManifestctlError(message, "give that file another name")
    last = last_export(survey.store)
    complete = set(last.complete if last and last.folder == str(place) else ())
    for patches in (one for one in exports if one.fallback and one.pod in complete):
        if any(present.get(place / name, b"") not in (b"", text.encode()) for name, text in patches.files.items()):
            message = f"the patches of {patches.pod} in {folder} may hold edits that are older than the history"
            raise ManifestctlError(
                f"{message}, and {patches.fallback}; nothing was written",
                f"export once kubeadm can be asked, or {GIVE_BASE}",
            )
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
    if survey.kubeadm:
        complete |= {patches.pod for patches in exports if not patches.fallback}
        _remember(survey, LastExport(str(place), sorted(complete)))
    return [os.path.join(folder, path.name) for path in outdated]


def _remember(survey: Survey, export: LastExport) -> None:
    """Records the folder for later checks, and the manifests, in case an upgrade is not given the patches."""
    with locked_for_history(survey.store, "export-patches"):
        record_export(survey.store, export)
        for name in survey.manifests():
            record_manifest(survey.store, survey.policy, name)


def _exported_content(path: Path) -> bytes | None:
    """Returns what a file holds if an export wrote it, which its first line says."""
    content = b"" if path.is_symlink() else read_entry(path).content
    return content if content.startswith(HEADER.encode()) else None
