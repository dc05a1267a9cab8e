"""Examines this machine: its manifest directory, the kubelet's settings and sockets, and our own records."""

import os
import shlex
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from manifestctl.checking import preflight
from manifestctl.checking.directory import check_site
from manifestctl.checking.file import FileReport
from manifestctl.commands.doctor import pods
from manifestctl.commands.doctor.diagnosis import Diagnosis, Examination, diagnose, worst_first
from manifestctl.commands.doctor.effects import with_effects
from manifestctl.commands.doctor.log import examine_blocks
from manifestctl.commands.doctor.pods import api_server, missing_pods, pod_faults
from manifestctl.commands.doctor.symptoms import EXPIRED, QUIET_SECONDS
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Finding
from manifestctl.kubelet.leftovers import EDITOR_FILE, edited_file
from manifestctl.node import proc
from manifestctl.node.discovery.inotify import is_watching
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.discovery.settings import drop_ins
from manifestctl.node.discovery.site import DEFAULT_DIRECTORY, Site, same_place
from manifestctl.node.files import read_mapping
from manifestctl.node.logs import klog
from manifestctl.node.logs.journal import recent_log
from manifestctl.node.sockets import dial, is_socket, sockets_below
from manifestctl.status.checks.catalog import CHECKS, PLACE
from manifestctl.status.overview import Overview, node_overview
from manifestctl.status.pod_status import Fault
from manifestctl.store.reading import is_absent, is_visible
from manifestctl.store.revisions import History, recorded_names
from manifestctl.store.state import Store

LOG_SECONDS = 3600
# What leaves no trace on the node. Everything else is judged as it is now, not as it was logged.
ONLY_LOGGED = ("editor-in-directory", "mirror-pod-refused", "api-server-too-old", "services-unread", EXPIRED)
USUAL_DROP_INS = "/etc/kubernetes/kubelet.conf.d"
# As long as a kubelet of 1.25 or later keeps dialling.
DIAL_SECONDS = 4


def examine_node(
    site: Site, root_dir: str | None, state_dir: str | None, ignore: frozenset[str] = frozenset()
) -> Examination:
    directory, kubelet = site.directory, site.kubelet
    if not kubelet and not root_dir and is_absent(directory):
        hint = "manifestctl doctor --log FILE explains a log from another machine"
        raise ManifestctlError(f"this machine has no kubelet, and there is no {directory}", hint)
    reports = [] if is_absent(directory) else check_site(site)
    overview = node_overview(site, reports, state_dir, ignore & CHECKS.keys())
    found = [Diagnosis(fault.finding.path, fault.finding, fault.evidence) for fault in overview.faults]
    found += [Diagnosis(one.path, one) for one in overview.cluster.findings()] if overview.cluster else []
    found += [*missing_pods(overview), *_file_findings(reports, overview.faults), *editors(directory, reports)]
    # A fault in a file is often why the cluster fails a check.
    found.sort(key=lambda one: one.path == PLACE)
    notes = [] if kubelet else ["this machine has no kubelet, so only files were checked"]
    try:
        found += open_changes(directory, state_dir)
    except (ManifestctlError, OSError) as error:
        notes.append(f"our own changes were not checked: {error}")
    if root_dir := root_dir or (kubelet.root_dir if kubelet else None):
        found += sockets(root_dir)
    if kubelet:
        found += _of_kubelet(site, kubelet, overview)
        found = _joined(found, _from_log(kubelet, found, notes))
        notes += [f"{file} cannot be read, so the kubelet's settings are not all known" for file in kubelet.unread]
    return Examination(_scope(site), worst_first(with_effects(found, overview)), notes)


def _of_kubelet(site: Site, kubelet: Kubelet, overview: Overview) -> Iterator[Diagnosis]:
    if not kubelet.pid:
        yield Diagnosis(kubelet.unit, preflight.kubelet_down(kubelet)._replace(severity="error"))
    yield from directories(site, kubelet)
    yield from config_files(kubelet)
    if overview.trouble:
        yield Diagnosis(kubelet.runtime_socket, preflight.runtime_down(overview.trouble))
    if site.owner:
        yield from directory_mode(kubelet.directory)
        yield from pod_faults(overview, kubelet)
        yield from pods.stale_files(kubelet.directory, overview.pods)
        yield from pods.kube_vip_rights(kubelet.directory, overview.pods)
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


def _joined(found: Sequence[Diagnosis], logged: Sequence[Diagnosis]) -> list[Diagnosis]:
    """Where the log says why the kubelet is down, that takes the place of the bare fact."""
    why = next((one for one in logged if one.finding.rule == "kubelet-down"), None)
    if why is None:
        return [*found, *logged]
    error = why._replace(finding=why.finding._replace(severity="error"))
    joined = [error._replace(path=one.path) if one.finding.rule == "kubelet-down" else one for one in found]
    return [*joined, *(one for one in logged if one is not why)]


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


def _file_findings(reports: Sequence[FileReport], faults: Sequence[Fault]) -> Iterator[Diagnosis]:
    """Gives a fault of a host file once, however many pods read the file."""
    covered = {(fault.finding.rule, path) for fault in faults for path in fault.paths}
    said = {_identity(fault.finding) for fault in faults}
    for report in reports:
        for finding in report.findings:
            key = _identity(finding)
            if not finding.path or (key not in said and (finding.rule, finding.path) not in covered):
                yield Diagnosis(report.path, finding)
            said.add(key)


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.severity, finding.path, finding.field, finding.message


def editors(directory: str, reports: Sequence[FileReport]) -> Iterator[Diagnosis]:
    swaps = [report for report in reports if edited_file(report.name)]
    strays = [report for report in reports if is_visible(report.name) and EDITOR_FILE.fullmatch(report.name)]
    users = {report.name: user for report in swaps if (user := _user_of(report.path))}
    evidence = [
        f"{report.name} is {users.get(report.name, 'a swap file, and no editor has it open')}" for report in swaps
    ]
    evidence += [f"{report.name} is an editor's file, and the kubelet reads it" for report in strays]
    if evidence:
        message = "an editor is open in this directory" if users else "an editor has worked in this directory"
        yield diagnose(directory, "editor-in-directory", "warning" if users or strays else "note", message, *evidence)


def _user_of(swap_file: str) -> str:
    """Names the editor. vim keeps its swap file open; nano and emacs have the manifest on their command line."""
    real, name = os.path.realpath(swap_file), edited_file(os.path.basename(swap_file))
    for pid in proc.pids():
        program = proc.read(pid, "comm").strip()
        arguments = proc.read(pid, "cmdline").split("\0") if program in ("nano", "emacs") else []
        if name in [*map(os.path.basename, arguments)] or real in proc.descriptors(pid).values():
            return f"in use by {program} (pid {pid})"
    return ""


def directory_mode(directory: str) -> Iterator[Diagnosis]:
    with suppress(OSError):
        status, effect = os.stat(directory), "they can add a pod that runs as root"
        mode, word = stat.S_IMODE(status.st_mode), shlex.quote(directory)
        if mode & (0o022 if status.st_gid else 0o002):
            message = f"the directory's mode is {mode:04o}, so other users can write to it"
            yield Diagnosis(directory, Finding("loose-mode", "warning", message, (), f"chmod go-w {word}", effect))
        if status.st_uid:
            message = f"the directory belongs to user {status.st_uid}, not to root"
            yield Diagnosis(directory, Finding("wrong-owner", "warning", message, (), f"chown root: {word}", effect))


def open_changes(directory: str, state_dir: str | None) -> Iterator[Diagnosis]:
    """Raises ManifestctlError for state that is not ours to read."""
    store = Store(directory, state_dir)
    store.check()
    for name in recorded_names(store):
        change = History(store, name).latest()
        if change and change.is_unfinished:
            evidence = f"revision {change.number}, {change.action} by {change.user} at {change.time}"
            path = os.path.join(directory, name)
            yield diagnose(
                path, "unfinished-change", "warning", "the last change was never verified", evidence, name=name
            )


def directories(site: Site, kubelet: Kubelet) -> Iterator[Diagnosis]:
    asked, read = site.directory, kubelet.directory
    origin = f"its settings come from {', '.join(('its flags', *kubelet.config_files))}"
    if not site.owner and not kubelet.unread:
        yield diagnose(asked, "wrong-directory", "error" if _has_files(asked) else "note", site.why_unowned, origin)
    elif read and not same_place(read, DEFAULT_DIRECTORY) and _has_files(DEFAULT_DIRECTORY):
        message = f"there are files here, but the kubelet reads {read}"
        yield diagnose(DEFAULT_DIRECTORY, "wrong-directory", "warning", message, origin)
    if read and is_absent(read):
        yield diagnose(read, "directory-missing", "warning", "the kubelet's staticPodPath does not exist", origin)
    elif kubelet.pid and is_watching(kubelet) is False:
        message = f"the kubelet gets no events from here, and sees changes only every {kubelet.rescan_seconds:g} s"
        yield diagnose(read, "dead-watch", "warning", message, f"process {kubelet.pid} has no inotify watch on it")


def _has_files(directory: str) -> bool:
    with suppress(OSError):
        return any(is_visible(entry.name) and entry.is_file() for entry in os.scandir(directory))
    return False


def config_files(kubelet: Kubelet) -> Iterator[Diagnosis]:
    for file in drop_ins(kubelet.config_dir or USUAL_DROP_INS):
        content = read_mapping(file) or {}
        if not kubelet.config_dir and file.endswith(".conf"):
            fix = f"start the kubelet with --config-dir={USUAL_DROP_INS}"
            yield diagnose(file, "ignored-drop-in", "warning", "the kubelet has no --config-dir", fix=fix)
        elif kubelet.config_dir and not file.endswith(".conf") and content:
            is_spare = ".conf" in os.path.basename(file)
            message = "the kubelet skips this file, because its name does not end in .conf"
            evidence = (
                f"it would set {', '.join(key for key in map(str, content) if key not in ('apiVersion', 'kind'))}"
            )
            yield diagnose(file, "ignored-drop-in", "note" if is_spare else "warning", message, evidence)
    yield from _overruled(kubelet)
    for file in kubelet.config_files if kubelet.pid else ():
        with suppress(OSError):
            if (later := os.stat(file).st_mtime - kubelet.started) > 1:
                evidence = f"it was written {later:,.0f} s after process {kubelet.pid} started"
                yield diagnose(file, "config-not-loaded", "warning", "changed since the kubelet started", evidence)


def _overruled(kubelet: Kubelet) -> Iterator[Diagnosis]:
    for file in kubelet.config_files if kubelet.config_dir else ():
        wanted = (read_mapping(file) or {}).get("staticPodPath")
        # k3s and RKE2 write their defaults into a drop-in that is meant to be overruled.
        is_drop_in = file.startswith(kubelet.config_dir + os.sep) and not file.endswith("-defaults.conf")
        if is_drop_in and os.path.isabs(str(wanted)) and os.path.normpath(str(wanted)) != kubelet.directory:
            message = f"its staticPodPath {wanted} is overruled: the kubelet reads {kubelet.directory or 'none'}"
            fix = "take staticPodPath out of the later drop-in, or drop the flag --pod-manifest-path"
            yield diagnose(file, "ignored-drop-in", "warning", message, fix=fix)


def sockets(root_dir: str) -> Iterator[Diagnosis]:
    own = list(filter(is_socket, (f"{root_dir}/{name}/kubelet.sock" for name in ("device-plugins", "pod-resources"))))
    for path, outcome, seconds in dial([*own, *sockets_below(f"{root_dir}/plugins_registry")], DIAL_SECONDS):
        refusals = f"every connection was refused for {seconds:.0f} s"
        if outcome == "dead" and path in own:
            yield diagnose(path, "stale-kubelet-socket", "warning", "nothing listens on this socket", refusals)
        elif outcome == "dead":
            yield diagnose(path, "plugin-socket-dead", "warning", "the plugin is dead: nothing listens here", refusals)
        elif outcome == "slow" and path not in own:
            evidence = f"it took no connection for {seconds:.1f} s"
            yield diagnose(path, "plugin-socket-slow", "warning", "the plugin is alive, but slow to answer", evidence)
