"""Throw-away copies of the host's paths, with the new files in place.

A directory is an overlay. That keeps writes in memory, and cuts off sockets too: one that shows through an overlay
refuses every connection.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from manifestctl.errors import describe
from manifestctl.node.sockets import is_socket
from manifestctl.writing.rehearsal.model import CannotRehearse, Files
from manifestctl.writing.rehearsal.namespaces import BIND, NO_DEVICES, SCRATCH, mount, mount_points

ROOT = SCRATCH / "host"
KERNEL_PATHS = ("/proc", "/sys", "/dev")
LARGEST_FILE = 16 << 20
MOST_MOUNTS = 32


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

    def __init__(self, etcd_data: Collection[str]) -> None:
        self.doubts: dict[str, str] = {}
        self._etcd_data, self._mount_points = etcd_data, sorted(mount_points())

    def add(self, sources: Collection[str]) -> None:
        """Copies those of `sources` that exist."""
        done: list[str] = []
        for source in sorted({os.path.realpath(source) for source in sources if os.path.exists(source)}):
            if not any(is_below(source, earlier) for earlier in done):
                copy_of(source).parent.mkdir(parents=True, exist_ok=True)
                self._add_tree(source)
                done.append(source)

    def put(self, files: Files) -> None:
        """A file keeps the owner and mode that it has on the host."""
        for path, content in files.items():
            target = copy_of(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                target.unlink(missing_ok=True)
                continue
            # Writing in place would first copy a file of any size into memory.
            with suppress(OSError):
                target.unlink()
            target.write_bytes(content)
            if os.path.exists(path):
                _take_over_metadata(path, target)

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
        for directory in self._etcd_data:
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
        return any(is_below(path, hidden) for hidden in (*KERNEL_PATHS, *self._etcd_data))


def _take_over_metadata(source: str, target: Path) -> None:
    status = os.stat(source)
    os.chown(target, status.st_uid, status.st_gid)
    os.chmod(target, stat.S_IMODE(status.st_mode))
