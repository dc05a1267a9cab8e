"""Keeps the latest content of each file in the kubelet's path, and checks each content once."""

import os
from collections.abc import Iterator
from functools import cached_property

from manifestctl.checking.directory import check_member, read_member, relate
from manifestctl.checking.file import CheckSettings, FileReport, check_entry, read_manifest
from manifestctl.commands.watch.listings import Listings
from manifestctl.commands.watch.watched_file import WatchedFile, read_watched, stamp_of
from manifestctl.findings import Json
from manifestctl.kubelet.directory import Pod, Reading
from manifestctl.kubelet.globbing import has_wildcard
from manifestctl.kubelet.leftovers import edited_file
from manifestctl.kubelet.manifest_set import PodFile, in_reading_order
from manifestctl.rules.catalog import summary_of
from manifestctl.secrets.findings import FindingFilter
from manifestctl.store.reading import Entry, is_visible


class FileVersion:
    """One content of one file, with the result of checking it."""

    def __init__(self, name: str, path: str, entry: Entry, policy: CheckSettings) -> None:
        self.name, self.entry, self._policy = name, entry, policy
        self.report = check_entry(path, entry, policy)

    @cached_property
    def decoded(self) -> Json:
        return read_manifest(self.entry.content, self._policy).pod

    @cached_property
    def finding_filter(self) -> FindingFilter:
        return FindingFilter(self.entry.content, self.decoded, summary_of)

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
            return check_member(path := self.path_of(name), read_member(path), self.policy)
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
