"""Finds a container's log. It goes by the kubelet's log directory, so that it works with the runtime down too."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from glob import escape, glob
from typing import NamedTuple

from manifestctl.checking.names import NotFound, resolve
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.findings import Json
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.discovery.site import Site
from manifestctl.node.logs.container import POLL_SECONDS, LogLine, begun, read_log
from manifestctl.pod.containers import containers_of
from manifestctl.status.overview import pod_named_in
from manifestctl.store.reading import read_entry
from manifestctl.store.revisions import History
from manifestctl.store.state import Store

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
LOG_NAME = re.compile(r"[0-9]+\.log")
Tell = Callable[[str], None]


class LogRequest(NamedTuple):
    name: str
    container: str | None = None
    previous: bool = False
    follow: bool = False
    tail: int | None = None
    state_dir: str | None = None


class Attempt(NamedTuple):
    """One run of a container."""

    begun: float
    container: str
    path: str


def pod_log(site: Site, request: LogRequest, tell: Tell) -> Iterator[LogLine]:
    """`tell` gets remarks about where the lines come from."""
    if not (kubelet := site.owner):
        hint = "try sudo" if site.kubelet and site.kubelet.unread else ""
        raise ManifestctlError(f"{site.why_unowned}, so there are no logs", hint)
    file, pod, spec = _identify(site, kubelet, request.name)
    container = _choose(request.container, spec, _attempts(kubelet, pod), tell)

    def paths() -> list[str]:
        return [attempt.path for attempt in _attempts(kubelet, pod) if attempt.container == container]

    if request.follow and not request.previous:
        return _follow(paths, request.tail, tell)
    found = paths()[: -1 if request.previous else None]
    if request.previous and file:
        after = begun(found[-1]) if found else 0
        if saved := _saved(Store(site.directory, request.state_dir), file, after, tell):
            return iter(deque(saved, request.tail))
    if found:
        with suppress(OSError):
            if not os.path.getsize(found[-1]):
                tell("this container has logged nothing" + "; --previous shows the one before" * (len(found) > 1))
        return read_log(found[-1], request.tail)
    which = "no log of an earlier container" if request.previous else "no log"
    raise ManifestctlError(f"{pod} has {which}", "" if paths() else "manifestctl status says why it has not started")


def _identify(site: Site, kubelet: Kubelet, name: str) -> tuple[str | None, str, Json]:
    """The file, `namespace/name` and the pod. One whose file is gone or wrecked is looked up among the logs."""
    try:
        file = resolve(site, name)
    except NotFound:
        if pod := _logged_pod(kubelet, name):
            return None, pod, {}
        raise
    manifest = Manifest(read_entry(os.path.join(site.directory, file)).content, site.release, site.node_name)
    pod = pod_named_in(manifest) or _logged_pod(kubelet, name) or _logged_pod(kubelet, os.path.splitext(file)[0])
    if not pod:
        raise ManifestctlError(f"{file} defines no pod, so there is no log", "manifestctl validate says what is wrong")
    return file, pod, manifest.pod


def _logged_pod(kubelet: Kubelet, name: str) -> str | None:
    suffix = f"-{kubelet.node_name}"
    for folder in _names_in(kubelet.pod_log_dir):
        namespace, _, mirror = folder.rpartition("_")[0].partition("_")
        pod = mirror.removesuffix(suffix)
        if pod != mirror and name.removeprefix(f"{namespace}/") in (pod, mirror):
            return f"{namespace}/{pod}"
    return None


def _attempts(kubelet: Kubelet, pod: str) -> list[Attempt]:
    """Oldest first, from NAMESPACE_NAME_UID/CONTAINER/RESTARTS.log."""
    prefix = f"{pod.replace('/', '_')}-{kubelet.node_name}_"
    found = []
    for generation in filter(lambda name: name.startswith(prefix), _names_in(kubelet.pod_log_dir)):
        for container in _names_in(f"{kubelet.pod_log_dir}/{generation}"):
            folder = f"{kubelet.pod_log_dir}/{generation}/{container}"
            for name in filter(LOG_NAME.fullmatch, _names_in(folder)):
                with suppress(FileNotFoundError):
                    found.append(Attempt(begun(f"{folder}/{name}"), container, f"{folder}/{name}"))
    return sorted(found)


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except PermissionError as error:
        raise ManifestctlError(f"cannot read {folder}: {describe(error)}", "try sudo") from None
    except OSError:
        return []


def _choose(wanted: str | None, pod: Json, attempts: list[Attempt], tell: Tell) -> str:
    logged = [attempt.container for attempt in attempts]
    specs = sorted(containers_of(pod), key=lambda pair: pair[0][1] != "containers") if pod else []
    names = list(dict.fromkeys([spec["name"] for _, spec in specs if "name" in spec] + logged))
    if wanted and wanted not in names:
        raise UsageError(f"the pod has no container {wanted!r}", f"it has {', '.join(names)}" if names else "")
    if wanted or len(names) < 2:
        return wanted or "".join(names)
    # While an init container fails, the main one has nothing to say.
    default = pod.get("metadata", {}).get("annotations", {}).get(DEFAULT_CONTAINER, names[0])
    chosen = str(default if default in logged or not logged else logged[-1])
    tell(f"showing {chosen}; -c chooses among {', '.join(names)}")
    return chosen


def _follow(paths: Callable[[], list[str]], tail: int | None, tell: Tell) -> Iterator[LogLine]:
    """Goes on with each new container, until interrupted."""
    if not paths():
        tell("waiting for a container")
    seen: set[str] = set()
    is_first = True
    while True:
        found = paths()
        # An older log is the newest again once the kubelet has deleted that of a replaced pod.
        seen.intersection_update(found)
        if not found or found[-1] in seen:
            time.sleep(POLL_SECONDS)
            continue
        if not is_first:
            tell("a new container has started")
        seen.update(found)
        with suppress(FileNotFoundError):
            yield from read_log(found[-1], tail if is_first else None, partial(_is_newest, found[-1], paths))
        is_first = False


def _is_newest(path: str, paths: Callable[[], list[str]]) -> bool:
    """While the kubelet rotates a log, its name is absent for a moment, and only the renamed part is there."""
    found = paths()
    return found[-1] == path if path in found else bool(glob(f"{escape(path)}.*"))


def _saved(store: Store, file: str, after: float, tell: Tell) -> list[LogLine]:
    """The kubelet deletes the logs of a pod that is replaced, so the guard keeps those of a failed change."""
    history = History(store, file)
    for revision in reversed(history.revisions()):
        if (path := history.path(revision.number, "log")).exists() and path.stat().st_mtime > after:
            tell(f"showing the lines saved from revision {revision.number}, which failed at {revision.time}")
            return [LogLine("", "", text) for text in path.read_text("utf-8", "replace").splitlines()]
    return []
