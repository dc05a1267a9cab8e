"""The Python API. Its types are its own, so that the ones inside can change."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from manifestctl.checking.directory import check_directory, unreadable
from manifestctl.checking.file import (
    CheckSettings,
    FileReport,
    check_content,
    check_entry,
    placed,
    policy_for,
    read_manifest,
)
from manifestctl.checking.hosts import NO_HOST
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Severity, Verdict
from manifestctl.kubelet.manifest_set import PodAction, PodFile, Transition
from manifestctl.node.discovery.site import find_site
from manifestctl.output.findings import finding_json
from manifestctl.secrets.gate import Gate
from manifestctl.store.reading import StrPath, read_entry


@dataclass(frozen=True, kw_only=True)
class Finding:
    """As in `validate -o json`. Lines and columns count from 1, and are None for the file as a whole.

    `path` names the file in which the finding lies, where that is not the manifest.
    """

    rule: str
    severity: Severity
    line: int | None
    column: int | None
    field: str | None
    message: str
    effect: str | None
    fix: str | None
    path: str | None = None


@dataclass(frozen=True, kw_only=True)
class Report:
    """One file, as in `validate -o json`. `pod` is `namespace/name`."""

    path: str
    verdict: Verdict
    pod: str | None
    fingerprint: str | None
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)


def validate_content(
    content: bytes | str,
    *,
    kubernetes_version: str | None = None,
    node_name: str | None = None,
    ignore: Iterable[str] = (),
    schemas: Iterable[StrPath] = (),
    show_secrets: bool = False,
) -> Report:
    """Checks one manifest. A fault in it is a finding; ManifestctlError is raised only for a bad argument."""
    policy = _policy(None, kubernetes_version, node_name, ignore, schemas)
    return _report(check_content("-", _as_bytes(content), policy), show_secrets)


def validate_path(
    path: StrPath,
    *,
    kubernetes_version: str | None = None,
    node_name: str | None = None,
    ignore: Iterable[str] = (),
    schemas: Iterable[StrPath] = (),
    show_secrets: bool = False,
) -> list[Report]:
    """Checks a directory as a kubelet reads it, or a file alone. Raises ManifestctlError for what cannot be read."""
    path = os.fspath(path)
    if os.path.isdir(path):
        policy = _policy(path, kubernetes_version, node_name, ignore, schemas)
        return [_report(report, show_secrets) for report in check_directory(path, policy)]
    policy = _policy(os.path.dirname(path) or ".", kubernetes_version, node_name, ignore, schemas)
    try:
        return [_report(check_entry(path, read_entry(path), policy), show_secrets)]
    except OSError as error:
        raise unreadable(path, error) from None


def would_restart(
    before: bytes | str, after: bytes | str, *, kubernetes_version: str | None = None, node_name: str | None = None
) -> bool:
    """Whether the kubelet restarts the pod when its file changes so. Raises ManifestctlError if it rejects either."""
    policy = _policy(None, kubernetes_version, node_name, (), ())
    old, new = (read_manifest(_as_bytes(content), policy) for content in (before, after))
    for label, manifest in (("before", old), ("after", new)):
        if manifest.rejections:
            fault = Gate().finding(placed(manifest.rejections[:1], manifest, policy)[0])
            raise ManifestctlError(f"the kubelet rejects `{label}`: {fault.message}")
    sides = (PodFile("", manifest.pod, policy.release) for manifest in (old, new))
    return Transition(old.name or "", *sides).action is PodAction.RESTART


def _policy(
    directory: str | None, version: str | None, node_name: str | None, ignore: Iterable[str], schemas: Iterable[StrPath]
) -> CheckSettings:
    site = find_site(directory, version, node_name)
    policy = policy_for(site, list(ignore), [os.fspath(schema) for schema in schemas])
    return policy._replace(host=NO_HOST) if directory is None else policy


def _as_bytes(content: bytes | str) -> bytes:
    return content.encode(errors="surrogatepass") if isinstance(content, str) else content


def _report(report: FileReport, show_secrets: bool = False) -> Report:
    findings = tuple(Finding(**finding_json(finding, Gate(show_secrets))) for finding in report.findings)
    return Report(
        path=report.path, verdict=report.verdict, pod=report.pod, fingerprint=report.fingerprint, findings=findings
    )
