"""Tells what a rehearsal hides from a pod: the live data, parts of the host, and the tokens that the cluster knows."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from manifestctl.components.programs import components_of
from manifestctl.findings import Json
from manifestctl.node.files import read_bytes
from manifestctl.pod.containers import containers_of
from manifestctl.pod.mounts import Mounts
from manifestctl.writing.rehearsal.model import RehearsalSetup
from manifestctl.writing.rehearsal.volumes import copy_of, is_below

UNAUTHORIZED = re.compile(r"Unauthorized|asked for the client to provide credentials")
PATH = re.compile(r"/[^\s\"'`:,;()\\]+")


class Hidden:
    """`differences` say, by host path, how its copy differs from it."""

    def __init__(self, pod: Json, differences: Mapping[str, str], setup: RehearsalSetup) -> None:
        self._pod, self._setup, self._differences = pod, setup, differences
        self._data = {path: f"it does not see the live data in {path}" for path in sorted(setup.live_data)}
        self._components = components_of(pod, lambda path: read_bytes(str(copy_of(path))))

    def doubts(self, spec: Json) -> list[str]:
        """Says what a container may miss. A program that keeps the data starts anew without it, but no other does."""
        keepers = [one.line.container for one in self._components if one.data_marks]
        missed = {**self._differences, **({} if any(spec is one for one in keepers) else self._data)}
        # What one container lacks, it cannot hand to the next.
        specs = [spec] if keepers else [one for _, one in containers_of(self._pod)]
        sources = [source for one in specs for source in self._sources(one)]
        return [doubt for path, doubt in missed.items() if _overlap([path], sources)]

    def named_file(self, spec: Json, error: str) -> str:
        """Names a file in an error that the host has, and that the rehearsal leaves out or empties."""
        mounts = Mounts(self._pod, spec)
        for path in map(os.path.realpath, filter(None, map(mounts.host_path, PATH.findall(error)))):
            is_hidden = any(is_below(path, top) for top in (*self._differences, *self._data))
            if is_hidden and path not in self._setup.files and _size(path) and not _size(str(copy_of(path))):
                return f"it does not see the host's {path}"
        return ""

    def unknown_token(self, lines: Sequence[str]) -> str:
        """A certificate counts on a scratch API server as on the real one, but a token may need a stored object."""
        if any(one.may_send_token for one in self._components) and any(map(UNAUTHORIZED.search, lines)):
            return "a scratch API server does not know the cluster's tokens"
        return ""

    def is_dispensable(self, spec: Json) -> bool:
        """Tells whether a container works on the live data, and writes to no other volume that the rest can see."""
        if not _overlap(self._sources(spec), self._data):
            return False
        written = [one for one in self._sources(spec, True) if not any(is_below(one, top) for top in self._data)]
        others = (other for _, other in containers_of(self._pod) if other is not spec)
        return not any(_overlap(written, self._sources(other)) for other in others)

    def _sources(self, spec: Json, only_writable: bool = False) -> Iterator[str]:
        """Yields the host path of each of its volumes, or the name of one that has none."""
        for mount in Mounts(self._pod, spec).all():
            if not (only_writable and mount.entry.get("readOnly")):
                path = mount.source or mount.volume.get("hostPath", {}).get("path")
                yield os.path.realpath(path) if path else mount.entry["name"]


def _overlap(paths: Iterable[str], others: Iterable[str]) -> bool:
    others = list(others)
    return any(is_below(path, other) or is_below(other, path) for path in paths for other in others)


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
