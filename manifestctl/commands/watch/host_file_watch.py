"""Polls the configs and certificates that the pods read, and reports each change and when it takes effect."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from manifestctl.checking.file import check_entry
from manifestctl.checking.hosts import DiskHost
from manifestctl.checking.pod_files import is_reread
from manifestctl.commands.watch.manifest_files import ChangeDetails, FileVersion, ManifestFiles, Stamp
from manifestctl.commands.watch.report import WatchReport
from manifestctl.enums import StrEnum
from manifestctl.findings import Finding, Json, fails
from manifestctl.rules.config_files.host_files import CONFIG_ENDINGS, HostFile, host_files
from manifestctl.rules.config_files.kinds import FileRole

# Seconds between polls. A change counts once two polls in a row have seen the same.
INTERVAL = 0.4
DISK = DiskHost()


class TakesEffect(StrEnum):
    NOW = "now"
    NEXT_RESTART = "next-restart"
    UNKNOWN = "unknown"


ORDER = (TakesEffect.NOW, TakesEffect.UNKNOWN, TakesEffect.NEXT_RESTART)


class HostFileContent(NamedTuple):
    """One content of a host file. `content` is None for a file that is absent, too large or unreadable."""

    stamp: Stamp
    content: bytes | None


class FileReader(NamedTuple):
    """One use of a host file by the pod of a manifest."""

    manifest: FileVersion
    file: HostFile


class HostFileChange(NamedTuple):
    path: str
    before: HostFileContent
    after: HostFileContent
    readers: list[FileReader]

    @property
    def verb(self) -> str:
        if not self.after.stamp:
            return "deleted"
        if not self.before.stamp:
            return "created"
        return "modified" if self.before.stamp[0] == self.after.stamp[0] else "replaced"

    @property
    def contents(self) -> tuple[str, bytes, bytes] | None:
        """Returns what a diff is made of. Only a config or a certificate has one."""
        before, after = self.before.content or b"", self.after.content or b""
        has_diff = any(reader.file.kind for reader in self.readers) or b"-----BEGIN CERTIFICATE-----" in after
        return (self.path, before, after) if has_diff else None

    def effect_on(self, reader: FileReader) -> TakesEffect:
        file = reader.file
        if not self.after.stamp or (file.is_mounted_alone and self.verb != "modified"):
            return TakesEffect.NEXT_RESTART
        if not file.flag:
            return TakesEffect.UNKNOWN
        if not is_reread(reader.manifest.decoded, file):
            return TakesEffect.NEXT_RESTART
        # An earlier replacement may have left the container with another inode.
        return TakesEffect.UNKNOWN if file.is_mounted_alone else TakesEffect.NOW


def input_files(pod: Json) -> list[HostFile]:
    """Returns the pod's host files, but for those that it merely mounts and may well write itself."""
    files = host_files(pod, DISK)
    return [
        file for file in files if file.flag or file.role is not FileRole.OTHER or file.path.endswith(CONFIG_ENDINGS)
    ]


def host_stamp(path: str) -> Stamp:
    """Returns the inode and what changes with its content, or nothing for an absent file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class HostFileWatch:
    """The files lie anywhere and behind any links, so they are polled rather than given a watch each."""

    def __init__(self) -> None:
        self.due = 0.0
        self._files: dict[FileVersion, list[HostFile]] = {}
        self._readers: dict[str, list[FileReader]] = {}
        self._known: dict[str, HostFileContent] = {}
        self._unsettled: dict[str, Stamp] = {}

    def follow(self, versions: Mapping[str, FileVersion]) -> None:
        """Takes up the files of these manifests' pods, and forgets all others."""
        running = [version for version in versions.values() if version.report.pod]
        if running == list(self._files):
            return
        self._files = {one: self._files[one] if one in self._files else input_files(one.decoded) for one in running}
        self._readers = {}
        for version, files in self._files.items():
            for file in files:
                self._readers.setdefault(file.path, []).append(FileReader(version, file))
        self._known = {path: self._known.get(path) or _read(path) for path in self._readers}

    def poll(self, now: float) -> Iterator[HostFileChange]:
        self.due = now + INTERVAL
        earlier, self._unsettled = self._unsettled, {}
        for path, before in self._known.items():
            if (stamp := host_stamp(path)) == before.stamp:
                continue
            if earlier.get(path) != stamp:
                self._unsettled[path] = stamp
                continue
            self._known[path] = after = _read(path)
            if (before.content, bool(before.stamp)) != (after.content, bool(after.stamp)):
                yield HostFileChange(path, before, after, self._readers[path])


def _read(path: str) -> HostFileContent:
    # The stamp comes first: a change during the read then shows at the next poll.
    return HostFileContent(host_stamp(path), DISK.read(path))


def host_file_report(change: HostFileChange, files: ManifestFiles, details: ChangeDetails) -> WatchReport:
    """Gives the file's own findings, and any that are new elsewhere."""
    own: dict[Finding, str] = {}
    for name in dict.fromkeys(reader.manifest.name for reader in change.readers):
        version = files.check_again(name)
        found = [finding for finding in _findings(version, files) if finding.path == change.path]
        found += details.review.of_host_file(
            name, version.entry.content, change.path, change.before.content, change.after.content
        )
        own |= dict.fromkeys(found, name)
    findings = {finding: name for name, finding in details.findings([])} | own
    # A pod that reads a file in two ways has all of it only after the later one.
    effects: dict[str, TakesEffect] = {}
    for reader in sorted(change.readers, key=lambda reader: ORDER.index(change.effect_on(reader))):
        effects[reader.manifest.report.pod or ""] = change.effect_on(reader)
    pods = defaultdict(list)
    for pod, effect in sorted(effects.items()):
        pods[effect].append(pod)
    phrases = [_phrase(change, effect, names, fails(findings)) for effect, names in pods.items()]
    return WatchReport(
        "host-file",
        f"{change.path} {change.verb}: {'; '.join(phrases)}",
        findings=[(name, finding) for finding, name in findings.items()],
        least_severity="warning" if TakesEffect.NEXT_RESTART in pods else "note",
        details={"path": change.path, "takesEffect": dict(sorted(effects.items()))},
        contents=change.contents,
    )


def _findings(version: FileVersion, files: ManifestFiles) -> Sequence[Finding]:
    """Away from a node the checks read no host file, but this one has just changed here."""
    if files.policy.host.is_node:
        return version.report.findings
    return check_entry(version.report.path, version.entry, files.policy._replace(host=DISK)).findings


def _phrase(change: HostFileChange, effect: TakesEffect, pods: Sequence[str], has_errors: bool) -> str:
    names = ", ".join(pods)
    match effect:
        case TakesEffect.NOW if has_errors:
            return f"it is reloaded now by {names}; a reload that fails is only logged, and strikes at the next restart"
        case TakesEffect.NOW if _may_change_anonymous(change):
            return f"it takes effect now in {names}, but its anonymous block only at the next restart"
        case TakesEffect.NOW:
            return f"it takes effect now in {names}"
        case TakesEffect.NEXT_RESTART:
            return f"it takes effect at the next restart of {names}"
        case TakesEffect.UNKNOWN:
            return f"it may take effect now or only at the next restart of {names}"


def _may_change_anonymous(change: HostFileChange) -> bool:
    is_authentication = any(reader.file.flag == "authentication-config" for reader in change.readers)
    return is_authentication and any(b"anonymous" in (side.content or b"") for side in (change.before, change.after))
