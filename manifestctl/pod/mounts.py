"""Maps a path inside a container to the volume and the host path behind it."""

import posixpath
from collections.abc import Callable

from manifestctl.findings import FieldPath, Json


class Mount:
    """`target` is the path in the container, without a slash at its end. `field` is the volume's.

    `source_type` is the hostPath's type, unless a subPath picks something inside it.
    """

    def __init__(self, target: str, entry: Json, volume: Json, field: FieldPath) -> None:
        self.target, self.entry, self.volume, self.field = target, entry, volume, field
        has_subpath = entry.get("subPath") or entry.get("subPathExpr")
        self.source_type: str = "" if has_subpath else volume.get("hostPath", {}).get("type", "")

    @property
    def source(self) -> str | None:
        """Returns the host path that is mounted at `target`; None for other volumes, and where a variable decides."""
        path = self.volume.get("hostPath", {}).get("path")
        if not path or "subPathExpr" in self.entry:
            return None
        return clean(f"{path}/{self.entry['subPath']}" if "subPath" in self.entry else path)

    def on_host(self, path: str) -> str | None:
        source = self.source
        return None if source is None else clean(source + path[len(self.target) :])


class Mounts:
    def __init__(self, pod: Json, container: Json) -> None:
        volumes = list(enumerate(pod["spec"].get("volumes", ())))
        self._volumes = {volume.get("name"): (volume, ("spec", "volumes", at)) for at, volume in reversed(volumes)}
        self._folder = container.get("workingDir") or "/"
        entries = container.get("volumeMounts", ())
        self._entries = {clean(entry["mountPath"]).rstrip("/"): entry for entry in entries if "mountPath" in entry}
        self._found: dict[str, Mount] = {}

    def absolute(self, path: str) -> str:
        return clean(path if path[:1] == "/" else f"/{self._folder}/{path}")

    def covering(self, path: str) -> Mount | None:
        """Returns the innermost mount at or above an absolute, clean path."""
        while path not in self._entries:
            if not path:
                return None
            path = path.rpartition("/")[0]
        return self._mount(path)

    def host_path(self, written: str) -> str:
        """Returns where a path of the container lies on the host, or an empty string if no hostPath is behind it."""
        path = self.absolute(written)
        mount = self.covering(path) if written else None
        return (mount and mount.on_host(path)) or ""

    def container_path(self, path: str, resolve: Callable[[str], str]) -> str | None:
        """Returns where the container sees the host's real `path`, if a mounted folder holds it."""
        for mount in self.all():
            folder = f"{resolve(mount.source).rstrip('/')}/" if mount.source else None
            if folder and path.startswith(folder):
                inside = f"{mount.target}/{path.removeprefix(folder)}"
                if self.covering(inside) is mount:
                    return inside
        return None

    def all(self) -> list[Mount]:
        return [self._mount(target) for target in self._entries]

    def _mount(self, target: str) -> Mount:
        if target not in self._found:
            entry = self._entries[target]
            self._found[target] = Mount(target, entry, *self._volumes.get(entry.get("name"), ({}, ())))
        return self._found[target]


def clean(path: str) -> str:
    """Makes a path absolute and resolves `.` and `..`, as the runtime does with a mount's path."""
    if "//" in path or "/." in path or path[-1:] == "/" or path[:1] != "/":
        return posixpath.normpath("/" + path.lstrip("/"))
    return path
