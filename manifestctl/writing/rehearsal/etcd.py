"""Keeps a rehearsal away from etcd's data, and lets an etcd member run without the others."""

import copy
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import Json
from manifestctl.node.discovery.settings import read_bytes
from manifestctl.pod.command_line import CommandLine, programs_of
from manifestctl.pod.containers import containers_of
from manifestctl.pod.mounts import Mounts
from manifestctl.writing.rehearsal.model import Files

USUAL_DATA = "/var/lib/etcd"


def data_directories(pods: Sequence[Json], files: Files) -> frozenset[str]:
    """Returns the host's directories that hold the data of an etcd, by its settings or by their layout."""
    found = {USUAL_DATA}
    for pod in pods:
        for _, container in containers_of(pod):
            sources = filter(None, (mount.source for mount in Mounts(pod, container).all()))
            found.update(source for source in sources if _holds_data(source))
        if line := programs_of(pod).get("etcd"):
            settings = _Settings(pod, line, files)
            named = {settings.host_path(settings.get(name)) for name in ("data-dir", "wal-dir")} - {""}
            found.update(named or _data_below_mounts(pod, line))
    return frozenset(map(os.path.realpath, found))


def as_only_member(pod: Json, files: dict[str, bytes | None], doubts: list[str]) -> Json:
    """Returns an etcd pod as the founder of a new cluster, and any other pod as it is. Adds to `files` and `doubts`.

    A member that has its data ignores the settings that this replaces, and one without would wait for its peers.
    """
    pod = copy.deepcopy(pod)
    if not (line := programs_of(pod).get("etcd")):
        return pod
    settings = _Settings(pod, line, files)
    members = settings.get("initial-cluster")
    if line.launch.script or any(map(settings.get, ("discovery", "discovery-srv", "discovery-token"))):
        doubts.append("etcd may be looking for other members, which it cannot reach here")
        return pod
    if members:
        urls = (settings.get("initial-advertise-peer-urls") or "http://localhost:2380").split(",")
        settings.replace("initial-cluster", ",".join(f"{settings.get('name') or 'default'}={url}" for url in urls))
    if settings.get("initial-cluster-state") == "existing":
        settings.replace("initial-cluster-state", "new")
    if settings.config:
        files[settings.config_path] = json.dumps(settings.config).encode()
    return pod


def _holds_data(directory: str) -> bool:
    return os.path.isdir(f"{directory}/member/snap")


def _data_below_mounts(pod: Json, line: CommandLine) -> Iterator[str]:
    """Serves where a script or the default names the directory."""
    for source in filter(None, (mount.source for mount in Mounts(pod, line.container).all())):
        if not _holds_data(source):
            with suppress(OSError):
                yield from filter(_holds_data, (f"{source}/{name}" for name in os.listdir(source)))


class _Settings:
    """etcd's settings, which come from its config file if it has one, and else from flags and variables."""

    def __init__(self, pod: Json, line: CommandLine, files: Files) -> None:
        self._line, self._mounts = line, Mounts(pod, line.container)
        self.config: Json = {}
        self.config_path = self.host_path(self.get("config-file"))
        content = files.get(self.config_path, read_bytes(self.config_path))
        with suppress(Refused):
            if content and isinstance(value := Document(content).value, dict):
                self.config = value

    def get(self, name: str) -> str:
        if self.config:
            return str(self.config.get(name) or "")
        if flag := self._line.flag(name):
            return flag.value or ""
        return str(self._variable(name).get("value", ""))

    def replace(self, name: str, value: str) -> None:
        if self.config:
            self.config[name] = value
        elif flag := self._line.flag(name):
            *_, key, index = flag.value_field
            self._line.container[str(key)][index] = value if flag.is_split else f"--{name}={value}"
        else:
            self._variable(name)["value"] = value

    def host_path(self, path: str) -> str:
        """Returns an empty string for a path that is not on the host."""
        on_host = self._mounts.host_path(path)
        return os.path.realpath(on_host) if on_host else ""

    def _variable(self, name: str) -> Json:
        wanted = "ETCD_" + name.upper().replace("-", "_")
        return next((entry for entry in reversed(self._line.container.get("env", ())) if entry["name"] == wanted), {})
