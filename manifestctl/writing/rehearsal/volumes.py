"""Gives containers their volumes, from throw-away copies of the host's paths with the new files in place.

A directory is an overlay. That keeps writes in memory, and cuts off sockets too: one that shows through an overlay
refuses every connection.
"""

import os
import shutil
import socket
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from manifestctl.errors import describe
from manifestctl.findings import Json
from manifestctl.node.files import read_bytes
from manifestctl.node.health.matching import expand
from manifestctl.node.sockets import is_socket
from manifestctl.pod.command_line import read_command_line
from manifestctl.pod.containers import containers_of
from manifestctl.pod.mounts import Mounts, clean
from manifestctl.pod.words import container_words
from manifestctl.store.managed_file import ACL, FileMetadata, apply_metadata, make_folders, metadata_of
from manifestctl.writing.rehearsal.model import CannotRehearse, Files
from manifestctl.writing.rehearsal.namespaces import BIND, NO_DEVICES, SCRATCH, mount, mount_points

ROOT = SCRATCH / "host"
KERNEL_PATHS = ("/proc", "/sys", "/dev")
LARGEST_FILE = 16 << 20
MOST_MOUNTS = 32
LOG_FLAGS = ("audit-log-path", "log-file", "log-outputs")


def copy_of(path: str) -> Path:
    """Links are resolved on the host first, since an absolute one would lead out of the copy."""
    return ROOT / os.path.realpath(path).lstrip("/")


def is_below(path: str, directory: str) -> bool:
    return Path(path).is_relative_to(directory)


def new_directory() -> Path:
    return Path(tempfile.mkdtemp(dir=SCRATCH))


def overlay(layers: Sequence[str], target: Path) -> None:
    upper, work = new_directory(), new_directory()
    _take_over_metadata(layers[0], upper)
    with ExitStack() as stack:
        # Descriptors keep the options short, and free of the commas and colons that a path may have.
        descriptors = [os.open(layer, os.O_PATH) for layer in layers]
        for descriptor in descriptors:
            stack.callback(os.close, descriptor)
        lower = ":".join(f"/proc/self/fd/{descriptor}" for descriptor in descriptors)
        try:
            mount("overlay", target, "overlay", NO_DEVICES, f"lowerdir={lower},upperdir={upper},workdir={work}")
        except OSError as error:
            raise CannotRehearse(f"the kernel allows no overlay on {layers[0]}: {describe(error)}") from None


class HostCopy:
    """`doubts` say, by host path, how its copy differs from it."""

    def __init__(self, live_data: Collection[str]) -> None:
        self.doubts: dict[str, str] = {}
        self._live_data, self._mount_points = live_data, sorted(mount_points())

    def add(self, sources: Collection[str]) -> None:
        """Copies those of `sources` that exist."""
        done: list[str] = []
        for source in sorted({os.path.realpath(source) for source in sources if os.path.exists(source)}):
            if not any(is_below(source, earlier) for earlier in done):
                copy_of(source).parent.mkdir(parents=True, exist_ok=True)
                self._add_tree(source)
                done.append(source)

    def put(self, files: Files, metadata: Mapping[str, FileMetadata]) -> None:
        """Writes the files with the owner and mode that the change will leave them on the host."""
        for path, content in files.items():
            target = copy_of(path)
            if content is None:
                target.unlink(missing_ok=True)
                continue
            _add_folders(path)
            # Writing in place would first copy a file of any size into memory.
            with suppress(OSError):
                target.unlink()
            target.write_bytes(content)
            _give(metadata.get(path) or metadata_of(Path(path)), target)

    def _add_tree(self, source: str) -> None:
        """An overlay shows one file system, so each that is mounted inside needs its own."""
        self._add_one(source)
        if not os.path.isdir(source) or self._is_hidden(source):
            return
        inner = [point for point in self._mount_points if point != source and is_below(point, source)]
        inner = [point for point in inner if not self._is_hidden(point)]
        if len(inner) > MOST_MOUNTS:
            self.doubts[source] = f"it does not see the {len(inner)} file systems that are mounted in {source}"
            inner = []
        for point in inner:
            try:
                self._add_one(point)
            except (CannotRehearse, OSError):
                self.doubts[point] = f"it does not see what is mounted at {point}"
        for directory in self._live_data:
            if is_below(directory, source) and copy_of(directory).is_dir():
                _take_over_metadata(directory, empty := new_directory())
                mount(empty, copy_of(directory), "", BIND)
        if any(is_socket(f"{source}/{name}") for name in os.listdir(source)):
            self.doubts[source] = f"it cannot reach the sockets in {source}"

    def _add_one(self, source: str) -> None:
        target, status = copy_of(source), os.stat(source)
        if stat.S_ISDIR(status.st_mode):
            target.mkdir(exist_ok=True)
            if not self._is_hidden(source):
                overlay([source], target)
                return
        elif stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE and not self._is_hidden(source):
            shutil.copyfile(source, target)
        else:
            target.touch()
            self.doubts[source] = f"it gets an empty file for {source}"
        _take_over_metadata(source, target)
        if any(is_below(source, path) for path in KERNEL_PATHS):
            self.doubts[source] = f"it does not see the host's {source}"

    def _is_hidden(self, path: str) -> bool:
        return any(is_below(path, hidden) for hidden in (*KERNEL_PATHS, *self._live_data))


def _add_folders(path: str) -> None:
    """Gives the copy the folders above a file: those that the host has, and then the new ones."""
    for folder in map(str, reversed(Path(path).parents)):
        if os.path.isdir(folder) and not copy_of(folder).exists():
            copy_of(folder).mkdir()
            _take_over_metadata(folder, copy_of(folder))
    make_folders(copy_of(path))


def _take_over_metadata(source: str, target: Path) -> None:
    _give(metadata_of(Path(source)), target)


def _give(metadata: FileMetadata, target: Path) -> None:
    """Sets the owner, mode and ACL. No other attribute counts for a container without an SELinux label."""
    acl = {name: value for name, value in metadata.attributes.items() if name == ACL}
    apply_metadata(metadata._replace(attributes=acl), target)


def host_paths(pod: Json) -> list[str]:
    """Returns the path of each hostPath volume that a container mounts."""
    used = {entry["name"] for _, spec in containers_of(pod) for entry in spec.get("volumeMounts", ())}
    volumes = (volume for volume in pod["spec"].get("volumes", ()) if volume["name"] in used)
    return [volume["hostPath"]["path"] for volume in volumes if "hostPath" in volume]


def replaced_files(pod: Json, live_data: frozenset[str]) -> Files:
    """Returns empty logs, since appending to one copies it whole, and the files that lie beside the live data."""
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
            elif name.endswith("-file") and any(is_below(path, data) for data in live_data) and os.path.isfile(path):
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
