"""What a manifest has held, by our history and kubeadm's backups, and which edits its upgrades dropped."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from glob import escape, glob
from itertools import pairwise
from typing import NamedTuple

from manifestctl.checking.file import CheckSettings, read_manifest
from manifestctl.components.kubeadm import BACKUPS
from manifestctl.errors import ManifestctlError
from manifestctl.node.files import read_bytes
from manifestctl.store.process import timestamp
from manifestctl.store.revisions import History
from manifestctl.store.state import Store
from manifestctl.upgrades.edits import Edit, edits_of
from manifestctl.upgrades.outline import Outline, outline_of

# kubeadm goes one minor release at a time, so upgrades this close together are one job.
ONE_JOB = timedelta(days=7)


class Version(NamedTuple):
    """One content of a manifest, written at `time`. It `is_backup` where kubeadm has set it aside in an upgrade."""

    outline: Outline
    time: str
    is_ours: bool = False
    is_backup: bool = False


def backups_of(store: Store, target: str) -> list[str]:
    """Returns kubeadm's copies of a pod's manifest, oldest first: their folders' names end in the time."""
    return sorted(glob(f"{escape(str(store.directory.parent))}/{BACKUPS}/{escape(target)}.yaml"))


def versions_of(store: Store, policy: CheckSettings, name: str, latest: Sequence[Version]) -> list[Version]:
    """Returns the known contents of a file up to `latest`, oldest first. No two neighbours are the same."""
    target = latest[-1].outline.target
    found = list(_recorded(store, policy, name))
    for path in backups_of(store, target):
        with suppress(OSError):
            if outline := outline_of(read_manifest(read_bytes(path) or b"", policy)):
                backup = Version(outline, timestamp(os.stat(path).st_mtime), is_backup=True)
                found.insert(
                    max((at + 1 for at, one in enumerate(found) if one.time <= backup.time), default=0), backup
                )
    versions: list[Version] = []
    for version in (one for one in (*found, *latest) if one.outline.target == target):
        if not versions or versions[-1].outline != version.outline:
            versions.append(version)
        elif version.is_backup:
            versions[-1] = versions[-1]._replace(is_backup=True)
    return versions


def _recorded(store: Store, policy: CheckSettings, name: str) -> Iterator[Version]:
    """A history that is damaged or not ours to read has nothing to say here. `doctor` reports it."""
    with suppress(ManifestctlError, OSError):
        history = History(store, name)
        for revision in filter(history.has_content, history.revisions()):
            if outline := outline_of(read_manifest(history.content(revision) or b"", policy)):
                yield Version(outline, revision.time, not revision.is_observed)


def lost_edits(stock: Outline, patched: Outline, versions: Sequence[Version]) -> list[Edit]:
    """Returns the edits that the last upgrades dropped, and that nobody has touched since.

    `stock` is what kubeadm writes by itself, and `patched` what it writes with the patches.
    """
    outlines, lost, is_first = [one.outline for one in versions], [], True
    for at in reversed(range(len(versions) - 1)):
        before, after = versions[at : at + 2]
        # Only the last upgrade may be known by its image alone.
        if after.is_ours or not (before.is_backup or (is_first and before.outline.image != after.outline.image)):
            continue
        edits = [one for one in edits_of(stock, before.outline, outlines[:at]) if not one.is_proxy_setting]
        kept = [one for one in edits if after.outline.at(one.path) == one.value != patched.at(one.path)]
        # Only a person changes the image and keeps what kubeadm does not know of.
        if kept and not before.is_backup:
            continue
        if not (is_first or _is_one_job(after, versions[at + 2 :])):
            break
        lost += [one for one in edits if all(later.at(one.path) == one.stock for later in outlines[at + 1 :])]
        is_first = False
    return lost


def _is_one_job(upgraded: Version, later: Sequence[Version]) -> bool:
    following = next((one for one in later if one.outline.image != upgraded.outline.image), later[-1])
    try:
        start, end = (datetime.fromisoformat(one.time.removesuffix("Z")) for one in (upgraded, following))
    except ValueError:
        return False
    return end - start < ONE_JOB


def was_made_by_us(edit: Edit, versions: Sequence[Version]) -> bool:
    """Whether a command of ours made the edit, which shows that it did not come from kubeadm's configuration."""
    return any(
        after.is_ours and before.outline.at(edit.path) != after.outline.at(edit.path) == edit.value
        for before, after in pairwise(versions)
    )
