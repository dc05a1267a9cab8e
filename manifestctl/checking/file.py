"""Judges one file: the kubelet's verdict, then our advice, each finding with its place and its effect."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from manifestctl.checking.hosts import NO_HOST, NodeHost
from manifestctl.findings import Finding, Verdict
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import Release
from manifestctl.node.site import Site
from manifestctl.rules import control_plane, entries, ports
from manifestctl.rules.advice import advise
from manifestctl.rules.host import Host
from manifestctl.rules.silence import unsilenced
from manifestctl.rules.subject import Subject
from manifestctl.store.reading import Entry

if TYPE_CHECKING:
    from manifestctl.rules.site_schema import SiteSchema


class Policy(NamedTuple):
    """`fingerprints` can be turned off where nothing will show them."""

    release: Release
    node_name: str
    rescan_seconds: float
    host: Host = NO_HOST
    ignore: frozenset[str] = frozenset()
    schemas: tuple["SiteSchema", ...] = ()
    fingerprints: bool = True


def policy_for(site: Site, ignore: Iterable[str] = (), schemas: Iterable[str] = ()) -> Policy:
    """Raises UsageError for a rule or a schema that does not exist."""
    policy = Policy(site.release, site.node_name, site.rescan_seconds, NodeHost(site.owner) if site.owner else NO_HOST)
    if ignore:
        from manifestctl.rules.catalog import known_rules

        policy = policy._replace(ignore=known_rules(ignore))
    if schemas:
        from manifestctl.rules.site_schema import SiteSchema

        policy = policy._replace(schemas=tuple(map(SiteSchema, schemas)))
    return policy


class Claims(NamedTuple):
    """What a pod takes from the node, for the rules that compare the files of a directory."""

    uid: str = ""
    host_ports: tuple[ports.HostPort, ...] = ()
    components: tuple[control_plane.Component, ...] = ()


class FileReport(NamedTuple):
    """`pod` is `namespace/name`. Reports are small, so that thousands can be kept and sent between processes."""

    path: str
    verdict: Verdict
    pod: str | None = None
    fingerprint: str | None = None
    findings: tuple[Finding, ...] = ()
    claims: Claims = Claims()

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def read_manifest(content: bytes, policy: Policy) -> Manifest:
    return Manifest(content, policy.release, policy.node_name)


def subject_of(manifest: Manifest, policy: Policy) -> Subject | None:
    if manifest.document is None or not manifest.pod:
        return None
    return Subject(manifest.pod, manifest.document, policy.release, policy.host, manifest.unknown)


def check_entry(path: str, entry: Entry, policy: Policy) -> FileReport:
    if entry.kind != "file":
        verdict, finding = entries.not_a_file(path, entry.kind)
        return FileReport(path, verdict, findings=tuple(unsilenced([finding], None, policy.ignore)))
    report = check_content(path, entry.content, policy)
    if policy.host.is_node and entry.status and report.pod:
        loose = unsilenced(list(entries.permissions(path, entry.status)), None, policy.ignore)
        return report._replace(findings=(*loose, *report.findings))
    return report


def check_content(path: str, content: bytes, policy: Policy) -> FileReport:
    return check_manifest(path, read_manifest(content, policy), policy)


def check_manifest(path: str, manifest: Manifest, policy: Policy) -> FileReport:
    effect = f"the kubelet rejects the file; {_loss(manifest, policy)}" if manifest.rejections else ""
    findings = [rejection._replace(effect=rejection.effect or effect) for rejection in manifest.rejections]
    claims = Claims()
    if subject := subject_of(manifest, policy):
        findings += [finding for finding in advise(subject) if manifest.is_decoded(finding.field)]
        for schema in policy.schemas:
            findings += schema.violations(subject.document.value)
        uid = manifest.pod["metadata"].get("uid", "")
        claims = Claims(uid, ports.host_ports(subject), control_plane.components(subject))
    fingerprint = manifest.fingerprint if policy.fingerprints else None
    shown = placed(findings, manifest, policy) if findings else ()
    return FileReport(path, manifest.verdict, manifest.name, fingerprint, shown, claims)


def placed(findings: Iterable[Finding], manifest: Manifest, policy: Policy) -> tuple[Finding, ...]:
    """The findings with their places, in the file's order, less the silenced ones."""
    document = manifest.document
    located = [
        finding
        if finding.place or not document
        else finding._replace(place=document.locate(finding.field, finding.at_key))
        for finding in findings
    ]
    return tuple(sorted(unsilenced(located, document, policy.ignore), key=lambda finding: finding.place or (0, 0)))


def _loss(manifest: Manifest, policy: Policy) -> str:
    name = manifest.pod.get("metadata", {}).get("name", "")[:253]
    return f"if {name or 'a pod'} runs from it, it stops at the next rescan, within {policy.rescan_seconds:g} s"
