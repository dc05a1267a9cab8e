"""`watch --record`: records what other programs write, once they have finished."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from manifestctl.checking.file import CheckSettings, read_manifest
from manifestctl.commands.watch.host_file_watch import DISK, host_stamp, input_files
from manifestctl.commands.watch.manifest_files import Stamp
from manifestctl.commands.watch.report import WatchReport
from manifestctl.commands.watch.working_revisions import WorkingRevisions
from manifestctl.errors import ManifestctlError, describe
from manifestctl.node.discovery.site import Site
from manifestctl.node.proc import is_being_written
from manifestctl.store.files import visible_names
from manifestctl.store.lock import active_guards, locked_for_history
from manifestctl.store.revisions import History, Revision
from manifestctl.store.state import Store
from manifestctl.writing.recording import record_manifest

# Seconds between polls, for which a file must stay the same, and after which a failed recording is tried again.
INTERVAL, SETTLE, RETRY = 0.4, 1.0, 10.0
UNFINISHED = "a change by manifestctl was cut short, and the next command that writes has to close it"


@dataclass
class TrackedManifest:
    """`stamps` are those of the manifest and of the files that its pod reads. `due` is when to record them."""

    stamps: dict[str, Stamp] = field(default_factory=dict)
    is_pod: bool = False
    due: float = 0.0
    complaint: str = ""

    @property
    def has_changed(self) -> bool:
        return any(host_stamp(path) != stamp for path, stamp in self.stamps.items())


class Recorder:
    """Polls from a thread of its own, so that neither the lock nor a slow disk holds up the watch.

    Creating one records the present state, so that the first change has something to go back to.
    """

    def __init__(self, site: Site, policy: CheckSettings, store: Store, report: Callable[[WatchReport], None]) -> None:
        self.site, self._policy, self._store, self._report = site, policy, store, report
        self._manifests: dict[str, TrackedManifest] = {}
        self._working = WorkingRevisions(store)
        self._closed = threading.Event()
        self._reading = (0.0, 0.0)
        # A state directory that cannot be written ends the command, before anyone relies on it.
        with locked_for_history(store, "watch"):
            store.folder("history")
        self._step(settle=0)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def was_reading(self, moment: float) -> bool:
        """Tells whether we may have opened the manifests then, which looks like a rescan by the kubelet."""
        return self._reading[0] <= moment <= self._reading[1]

    def close(self) -> None:
        """Records at once what is still waiting."""
        self._closed.set()
        self._thread.join(3)

    def _run(self) -> None:
        while not self._closed.wait(INTERVAL):
            self._step(SETTLE)
            if self._working.is_due:
                self._reading = (time.monotonic(), math.inf)
                self._working.look(self.site, self._is_recorded)
                self._reading = (self._reading[0], time.monotonic() + 0.1)
        for manifest in self._manifests.values():
            manifest.due = 0 if manifest.due < math.inf else manifest.due
        self._step(settle=0)

    def _is_recorded(self, name: str) -> bool:
        manifest = self._manifests.get(name)
        return manifest is not None and manifest.due == math.inf and not manifest.has_changed

    def _step(self, settle: float) -> None:
        try:
            present = visible_names(self._store.directory)
        except (OSError, ManifestctlError):
            present = []
        for name in dict.fromkeys([*self._manifests, *present]):
            if name not in self._manifests or self._manifests[name].has_changed:
                self._manifests[name] = self._read(name, time.monotonic() + settle)
            manifest = self._manifests[name]
            if manifest.due <= time.monotonic():
                self._try_to_record(name, manifest)
            if name not in present and manifest.due == math.inf:
                del self._manifests[name]

    def _read(self, name: str, due: float) -> TrackedManifest:
        path = str(self._store.directory / name)
        stamp = host_stamp(path)
        manifest = read_manifest(DISK.read(path) or b"", self._policy)
        files = [] if manifest.rejections else input_files(manifest.pod)
        stamps = {**{file.path: host_stamp(file.path) for file in files}, path: stamp}
        return TrackedManifest(stamps, not manifest.rejections, due)

    def _try_to_record(self, name: str, manifest: TrackedManifest) -> None:
        try:
            if self._record(name, manifest):
                manifest.due = math.inf
        except (ManifestctlError, OSError) as error:
            reason = describe(error) if isinstance(error, OSError) else str(error)
            if reason != manifest.complaint:
                self._report(WatchReport("not-recorded", f"was not recorded: {reason}", name, least_severity="warning"))
            manifest.due, manifest.complaint = time.monotonic() + RETRY, reason

    def _record(self, name: str, manifest: TrackedManifest) -> bool:
        """Returns False where it has to wait: for a change of ours, or for another program to finish its save."""
        history = History(self._store, name)
        # An editor's leftovers and other strays get no history.
        if not manifest.is_pod and not history.latest():
            return True
        if active_guards(self._store) or is_being_written(manifest.stamps):
            manifest.due = time.monotonic() + SETTLE
            return False
        with locked_for_history(self._store, "watch"):
            if active_guards(self._store) or manifest.has_changed:
                return False
            before = {one: History(self._store, one).latest() for one in (name, *manifest.stamps)}
            revision = record_manifest(self._store, self._policy, name)
            if manifest.has_changed:
                self._forget_newer(before)
                return False
        if revision is None and before[name]:
            raise ManifestctlError(UNFINISHED)
        if revision and revision != before[name]:
            details = {"revision": revision.number}
            self._report(WatchReport("recorded", f"recorded as revision {revision.number}", name, details=details))
        if revision and revision.outcome is None and revision.sha256 and self.site.is_live:
            self._working.expect(name, revision)
        return True

    def _forget_newer(self, before: dict[str, Revision | None]) -> None:
        """Drops what was just recorded, since a program began to write while we read."""
        for name, earlier in before.items():
            history = History(self._store, name)
            if (latest := history.latest()) and latest != earlier:
                history.drop(latest.number)
