"""Says what runs from a set of files, and what a change to them starts, stops or restarts. It touches no file."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from manifestctl.enums import StrEnum
from manifestctl.findings import Json
from manifestctl.kubelet.identity import container_identities, fingerprint
from manifestctl.kubelet.manifest import Manifest
from manifestctl.kubelet.releases import Release

File = TypeVar("File")


class PodAction(StrEnum):
    """What a change does to a pod. Only a change to a host file can make it RELOAD."""

    START = "start"
    STOP = "stop"
    RESTART = "restart"
    RELOAD = "reload"
    NONE = "none"


class PodFile(NamedTuple):
    """A decoded pod, with the name of its file and the release of the kubelet that reads it."""

    name: str
    pod: Json
    release: Release

    @property
    def uid(self) -> str:
        """Stands for the pod's uid. One that the kubelet computes takes in the file's name."""
        return self.pod["metadata"].get("uid") or f"{fingerprint(self.pod, self.release)} {self.name}"


class Transition(NamedTuple):
    """One pod, `namespace/name`, before and after a change. A side is None where it does not run."""

    pod: str
    old: PodFile | None
    new: PodFile | None

    @property
    def action(self) -> PodAction:
        """What the kubelet does by itself. It removes and adds a pod whose file is renamed, whatever its uid."""
        old, new = self.old, self.new
        if not (old and new):
            return PodAction.START if new else PodAction.STOP
        if old.name != new.name or not self.keeps_uid:
            return PodAction.RESTART
        is_same = container_identities(old.pod, new.release) == container_identities(new.pod, new.release)
        return PodAction.NONE if is_same else PodAction.RESTART

    @property
    def keeps_uid(self) -> bool:
        return self.old is not None and self.new is not None and self.old.uid == self.new.uid

    @property
    def is_update(self) -> bool:
        """Whether the pod changes under the same uid, so that only a forced restart applies all of the change.

        Besides a fixed uid, the kubelet's hash misses where the items of a list are split: `a b` or `a`, `b`.
        """
        if not (self.old and self.new and self.keeps_uid):
            return False
        old, new = self.old.pod, self.new.pod
        return old != new if new["metadata"].get("uid") else _command_lines(old) != _command_lines(new)


class ManifestSet:
    """One directory's files as a rescan finds them. `files` gives each name's content, or None for no file.

    `manifests` has them by name, in the order of reading. `running` has each pod that runs by its `namespace/name`,
    and `shadowed` maps each file that loses to the one that wins.
    """

    def __init__(self, files: Mapping[str, bytes | Manifest | None], release: Release, node_name: str) -> None:
        self._release, self._node_name = release, node_name
        self.manifests = {
            name: content if isinstance(content, Manifest) else Manifest(content, release, node_name)
            for name in in_reading_order(files)
            if (content := files[name]) is not None and not name.startswith(".")
        }
        pods = {name: manifest.name for name, manifest in self.manifests.items() if manifest.name}
        winning = winners((pod, name) for name, pod in pods.items())
        self.shadowed = {name: winning[pod] for name, pod in pods.items() if winning[pod] != name}
        # A file with the mirror annotation can win, and then nothing runs.
        self.running = {
            pod: PodFile(name, self.manifests[name].pod, release)
            for pod, name in winning.items()
            if self.manifests[name].verdict == "accepted"
        }

    def with_files(self, files: Mapping[str, bytes | None]) -> "ManifestSet":
        """Returns the set after these files are written or removed. The others are not parsed again."""
        return ManifestSet({**self.manifests, **files}, self._release, self._node_name)

    def transitions(self, after: "ManifestSet") -> list[Transition]:
        """Returns the pods that run from another file or another content in `after`, sorted by name."""
        names = sorted({*self.running, *after.running})
        every = (Transition(pod, self.running.get(pod), after.running.get(pod)) for pod in names)
        return [one for one in every if one.old != one.new]


def in_reading_order(names: Iterable[str]) -> list[str]:
    """Sorts file names as a rescan does: by their bytes."""
    return sorted(names, key=os.fsencode)


def winners(files: Iterable[tuple[str | None, File]]) -> dict[str, File]:
    """Picks the file that counts for each pod: the last. `files` are in reading order, each after its pod's name."""
    return {pod: file for pod, file in files if pod}


def _command_lines(pod: Json) -> list[tuple[object, object]]:
    containers = (*pod["spec"].get("initContainers", ()), *pod["spec"].get("containers", ()))
    return [(container.get("command"), container.get("args")) for container in containers]
