"""Checks one file: first as the kubelet would, then by our rules."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from manifestctl.checking.hosts import NO_HOST, NodeHost
from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import NOT_CHECKED, Finding, Place, Verdict, position
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import Release
from manifestctl.node.discovery.site import Site
from manifestctl.rules import control_plane, entries, ports
from manifestctl.rules.advice import advise
from manifestctl.rules.endpoints import Endpoint
from manifestctl.rules.host import Host
from manifestctl.rules.silence import MARKER, unsilenced
from manifestctl.rules.subject import Subject
from manifestctl.stages import Staged, run_alone
from manifestctl.store.reading import Entry

if TYPE_CHECKING:
    from manifestctl.checking.site_schema import SiteSchema


class CheckSettings(NamedTuple):
    """Says how files are checked. `fingerprints` can be turned off where nothing will show them."""

    release: Release
    node_name: str
    rescan_seconds: float
    host: Host = NO_HOST
    ignore: frozenset[str] = frozenset()
    schemas: tuple["SiteSchema", ...] = ()
    fingerprints: bool = True
    upgrade_to: Release | None = None


def policy_for(site: Site, ignore: Iterable[str] = (), schemas: Iterable[str] = ()) -> CheckSettings:
    """Raises UsageError for a rule or a schema that does not exist."""
    policy = CheckSettings(
        site.release, site.node_name, site.rescan_seconds, NodeHost(site.owner) if site.owner else NO_HOST
    )
    if ignore:
        from manifestctl.rules.catalog import known_rules

        policy = policy._replace(ignore=known_rules(ignore))
    if schemas:
        from manifestctl.checking.site_schema import SiteSchema

        policy = policy._replace(schemas=tuple(map(SiteSchema, schemas)))
    return policy


class PodSummary(NamedTuple):
    """Holds what the rules that compare the pods of a directory need to know of one."""

    uid: str = ""
    host_ports: tuple[ports.HostPort, ...] = ()
    versions: tuple[control_plane.ProgramVersion, ...] = ()
    endpoints: tuple[Endpoint, ...] = ()


class FileReport(NamedTuple):
    """The result of checking one file.

    `pod` is `namespace/name`. Reports are small, so that thousands can be kept and sent between processes. `kind` is
    what `--discover` took the file for.
    """

    path: str
    verdict: Verdict
    pod: str | None = None
    fingerprint: str | None = None
    findings: tuple[Finding, ...] = ()
    summary: PodSummary = PodSummary()
    kind: str = ""

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def is_unread(self) -> bool:
        """Whether `--discover` has left all or part of it unchecked."""
        return any(finding.rule == NOT_CHECKED for finding in self.findings)


def read_manifest(content: bytes, policy: CheckSettings) -> Manifest:
    return Manifest(content, policy.release, policy.node_name)


def subject_of(manifest: Manifest, policy: CheckSettings) -> Subject | None:
    if manifest.document is None or not manifest.pod:
        return None
    return Subject(manifest.pod, manifest.document, policy.release, policy.host, manifest.unknown, policy.upgrade_to)


def check_entry(path: str, entry: Entry, policy: CheckSettings) -> FileReport:
    return run_alone(check_in_stages(path, entry, policy))


def check_in_stages(path: str, entry: Entry, policy: CheckSettings) -> Staged[FileReport]:
    if entry.kind != "file":
        verdict, finding = entries.not_a_file(path, entry.kind)
        return FileReport(path, verdict, findings=tuple(unsilenced([finding], None, policy.ignore)))
    manifest = yield from Manifest.in_stages(entry.content, policy.release, policy.node_name)
    yield
    report = yield from check_manifest(path, manifest, policy)
    if policy.host.is_node and entry.status and report.pod:
        loose = unsilenced(
            list(entries.permissions(path, entry.status.st_mode, entry.status.st_uid)), None, policy.ignore
        )
        return report._replace(findings=(*loose, *report.findings))
    return report


def check_content(path: str, content: bytes, policy: CheckSettings) -> FileReport:
    return check_entry(path, Entry("file", content), policy)


def check_manifest(path: str, manifest: Manifest, policy: CheckSettings) -> Staged[FileReport]:
    effect = f"the kubelet rejects the file; {_loss(manifest, policy)}" if manifest.rejections else ""
    findings = [rejection._replace(effect=rejection.effect or effect) for rejection in manifest.rejections]
    summary = PodSummary()
    if subject := subject_of(manifest, policy):
        yield
        advice = yield from advise(subject)
        yield
        findings += [finding for finding in advice.findings if finding.path or manifest.is_decoded(finding.field)]
        for schema in policy.schemas:
            findings += schema.violations(subject.document.value)
        uid = manifest.pod["metadata"].get("uid", "")
        summary = PodSummary(uid, ports.host_ports(subject), control_plane.versions(subject), tuple(advice.endpoints))
    fingerprint = manifest.fingerprint if policy.fingerprints else None
    shown = placed(findings, manifest, policy) if findings else ()
    return FileReport(path, manifest.verdict, manifest.name, fingerprint, shown, summary)


def placed(findings: Iterable[Finding], manifest: Manifest, policy: CheckSettings) -> tuple[Finding, ...]:
    """Gives each finding its place, and drops the silenced ones. The manifest's own come first."""
    by_file = defaultdict(list)
    for finding in findings:
        by_file[finding.path].append(finding)
    own = [_located(finding, manifest.document) for finding in by_file.pop("", ())]
    others = [finding for path, found in by_file.items() for finding in _placed_in(path, found, policy.host)]
    return tuple(sorted(unsilenced([*own, *others], manifest.document, policy.ignore), key=position))


def _located(finding: Finding, document: Document | None) -> Finding:
    if finding.place or not document:
        return finding
    return finding._replace(place=document.locate(finding.field, finding.at_key))


def _placed_in(path: str, findings: Sequence[Finding], host: Host) -> list[Finding]:
    """Places the findings of a file that the pod reads. No line of it is quoted, since any may hold a secret."""
    content = host.read(path) or b""
    is_needed = MARKER.encode() in content or any(finding.field and not finding.place for finding in findings)
    try:
        document = Document(content) if is_needed else None
    except Refused:
        document = None
    located = []
    for finding in findings:
        if document and finding.field and not finding.place:
            finding = finding._replace(place=Place(*document.locate(finding.field, finding.at_key)[:3]))
        located.append(finding._replace(path=""))
    shown = host.display_path(path)
    return [finding._replace(path=shown) for finding in unsilenced(located, document, frozenset())]


def _loss(manifest: Manifest, policy: CheckSettings) -> str:
    name = manifest.pod.get("metadata", {}).get("name", "")[:253]
    return f"if {name or 'a pod'} runs from it, it stops at the next rescan, within {policy.rescan_seconds:g} s"
