"""Recognises an etcd member whose data is damaged or gone, which no change to its manifest mends."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

from manifestctl.components.etcd import DATA_FLAGS, Etcd
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Finding
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.discovery.site import Site
from manifestctl.node.files import read_bytes
from manifestctl.node.health.judge import HealthState
from manifestctl.node.logs.container import last_lines
from manifestctl.node.logs.fatal_line import FATAL, SEARCHED_LINES
from manifestctl.status.checks.catalog import ETCD_RECIPES
from manifestctl.status.pod_status import Fault, FileState, PodStatus
from manifestctl.store.outcomes import Action
from manifestctl.store.reading import is_absent
from manifestctl.store.revisions import History
from manifestctl.store.snapshots import saved_snapshots
from manifestctl.store.state import Store

# The same panics also report a wrong owner or a full disk, so only the inner error counts.
DAMAGE = re.compile(
    r"invalid database|checksum error|file size too small|failed to find database snapshot file"
    r"|Page expected to be: \d+|freepages: failed to get all reachable pages|invalid (freelist page|page type)"
    r"|page \d+ already freed|wal(pb)?: (crc mismatch|max entry size limit exceeded)|cannot use none as id"
)
# etcd maps its database into memory, and gets this signal where the file ends too early.
READ_PAST_THE_END = re.compile(r"^\[signal SIGBUS.*\n(?:.*\n){0,8}?go\.etcd\.io/bbolt", re.MULTILINE)
# It names both ways, since the manifest has only the members of the day on which this one joined.
WAY_OUT = (
    "do not let etcd start without data. A lone member comes back with `manifestctl restore SNAPSHOT`. For one of"
    f' several, follow "Replace a damaged member", or without quorum "Restore three nodes": see {ETCD_RECIPES}'
)


class Crash(NamedTuple):
    """`time` is when the member had last touched its data, at the latest."""

    member: Etcd
    log: Sequence[str]
    time: float


def damage_in(log: Sequence[str]) -> str:
    """Returns the words with which a log that ends in a crash shows damaged data, or an empty string."""
    if found := DAMAGE.search("\n".join(filter(FATAL.search, log))):
        return found[0]
    return "SIGBUS while it read its database" if READ_PAST_THE_END.search("\n".join(log)) else ""


def starts_empty(member: Etcd) -> bool:
    """Tells whether it would found a cluster, for want of data. One that joins gets its data from the others."""
    folder = member.host_folder("data-dir")
    return bool(folder) and member.setting("initial-cluster-state") in ("", "new") and is_absent(f"{folder}/member")


def return_advice(command: str, name: str, manifest: Manifest, site: Site) -> str:
    """Says how a manifest that is out of the directory comes back."""
    member = Etcd.of(manifest.pod) if site.is_live and not manifest.rejections else None
    if member and starts_empty(member):
        return f"its data is gone too; {WAY_OUT}"
    return f"manifestctl {command} {shlex.quote(name)} brings it back"


def with_damage(pod: PodStatus, site: Site, store: Store | None) -> PodStatus:
    """Gives the pod a fault if its etcd last ended on damaged data, and that data is still there."""
    crash = _failed_start(pod, site, store) if store and pod.state is FileState.DISABLED else _last_crash(pod)
    if not (crash and (sign := damage_in(crash.log))) or _is_replaced(crash):
        return pod
    folder = crash.member.host_folder("data-dir")
    message, effect = "etcd's data is damaged", "the member cannot start, whatever its manifest says"
    finding = Finding("etcd-data-damaged", "error", message, (), WAY_OUT, effect)
    evidence = [f"{pod.pod} ended with: {sign}"]
    with suppress(ManifestctlError, OSError):
        evidence += [f"our newest snapshot is {path}" for path in (saved_snapshots(store) if store else [])[-1:]]
    fault = Fault(finding._replace(path=folder or os.path.join(site.directory, pod.file or "")), tuple(evidence))
    reason = "it ended on damaged data when it was last enabled" if pod.state is FileState.DISABLED else pod.reason
    return pod._replace(reason=reason, fault=fault)


def _last_crash(pod: PodStatus) -> Crash | None:
    """Goes by the newest logs, since a crash loop may have gone on while the other pods were probed."""
    member = Etcd.of(pod.spec or {}, read_bytes)
    if member is None or pod.state not in (HealthState.CRASHING, HealthState.STARTING):
        return None
    latest = next((one.latest for one in pod.containers if one.name == member.line.container["name"]), None)
    if latest and latest.log_path:
        with suppress(OSError):
            paths = sorted(Path(latest.log_path).parent.glob("*.log"), key=os.path.getmtime, reverse=True)
            for path in paths[:2]:
                if any(map(FATAL.search, log := last_lines(str(path), SEARCHED_LINES))):
                    return Crash(member, log, os.path.getmtime(path))
    return None


def _failed_start(pod: PodStatus, site: Site, store: Store) -> Crash | None:
    """The guard takes a manifest out again if its pod does not start, and saves the log."""
    with suppress(ManifestctlError, OSError, ValueError):
        history = History(store, pod.file or "")
        failed, undone = [one for one in history.revisions() if not one.is_observed][-2:]
        manifest = Manifest(history.content(failed) or b"", site.release, site.node_name)
        member = None if manifest.rejections else Etcd.of(manifest.pod, read_bytes)
        if member and undone.action is Action.AUTO_ROLLBACK:
            log = history.path(failed.number, "log").read_text(errors="replace").splitlines()
            return Crash(member, log, history.path(undone.number, "json").stat().st_mtime)
    return None


def _is_replaced(crash: Crash) -> bool:
    """Tells whether the files were restored or taken away since. The next start will judge the new ones."""
    data, wal = map(crash.member.host_folder, DATA_FLAGS)
    if not (data and wal):
        return False
    try:
        files = [f"{data}/member/snap/db", *glob(f"{escape(wal)}/*.wal")]
        return any(os.stat(file).st_ctime > crash.time for file in files)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
