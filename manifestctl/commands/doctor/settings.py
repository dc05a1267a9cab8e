"""Checks of how the kubelet is set up: its directory, its settings and its sockets."""

import os
from collections.abc import Iterator
from contextlib import suppress

from manifestctl.commands.doctor.diagnosis import Diagnosis, diagnose
from manifestctl.node.discovery import settings
from manifestctl.node.discovery.inotify import is_watching
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.discovery.site import DEFAULT_DIRECTORY, Site, same_place
from manifestctl.node.files import read_mapping
from manifestctl.node.sockets import dial, is_socket, sockets_below
from manifestctl.store.reading import is_absent, is_visible

USUAL_DROP_INS = "/etc/kubernetes/kubelet.conf.d"
# As long as a kubelet of 1.25 or later keeps dialling.
DIAL_SECONDS = 4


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
    for file in settings.drop_ins(kubelet.config_dir or USUAL_DROP_INS):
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
