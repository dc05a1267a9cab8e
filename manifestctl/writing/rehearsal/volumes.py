"""Gives a pod's containers their volumes, from the copy of the host."""

import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from manifestctl.findings import Json
from manifestctl.node.discovery.settings import read_bytes
from manifestctl.node.health.matching import expand
from manifestctl.pod.command_line import read_command_line
from manifestctl.pod.containers import containers_of
from manifestctl.pod.mounts import Mounts, clean
from manifestctl.pod.words import container_words
from manifestctl.writing.rehearsal.host_copy import copy_of, is_below, new_directory
from manifestctl.writing.rehearsal.model import CannotRehearse, Files

LOG_FLAGS = ("audit-log-path", "log-file", "log-outputs")


def host_paths(pod: Json) -> list[str]:
    """Returns the path of each hostPath volume that a container mounts."""
    used = {entry["name"] for _, spec in containers_of(pod) for entry in spec.get("volumeMounts", ())}
    volumes = (volume for volume in pod["spec"].get("volumes", ()) if volume["name"] in used)
    return [volume["hostPath"]["path"] for volume in volumes if "hostPath" in volume]


def replaced_files(pod: Json, etcd_data: frozenset[str]) -> Files:
    """Returns empty logs, since appending to one copies it whole, and the files that lie beside etcd's data."""
    files = {}
    for field, spec in containers_of(pod):
        mounts, line = Mounts(pod, spec), read_command_line(field, spec)
        flags = [(flag.name, flag.value or "") for flag in line.flags] if line else []
        flags += [word.text.lstrip("-").partition("=")[::2] for word in container_words(field, spec)]
        for name, value in flags:
            if not (value.startswith("/") and (path := mounts.host_path(value))):
                continue
            path = os.path.realpath(path)
            if name in LOG_FLAGS and os.path.isfile(path):
                files[path] = b""
            elif name.endswith("-file") and any(is_below(path, data) for data in etcd_data) and os.path.isfile(path):
                files[path] = read_bytes(path) or b""
    return files


class PodVolumes:
    def __init__(self, pod: Json) -> None:
        self._pod = pod
        self._volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
        self._home = new_directory()

    def binds(self, spec: Json, variables: Mapping[str, str]) -> Iterator[tuple[Path, str, bool]]:
        """Yields the source, the path in the container and whether it is read-only, the outermost first."""
        entries = {clean(entry["mountPath"]): entry for entry in spec.get("volumeMounts", ())}
        for target, content in self._kubelet_files(spec).items():
            if target not in entries:
                (source := new_directory() / "file").write_bytes(content)
                source.chmod(0o666)
                yield source, target, False
        for target, entry in sorted(entries.items()):
            inside = entry.get("subPath") or expand(entry.get("subPathExpr", ""), variables)
            yield self._source(self._volumes[entry["name"]], inside), target, bool(entry.get("readOnly"))

    def _kubelet_files(self, spec: Json) -> dict[str, bytes]:
        aliases = self._pod["spec"].get("hostAliases", ())
        hosts = "".join(f"\n{alias['ip']} {' '.join(alias.get('hostnames', ()))}\n" for alias in aliases)
        return {
            "/etc/hosts": (read_bytes("/etc/hosts") or b"") + hosts.encode(),
            "/etc/hostname": socket.gethostname().encode(),
            "/etc/resolv.conf": read_bytes("/etc/resolv.conf") or b"",
            clean(spec.get("terminationMessagePath", "/dev/termination-log")): b"",
        }

    def _source(self, volume: Json, inside: str) -> Path:
        if "emptyDir" in volume:
            top = self._home / str(volume["name"])
            top.mkdir(exist_ok=True)
            top.chmod(0o777)
        elif "hostPath" in volume:
            top = _host_path(volume["hostPath"]["path"], volume["hostPath"].get("type", ""))
        else:
            kind = next(key for key in volume if key != "name")
            raise CannotRehearse(f"its {kind} volume {volume['name']} cannot be copied")
        source = (top / inside).resolve()
        if not source.is_relative_to(top):
            raise CannotRehearse(f"the subPath {inside} leads out of the volume {volume['name']}")
        if not source.exists():
            source.mkdir(parents=True)
            source.chmod(top.stat().st_mode)
        return source


def _host_path(path: str, kind: str) -> Path:
    copy = copy_of(path)
    if copy.exists():
        return copy
    if kind not in ("", "DirectoryOrCreate", "FileOrCreate") and not os.path.exists(path):
        raise CannotRehearse(f"{path} does not exist, so its volume cannot be mounted")
    copy.parent.mkdir(parents=True, exist_ok=True)
    if kind.startswith("File"):
        copy.touch()
    else:
        copy.mkdir()
    return copy
