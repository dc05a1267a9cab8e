"""Examines this machine."""

import time
from collections.abc import Iterator, Sequence

from manifestctl.checking import preflight
from manifestctl.checking.directory import check_site
from manifestctl.commands.doctor import files, host_files, settings
from manifestctl.commands.doctor.diagnosis import Diagnosis, Examination, worst_first
from manifestctl.commands.doctor.log import QUIET_SECONDS, examine_blocks
from manifestctl.commands.doctor.pods import missing_pods, pod_faults
from manifestctl.commands.doctor.server import api_server
from manifestctl.errors import ManifestctlError
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.discovery.site import Site
from manifestctl.node.logs import klog
from manifestctl.node.logs.journal import recent_log
from manifestctl.status.overview import Overview, node_overview
from manifestctl.store.reading import is_absent

LOG_SECONDS = 3600
# What leaves no trace on the node. Everything else is judged as it is now, not as it was logged.
ONLY_LOGGED = ("editor-in-directory", "mirror-pod-refused", "api-server-too-old", "services-unread")


def examine_node(site: Site, root_dir: str | None, state_dir: str | None) -> Examination:
    directory, kubelet = site.directory, site.kubelet
    if not kubelet and not root_dir and is_absent(directory):
        hint = "manifestctl doctor --log FILE explains a log from another machine"
        raise ManifestctlError(f"this machine has no kubelet, and there is no {directory}", hint)
    reports = [] if is_absent(directory) else check_site(site)
    overview = node_overview(site, reports, state_dir)
    found = [*missing_pods(overview), *files.file_findings(reports), *files.editors(directory, reports)]
    notes = [] if kubelet else ["this machine has no kubelet, so only files were checked"]
    try:
        found += files.open_changes(directory, state_dir)
    except (ManifestctlError, OSError) as error:
        notes.append(f"our own changes were not checked: {error}")
    if root_dir := root_dir or (kubelet.root_dir if kubelet else None):
        found += settings.sockets(root_dir)
    if kubelet:
        found += _of_kubelet(site, kubelet, overview)
        found += _from_log(kubelet, found, notes)
        notes += [f"{file} cannot be read, so the kubelet's settings are not all known" for file in kubelet.unread]
    return Examination(_scope(site), worst_first(found), notes)


def _of_kubelet(site: Site, kubelet: Kubelet, overview: Overview) -> Iterator[Diagnosis]:
    if not kubelet.pid:
        yield Diagnosis(kubelet.unit, preflight.kubelet_down(kubelet)._replace(severity="error"))
    yield from settings.directories(site, kubelet)
    yield from settings.config_files(kubelet)
    if overview.trouble:
        yield Diagnosis(kubelet.runtime_socket, preflight.runtime_down(overview.trouble))
    if site.owner:
        yield from files.directory_mode(kubelet.directory)
        yield from pod_faults(overview, kubelet)
        yield from host_files.stale_files(kubelet.directory, overview.pods)
        yield from host_files.kube_vip_rights(kubelet.directory, overview.pods)
    yield from api_server(kubelet, overview.pods)


def _from_log(kubelet: Kubelet, known: Sequence[Diagnosis], notes: list[str]) -> list[Diagnosis]:
    since = max(kubelet.started, time.time() - LOG_SECONDS)
    if not (log := recent_log(kubelet, since)):
        notes.append("no recent lines of the kubelet's log were found; --log FILE reads one")
    rules = ONLY_LOGGED if kubelet.pid else ("kubelet-down", "stale-kubelet-socket")
    said = {one.finding.rule for one in known if one.finding.severity != "note"} - {"kubelet-down"}
    logged = examine_blocks([log], "the kubelet's log", klog.moment_of(since)).diagnoses
    found = [_unplaced(one) for one in logged if one.finding.rule in set(rules) - said and not one.cleared]
    return [_as_of_now(one) for one in found] if kubelet.pid else found


def _as_of_now(diagnosis: Diagnosis) -> Diagnosis:
    """A running kubelet repeats a fault that lasts, so one that it has stopped logging is over."""
    if (klog.elapsed(diagnosis.moment, klog.moment_of(time.time())) or 0) <= QUIET_SECONDS:
        return diagnosis
    return diagnosis._replace(finding=diagnosis.finding._replace(severity="note"))


def _unplaced(diagnosis: Diagnosis) -> Diagnosis:
    """Only the log's end was read, so its line numbers mean nothing."""
    evidence = [quote.partition(": ")[2] for quote in diagnosis.evidence]
    return diagnosis._replace(finding=diagnosis.finding._replace(place=None), evidence=evidence)


def _scope(site: Site) -> str:
    if not (kubelet := site.kubelet):
        return site.directory
    return f"{site.directory} on {kubelet.node_name}, kubelet {kubelet.version or 'of an unknown release'}"
