"""Judges a directory as one kubelet reads it: each file, then the files against each other."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from manifestctl.checking.file import (
    CheckSettings,
    FileReport,
    check_entry,
    check_in_stages,
    placed,
    policy_for,
    read_manifest,
)
from manifestctl.errors import ManifestctlError, describe
from manifestctl.findings import Finding, position
from manifestctl.kubelet.leftovers import edited_file
from manifestctl.kubelet.manifest_set import in_reading_order, winners
from manifestctl.node.discovery.site import Site
from manifestctl.rules import across_pods, control_plane, entries, ports
from manifestctl.rules.silence import unsilenced
from manifestctl.stages import Staged, run_alone
from manifestctl.store.reading import Entry, is_absent, is_visible, names_in, read_entry

# What a change would put under each file name; None takes the file away.
Pending = Mapping[str, bytes | None]
# Stands for a dot file, which is never opened.
HIDDEN = Entry("file")


def check_directory(directory: str, policy: CheckSettings, pending: Pending | None = None) -> list[FileReport]:
    """Checks the directory as it is, or as it would be after `pending`. Raises where anything cannot be read."""
    pending = pending or {}
    reports = []
    for name in in_reading_order({*listing(directory), *pending}):
        path = os.path.join(directory, name)
        if name not in pending:
            reports.append(run_alone(check_member(path, read_member(path), policy)))
        elif (content := pending[name]) is not None:
            reports.append(check_entry(path, Entry("file", content), policy))
    return relate([report for report in reports if report], policy, pending)


def check_site(site: Site) -> list[FileReport]:
    """Checks what the site's kubelet reads. Its staticPodPath may be absent, or name a single file."""
    path, policy = site.directory, policy_for(site)
    if site.owner and is_absent(path):
        return []
    if site.owner and os.path.isfile(path):
        return [check_entry(path, read_entry(path), policy)]
    return check_directory(path, policy)


def listing(directory: str) -> list[str]:
    """Lists the names that the kubelet reads, and the hidden ones that say something about them."""
    try:
        return [name for name in names_in(directory) if is_visible(name) or edited_file(name)]
    except OSError as error:
        raise unreadable(directory, error) from None


def read_member(path: str) -> Entry | None:
    """Reads one name of a listing. Returns None where it has gone since."""
    if not is_visible(os.path.basename(path)):
        return HIDDEN
    try:
        return read_entry(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise unreadable(path, error) from None


def check_member(path: str, entry: Entry | None, policy: CheckSettings) -> Staged[FileReport | None]:
    """Returns None for a name that has gone, or is hidden and silenced."""
    if entry is HIDDEN:
        findings = unsilenced([entries.swap_file(policy.host.is_node)], None, policy.ignore)
        return FileReport(path, "ignored", findings=tuple(findings)) if findings else None
    return entry and (yield from check_in_stages(path, entry, policy))


def unreadable(path: str, error: OSError) -> ManifestctlError:
    name = "standard input" if path == "-" else path
    return ManifestctlError(f"cannot read {name}: {describe(error)}", hint_for(error))


def hint_for(error: OSError) -> str:
    return "manifests are usually readable only by root; try sudo" if isinstance(error, PermissionError) else ""


def relate(reports: Sequence[FileReport], policy: CheckSettings, pending: Pending | None = None) -> list[FileReport]:
    """Adds what only the whole directory shows. `reports` are in the kubelet's order of reading."""
    winning = winners((report.pod, report) for report in reports)
    added = defaultdict(list)
    for name, finding in _conflicts(reports, winning, policy):
        added[name].append(finding)
    related = []
    for report in reports:
        if report.pod and winning[report.pod] is not report:
            report = report._replace(verdict="shadowed")
        if added and (findings := added.get(report.name)):
            manifest = read_manifest((pending or {}).get(report.name) or _read_again(report.path), policy)
            merged = sorted((*report.findings, *placed(findings, manifest, policy)), key=position)
            report = report._replace(findings=tuple(merged))
        related.append(report)
    return related


def _conflicts(
    reports: Sequence[FileReport], winning: Mapping[str, FileReport], policy: CheckSettings
) -> Iterator[tuple[str, Finding]]:
    running, losers = [], defaultdict(list)
    for report in reports:
        if report.pod and winning[report.pod] is not report:
            losers[report.pod].append(report.name)
        elif report.pod and report.verdict == "accepted":
            running.append((report.name, report.summary))
    for pod, names in losers.items():
        yield from entries.same_name(pod, winning[pod].name, names, policy.host.is_node)
    yield from entries.same_uid([(name, summary.uid) for name, summary in running if summary.uid])
    declared = [(name, port) for name, summary in running for port in summary.host_ports]
    yield from ports.clashes(declared)
    yield from control_plane.version_skew([(name, part) for name, summary in running for part in summary.versions])
    endpoints = [(name, one) for name, summary in running for one in summary.endpoints]
    yield from across_pods.faults(endpoints, declared, policy.host)


def _read_again(path: str) -> bytes:
    """Reports hold no text, so the few files with a conflict are read twice. One that has gone gives no place."""
    try:
        return read_entry(path).content
    except OSError:
        return b""
