"""Holds a node's manifests against what its kubeadm would write, and reports the edits that an upgrade drops."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from manifestctl.checking.file import CheckSettings, placed, read_manifest
from manifestctl.checking.names import contents
from manifestctl.components.kubeadm import USUAL_PATCHES
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Certainty, FieldPath, Finding, Json, Severity
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.discovery.site import Site
from manifestctl.store.files import read_record, write_record
from manifestctl.store.process import timestamp
from manifestctl.store.state import EXPORT_RECORD, Store
from manifestctl.upgrades.edits import Edit, edits_of, vital_edits
from manifestctl.upgrades.kubeadm import Kubeadm, Unavailable, find_kubeadm, patches_in
from manifestctl.upgrades.outline import Outline, field_of, outline_of
from manifestctl.upgrades.timeline import Version, lost_edits, versions_of, was_made_by_us

DROPS_EDIT, LOSES_DATA, EDIT_LOST = UPGRADE_RULES = ("upgrade-drops-edit", "upgrade-loses-data", "edit-lost")
PUT_BACK = "manifestctl apply --lost-edits"
UNREAD = "the API server does not give kubeadm's configuration"
ON_PURPOSE = "unless you meant that when you changed kubeadm's configuration"


class LastExport(NamedTuple):
    """The folder of the last export. `complete` are the pods whose patches there do not count from the history."""

    folder: str
    complete: Sequence[str] = ()


def last_export(store: Store) -> LastExport | None:
    with suppress(ManifestctlError, OSError):
        store.check()
        record = read_record(store.root / EXPORT_RECORD) or {}
        if isinstance(record.get("folder"), str) and isinstance(record.get("complete"), list):
            return LastExport(record["folder"], record["complete"])
    return None


def record_export(store: Store, export: LastExport) -> None:
    """Needs the lock."""
    write_record(store.root / EXPORT_RECORD, export._asdict())


class Prospect(NamedTuple):
    """One pod between two upgrades. `patched` is what the next one writes, `dropped` what that lacks.

    `lost` are the edits that the last one dropped, and `versions` all that is known of the file.
    """

    pod: Outline
    patched: Outline
    dropped: list[Edit]
    lost: list[Edit]
    versions: list[Version]


class Survey:
    """Making one asks nothing. It has no findings for a directory or a pod that is not kubeadm's."""

    def __init__(self, site: Site, policy: CheckSettings, store: Store) -> None:
        self.site, self.policy, self.store = site, policy, store

    @cached_property
    def kubeadm(self) -> Kubeadm | None:
        return find_kubeadm(owner) if (owner := self.site.owner) else None

    @cached_property
    def folder(self) -> str | None:
        """The patches that the next upgrade is taken to be given."""
        export = last_export(self.store)
        return next(filter(os.path.isdir, [*([export.folder] if export else []), USUAL_PATCHES]), None)

    def manifests(self) -> dict[str, bytes]:
        """Returns the files that an upgrade replaces, by name."""
        files = contents(self.site.directory) if self.site.owner and os.path.isdir(self.site.directory) else ()
        return {name: content for name, content in files if self._outline(name, content)}

    def written(self, pod: Outline, patches: Mapping[str, bytes]) -> Outline | None:
        """Returns the pod that kubeadm writes with these patches, if any. Raises Unavailable."""
        content = self.kubeadm.manifest(pod, patches) if self.kubeadm else None
        return outline_of(read_manifest(content, self.policy)) if content else None

    def prospect(self, name: str, content: bytes, replaces: bytes | None = None) -> Prospect | None:
        """Judges a file's content. With `replaces`, that is a change of ours. Raises Unavailable."""
        if not ((pod := self._outline(name, content)) and self.kubeadm):
            return None
        patches = patches_in(self.folder, pod.target)
        if not (patched := self.written(pod, patches)):
            return None
        latest = [Version(pod, timestamp(), is_ours=replaces is not None)]
        if replaces and (old := self._outline(name, replaces)):
            latest.insert(0, Version(old, timestamp()))
        versions = versions_of(self.store, self.policy, name, latest)
        was_upgraded = any(one.is_backup or one.outline.image != pod.image for one in versions)
        stock = self.written(pod, {}) if was_upgraded else None
        lost = lost_edits(stock, patched, versions) if stock else []
        edits = edits_of(patched, pod, [one.outline for one in versions])
        dropped = [one for one in edits if not one.is_proxy_setting and all(one.path != was.path for was in lost)]
        return Prospect(pod, patched, dropped, lost, versions)

    def of_node(self) -> tuple[dict[str, tuple[Finding, ...]], list[str]]:
        """Returns the findings of each file by its name, and a note on whatever could not be checked."""
        found, reasons = {}, []
        for name, content in self.manifests().items() if set(UPGRADE_RULES) - self.policy.ignore else ():
            try:
                prospect = self.prospect(name, content)
            except Unavailable as error:
                reasons.append(str(error))
                continue
            if prospect and self.kubeadm and not self.kubeadm.is_configured:
                prospect = prospect._replace(dropped=[])
                reasons.append(UNREAD)
            found[name] = self._findings(prospect, content) if prospect else ()
        return found, [f"which edits the next upgrade drops was not checked: {one}" for one in dict.fromkeys(reasons)]

    def of_change(self, name: str, before: bytes | None, after: bytes, is_ours: bool) -> tuple[Finding, ...]:
        """Returns the findings of a file's new content. There are none where kubeadm cannot be asked."""
        try:
            prospect = self.prospect(name, after, (before or b"") if is_ours else None)
        except Unavailable:
            return ()
        if prospect and self.kubeadm and not self.kubeadm.is_configured:
            # What was there before may well come from the configuration, and the rest can wait for `doctor`.
            old = self._outline(name, before or b"") or prospect.pod
            vital = vital_edits(prospect.pod, prospect.patched, prospect.dropped, self.policy.host.resolve)
            prospect = prospect._replace(dropped=[one for one in vital if old.at(one.path) != one.value])
        return self._findings(prospect, after) if prospect else ()

    def _outline(self, name: str, content: bytes) -> Outline | None:
        pod = outline_of(read_manifest(content, self.policy)) if self.site.owner else None
        is_kubeadms = pod and name == f"{pod.target}.yaml" and pod.at(("metadata", "labels", "component")) == pod.target
        return pod if is_kubeadms else None

    def _findings(self, prospect: Prospect, content: bytes) -> tuple[Finding, ...]:
        manifest = read_manifest(content, self.policy)
        return placed([*self._lost(prospect), *self._dropped(prospect, manifest)], manifest, self.policy)

    def _dropped(self, prospect: Prospect, manifest: Manifest) -> Iterator[Finding]:
        pod, folder = prospect.pod, self.folder
        is_configured = bool(self.kubeadm and self.kubeadm.is_configured)
        vital = vital_edits(pod, prospect.patched, prospect.dropped, self.policy.host.resolve)
        upgrade = f"the next kubeadm upgrade{f', even with the patches in {folder},' if folder else ''} drops"
        export = f"manifestctl export-patches --to {shlex.quote(folder or USUAL_PATCHES)}{' --force' if folder else ''}"
        fix = f"run `{export}` after the edit, and give kubeadm that folder with --patches"
        if vital:
            field, effect = (
                _field(manifest.pod, vital),
                f"{pod.target} then no longer finds the data or keys that it uses now",
            )
            finding = Finding(LOSES_DATA, "error", f"{upgrade} {names(vital)}", field, fix, effect)
            yield (
                finding if is_configured else finding.doubted("kubeadm's configuration, which is out of reach, has it")
            )
        if others := [one for one in prospect.dropped if one not in vital]:
            yield Finding(DROPS_EDIT, "note", f"{upgrade} {names(others)}", _field(manifest.pod, others), fix)
        if is_configured:
            yield from _beyond_patches(pod, prospect.patched)

    def _lost(self, prospect: Prospect) -> Iterator[Finding]:
        if not (lost := prospect.lost):
            return
        mended = prospect.pod.with_values({edit.path: edit.value for edit in lost})
        vital = vital_edits(mended, prospect.pod, lost, self.policy.host.resolve)
        is_sure = any(
            prospect.patched.at(edit.path) == edit.value or was_made_by_us(edit, prospect.versions)
            for edit in vital or lost
        )
        severities: tuple[Severity, Severity] = ("error", "warning") if vital else ("warning", "note")
        target, them = prospect.pod.target, "them" if lost[1:] else "it"
        yield Finding(
            EDIT_LOST,
            severities[0] if is_sure else severities[1],
            f"an upgrade dropped {names(lost)}",
            fix=f"`{PUT_BACK}` puts {them} back" + ("" if is_sure else f", {ON_PURPOSE}"),
            effect=f"{target} no longer uses the data or keys that it had"
            if vital
            else f"{target} runs without {them}",
            certainty=Certainty.SURE if is_sure else Certainty.UNSEEN,
        )


def _beyond_patches(pod: Outline, patched: Outline) -> Iterator[Finding]:
    """Reports the edits that are not exported, because a patch would pin the release."""
    if pod.repository != patched.repository:
        message = f"the next kubeadm upgrade takes the image from {patched.repository}, not {pod.repository}"
        yield Finding(DROPS_EDIT, "note", message, fix="set imageRepository in kubeadm's configuration")
    if pod.frame != patched.frame:
        message = f"the next kubeadm upgrade drops the command around the flags of {pod.target}"
        yield Finding(DROPS_EDIT, "note", message, fix="make this edit again after each upgrade")


def names(edits: Sequence[Edit]) -> str:
    return ", ".join(edit.name for edit in edits)


def _field(pod: Json, edits: Sequence[Edit]) -> FieldPath:
    return field_of(pod, edits[0].path)
