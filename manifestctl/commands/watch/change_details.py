"""Collects the findings and the pod differences that a change brings, without secrets."""

from collections.abc import Sequence

from manifestctl.checking.file import FileReport
from manifestctl.commands.watch.manifest_files import FileVersion, ManifestFiles
from manifestctl.findings import Finding
from manifestctl.pod.difference import Difference
from manifestctl.secrets.fields import redacted_differences

# kubeadm moves a manifest away before it installs the next, so pods are remembered after their files have gone.
GONE_POD_LIMIT = 64


class ChangeDetails:
    def __init__(self, files: ManifestFiles) -> None:
        self._files = files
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
            found += [(name, self._redacted(name, finding)) for finding in report.findings if finding not in old]
        return found

    def differences(self, names: Sequence[str]) -> list[tuple[str, Difference]]:
        """Compares each named file's pod with its last version. Of several files with one pod, the first counts."""
        versions = [self._files.versions[name] for name in reversed(names) if name in self._files.versions]
        found = []
        for pod, version in {version.report.pod: version for version in versions}.items():
            if pod and pod in self._last:
                differences = redacted_differences(self._last[pod].decoded, version.decoded)
                found += [(pod, difference) for difference in differences]
            self.remember(version)
        return found

    def _redacted(self, name: str, finding: Finding) -> Finding:
        version = self._files.versions.get(name)
        return version.finding_filter.redacted(finding) if version else finding
