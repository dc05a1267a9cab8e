"""Lists and reads the files in the kubelet's path, checks each content once, and says how it differs from the last."""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from manifestctl.checking.directory import check_member, read_member, relate
from manifestctl.checking.file import CheckSettings, FileReport, check_entry, read_manifest
from manifestctl.commands.watch.review import ChangeReview
from manifestctl.errors import describe
from manifestctl.findings import Finding, Json
from manifestctl.kubelet.directory import Pod, Reading, has_wildcard, name_pattern
from manifestctl.kubelet.leftovers import edited_file
from manifestctl.kubelet.manifest_set import PodFile, in_reading_order
from manifestctl.pod.difference import Difference, compare
from manifestctl.stages import run_alone
from manifestctl.store.reading import Entry, is_visible, names_in, read_entry

Stamp = tuple[int, ...]
# Seconds. Two changes this far apart leave different times on any file system.
COARSEST_CLOCK = 2.0
# kubeadm moves a manifest away before it installs the next, so pods are remembered after their files have gone.
GONE_POD_LIMIT = 64


class WatchedFile(NamedTuple):
    """A name's state at one moment. Without an `entry` it was absent, or `error` says why it was unreadable."""

    entry: Entry | None = None
    stamp: Stamp = ()
    is_link: bool = False
    error: str = ""

    @property
    def exists(self) -> bool:
        return bool(self.entry or self.error)

    @property
    def content_key(self) -> object:
        """Returns a value that is equal for two states that the kubelet would read alike."""
        return self.entry and self.entry[:2]

    @property
    def is_shared(self) -> bool:
        """Tells whether the content can change by way of another name, which raises no event here."""
        return self.is_link or bool(self.entry and self.entry.status and self.entry.status.st_nlink > 1)


def stamp_of(path: str) -> Stamp:
    """Returns metadata that changes when the file does, or nothing where the name is absent."""
    for status_of in (os.stat, os.lstat):
        try:
            status = status_of(path)
        except OSError:
            continue
        if not stat.S_ISREG(status.st_mode) or not is_visible(os.path.basename(path)):
            return (stat.S_IFMT(status.st_mode),)
        return (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return ()


def read_watched(path: str) -> WatchedFile:
    # The stamp comes first: a change during the read then shows at the next poll.
    stamp = stamp_of(path)
    try:
        return WatchedFile(read_entry(path), stamp, os.path.islink(path))
    except (FileNotFoundError, NotADirectoryError):
        return WatchedFile()
    except OSError as error:
        return WatchedFile(None, stamp, os.path.islink(path), describe(error))


class Listing(NamedTuple):
    """A folder's names. `stamp` was first seen at `since`; once `is_settled`, new names must change it."""

    names: list[str]
    stamp: tuple[int, int, int]
    since: float
    is_settled: bool


class Listings:
    """Lists a folder again only if it may have changed: each listing is an event that wakes our own watcher."""

    def __init__(self) -> None:
        self._known: dict[str, Listing] = {}

    def names(self, folder: str) -> list[str]:
        """Returns a folder's names, or none where it cannot be read."""
        try:
            status, now = os.stat(folder), time.monotonic()
            stamp, known = (status.st_dev, status.st_ino, status.st_ctime_ns), self._known.get(folder)
            if not (known and known.stamp == stamp and known.is_settled):
                since = known.since if known and known.stamp == stamp else now
                self._known[folder] = Listing(names_in(folder), stamp, since, now - since > COARSEST_CLOCK)
        except OSError:
            self._known.pop(folder, None)
            return []
        return self._known[folder].names

    def glob(self, path: str) -> list[str] | None:
        """Returns the folders that a rescan takes `path` for, or None where it is a malformed glob."""
        found = [os.sep]
        for step in filter(None, path.split(os.sep)):
            if not has_wildcard(step):
                found = [os.path.join(folder, step) for folder in found]
            elif pattern := name_pattern(step):
                found = [
                    os.path.join(folder, name)
                    for folder in found
                    for name in self.names(folder)
                    if pattern.fullmatch(name)
                ]
            else:
                return None
        return found


class FileVersion:
    """One content of one file, with the result of checking it."""

    def __init__(self, name: str, path: str, entry: Entry, policy: CheckSettings) -> None:
        self.name, self.entry, self._policy = name, entry, policy
        self.report = check_entry(path, entry, policy)

    @cached_property
    def decoded(self) -> Json:
        return read_manifest(self.entry.content, self._policy).pod

    @cached_property
    def reading(self) -> Reading:
        report = self.report
        if report.pod is None:
            return "fifo" if self.entry.kind == "fifo" else None
        metadata = self.decoded["metadata"]
        body = (self.decoded["spec"], metadata.get("labels") or {}, metadata.get("annotations") or {})
        uid = PodFile(self.name, self.decoded, self._policy.release).uid
        return Pod(report.pod, self.name, uid, body, runs=report.verdict == "accepted", decoded=self.decoded)


class ManifestFiles:
    """The files by name, relative to the directory. If the kubelet's path is a file, that is the only name."""

    def __init__(self, path: str, policy: CheckSettings) -> None:
        self.path, self.policy = os.path.abspath(path), policy
        self.is_single = os.path.isfile(path)
        self.states: dict[str, WatchedFile] = {}
        self.versions: dict[str, FileVersion] = {}
        self.exists = False
        self._listings = Listings()
        self._folders: list[str] | None = []

    def path_of(self, name: str) -> str:
        return self.path if self.is_single else os.path.join(self.path, name)

    def matters(self, name: str) -> bool:
        return self.is_single or is_visible(os.path.basename(name)) or bool(edited_file(name))

    @property
    def is_misread(self) -> bool:
        return self._folders != [self.path]

    def plain_names(self) -> list[str]:
        """Returns the files whose opening raises an event in the directory."""
        files = (name for name, version in self.versions.items() if version.entry.kind == "file")
        return [name for name in files if "/" not in name and not self.states[name].is_link]

    def identical_to(self, name: str) -> str:
        """Returns another file with the same content, or an empty string."""
        content = self.versions[name].entry.content if name in self.versions else b""
        copies = (other for other, version in self.versions.items() if version.entry.content == content)
        return next((other for other in copies if content and other != name), "")

    def judge(self, name: str, entry: Entry) -> FileVersion:
        known = self.versions.get(name)
        if known and _checked_parts(known.entry) == _checked_parts(entry):
            return known
        return FileVersion(name, self.path_of(name), entry, self.policy)

    def check_again(self, name: str) -> FileVersion:
        """Checks a manifest's unchanged content afresh, for when a file that its pod reads has changed."""
        self.versions[name] = FileVersion(name, self.path_of(name), self.versions[name].entry, self.policy)
        return self.versions[name]

    def keep(self, name: str, file: WatchedFile) -> None:
        """Stores a file's state. An unreadable one keeps its last content, since the kubelet can still read it."""
        if not file.exists:
            self.states.pop(name, None)
            self.versions.pop(name, None)
            return
        self.states[name] = file
        if file.entry and not self._is_hidden(name):
            self.versions[name] = self.judge(name, file.entry)

    def stale(self) -> set[str]:
        """Returns the names whose metadata has changed. It reads no file."""
        names = {*self._list(), *self.states}
        return {name for name in names if stamp_of(self.path_of(name)) != self.states.get(name, WatchedFile()).stamp}

    def changed(self) -> dict[str, WatchedFile]:
        """Finds the changes by reading every file, since two writes within one clock tick leave one stamp."""
        states = {name: read_watched(self.path_of(name)) for name in {*self._list(), *self.states}}
        before = {name: (file.stamp, file.content_key) for name, file in self.states.items()}
        return {name: s for name, s in states.items() if (s.stamp, s.content_key) != before.get(name, ((), None))}

    def refresh(self) -> None:
        for name, file in self.changed().items():
            self.keep(name, file)

    def reading(self, name: str) -> Reading:
        return self.versions[name].reading if name in self.versions else None

    def scan(self) -> list[Pod] | None:
        """Returns the pods that a rescan would find, or None where it would fail."""
        if not self.exists:
            return []
        if self._folders is None:
            return None
        folders = {self._prefix(folder) for folder in self._folders}
        names = [name for name in self.versions if self.is_single or os.path.dirname(name) in folders]
        names.sort(key=lambda name: os.fsencode(os.path.normpath(self.path_of(name))))
        pods = [pod for name in names if isinstance(pod := self.reading(name), Pod)]
        return pods or (None if self.is_single else [])

    def reports(self) -> dict[str, FileReport]:
        """Returns what `validate` says about the directory."""
        names = in_reading_order(name for name in self.states if "/" not in name)
        own = {name: report for name in names if (report := self._report(name))}
        contents = {name: version.entry.content for name, version in self.versions.items()}
        return dict(zip(own, relate(list(own.values()), self.policy, contents), strict=True))

    def _report(self, name: str) -> FileReport | None:
        if self._is_hidden(name):
            return run_alone(check_member(path := self.path_of(name), read_member(path), self.policy))
        return self.versions[name].report if name in self.versions else None

    def _is_hidden(self, name: str) -> bool:
        return not self.is_single and not is_visible(os.path.basename(name))

    def _prefix(self, folder: str) -> str:
        return "" if folder == self.path else os.path.relpath(folder, self.path)

    def _list(self) -> Iterator[str]:
        self.exists, self._folders = os.path.exists(self.path), [self.path]
        if self.exists:
            self.is_single = not os.path.isdir(self.path)
        if self.is_single:
            yield os.path.basename(self.path)
            return
        if has_wildcard(self.path):
            self._folders = self._listings.glob(self.path)
        for folder in {self.path, *(self._folders or ())}:
            prefix = self._prefix(folder)
            yield from filter(self.matters, (os.path.join(prefix, name) for name in self._listings.names(folder)))


def _checked_parts(entry: Entry) -> object:
    return entry[:2], entry.status and (entry.status.st_mode, entry.status.st_uid)


class ChangeDetails:
    def __init__(self, files: ManifestFiles, review: ChangeReview) -> None:
        self._files, self.review = files, review
        self.reports: dict[str, FileReport] = {}
        self._last: dict[str, FileVersion] = {}

    def remember(self, version: FileVersion) -> None:
        if pod := version.report.pod:
            self._last.pop(pod, None)
            self._last[pod] = version
            while len(self._last) > len(self._files.versions) + GONE_POD_LIMIT:
                del self._last[next(iter(self._last))]

    def findings(self, names: Sequence[str]) -> list[tuple[str, Finding]]:
        """Returns all findings of the named files, and those of other files that are new."""
        before, self.reports = self.reports, self._files.reports()
        found, named = [], set(names)
        for name, report in self.reports.items():
            old = set(before[name].findings if name in before and name not in named else ())
            found += [(name, finding) for finding in report.findings if finding not in old]
        return found

    def step_findings(self, names: Sequence[str]) -> list[tuple[str, Finding]]:
        """Returns what a plan would say of the step from each pod's last version, so it comes before `differences`."""
        found = []
        for name in dict.fromkeys(names):
            version, report = self._files.versions.get(name), self.reports.get(name)
            if version and report and report.pod and report.verdict == "accepted":
                last = self._last.get(report.pod)
                findings = self.review.of_manifest(name, last.entry.content if last else None, version.entry.content)
                found += [(name, finding) for finding in findings if finding not in report.findings]
        return found

    def differences(self, names: Sequence[str]) -> list[tuple[str, Difference]]:
        """Compares each named file's pod with its last version. Of several files with one pod, the first counts."""
        versions = [self._files.versions[name] for name in reversed(names) if name in self._files.versions]
        found = []
        for pod, version in {version.report.pod: version for version in versions}.items():
            if pod and pod in self._last:
                differences = compare(self._last[pod].decoded, version.decoded)
                found += [(pod, difference) for difference in differences]
            self.remember(version)
        return found
