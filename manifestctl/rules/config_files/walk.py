"""Follows a command line to the files that it names, and on to those that the configs among them name."""

import posixpath
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from manifestctl.pod.command_line import Flag
from manifestctl.pod.mounts import Mount, Mounts, clean
from manifestctl.rules.config_files.config import ConfigReader
from manifestctl.rules.config_files.file import ConfigFile
from manifestctl.rules.config_files.kinds import kind_of_flag, role_of_flag, role_of_kind
from manifestctl.rules.config_files.references import Reference, references
from manifestctl.rules.control_plane.host_files import follow_links
from manifestctl.rules.control_plane.inspection import Inspection
from manifestctl.rules.control_plane.paths import MOST_PATHS, PATH_MAX, named_paths


class NamedFile(NamedTuple):
    """`path` is the container's, after any links. `parent` names it; without one, `flag` itself does.

    `host_path` is None where no hostPath volume covers it, and `file` is set for a config that could be read.
    """

    flag: Flag
    reference: Reference
    path: str
    mount: Mount | None
    host_path: str | None
    parent: "NamedFile | None"
    file: ConfigFile | None


def named_files(inspection: Inspection) -> Iterator[NamedFile]:
    """Yields each file before those that it names. A config names only later kinds, so no loop can form."""
    walk = _Walk(inspection)
    found = (
        file
        for flag, role, written in named_paths(inspection)
        if role == "reads"
        for file in walk.follow(flag, _reference(inspection, flag, written), None)
    )
    return islice(found, MOST_PATHS)


def _reference(inspection: Inspection, flag: Flag, written: str) -> Reference:
    kind = kind_of_flag(inspection.program, flag.name)
    if kind:
        return Reference(flag.value_field, written, role_of_kind(kind), kind)
    is_sni_certificate = flag.name == "tls-sni-cert-key" and (flag.value or "").lstrip().startswith(written)
    return Reference(flag.value_field, written, role_of_flag("cert" if is_sni_certificate else flag.name))


class _Walk:
    def __init__(self, inspection: Inspection) -> None:
        line, version = inspection.line, inspection.table.version
        self.host, self.mounts = inspection.subject.host, Mounts(inspection.subject.pod, line.container)
        minor = version[1] if version else inspection.subject.release.minor
        self.reader = ConfigReader(line.program, minor, line, bool(line.build and not line.build.suffix))
        self.parsed: dict[tuple[object, ...], ConfigFile | None] = {}

    def follow(
        self, flag: Flag, reference: Reference, parent: NamedFile | None, folder: str = ""
    ) -> Iterator[NamedFile]:
        written = posixpath.join(folder, reference.path) if reference.is_beside else reference.path
        written = self.mounts.absolute(written[:PATH_MAX])
        path = clean(follow_links(self.host, written, self.mounts))
        mount = self.mounts.covering(path)
        host_path = mount.on_host(path) if mount else None
        named = NamedFile(flag, reference, path, mount, host_path, parent, self._parse(host_path, reference))
        yield named
        for _, config in named.file.configs() if named.file else ():
            for inner in references(config):
                yield from self.follow(flag, inner, named, posixpath.dirname(written))

    def _parse(self, host_path: str | None, reference: Reference) -> ConfigFile | None:
        if host_path is None or reference.kind is None:
            return None
        key = (host_path, reference.kind, reference.is_in_use)
        if key not in self.parsed:
            content = self.host.read(host_path)
            is_read = content is not None
            self.parsed[key] = ConfigFile(content or b"", reference.kind, self.reader, key[2]) if is_read else None
        return self.parsed[key]
