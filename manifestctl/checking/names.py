"""Finds the file that NAME means: a file name, a path, a pod's name or its mirror pod's."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from manifestctl.checking.directory import listing
from manifestctl.errors import ManifestctlError, UsageError
from manifestctl.kubelet.leftovers import EXTENSIONS, looks_like_copy
from manifestctl.kubelet.manifest import Manifest
from manifestctl.node.discovery.site import Site, find_site, same_place
from manifestctl.store.reading import is_visible, read_entry
from manifestctl.store.revisions import Timeline, removed_manifests, timeline_of
from manifestctl.store.state import Store
from manifestctl.suggestions import nearest

POD_KIND = re.compile(rb"""kind["']?\s*:\s*["']?Pod\b""")
HOST_FILE_MARK = re.compile(rb"""-----BEGIN |kind["']?\s*:\s*["']?(?:Policy|\w*Config(?:uration)?)\b""")


class NotFound(ManifestctlError):
    """No file goes by that name."""


class Candidate(NamedTuple):
    file: str
    namespace: str
    pod: str


def directory_of(name: str, directory: str | None) -> str | None:
    """Returns the directory for `find_site`: `directory` if given, else that of the manifest which a path names."""
    if directory or not _is_path(name) or host_path(find_site(), name, is_given=False):
        return directory
    return os.path.dirname(os.path.abspath(name))


def host_path(site: Site, name: str, is_given: bool = True) -> str | None:
    """Returns the real path of the host file that NAME means, or None where it means a manifest.

    Outside the site's directory, a path is a host file unless it holds a pod. Away from a node, and with no directory
    given, only a config or a certificate is one, since a manifest may be too broken to be told.
    """
    folder = os.path.dirname(os.path.abspath(name))
    if not _is_path(name) or "\0" in name or same_place(folder, site.directory):
        return None
    content = b""
    with suppress(OSError):
        content = read_entry(name).content
    if POD_KIND.search(content) or os.path.isdir(name) or os.path.isdir(Store(folder).home):
        return None
    return os.path.realpath(name) if is_given or site.owner or HOST_FILE_MARK.search(content) else None


def resolve_any(site: Site, name: str, absent: Mapping[str, bytes] | None = None) -> str:
    """Like `resolve`, for the commands that also take the path of a host file."""
    return host_path(site, name) or resolve(site, name, absent)


def resolve(site: Site, name: str, absent: Mapping[str, bytes] | None = None, prefer_absent: bool = False) -> str:
    """The name of the file in `site.directory`, which may be broken.

    `absent` offers files that are not in the directory, with their last content. Of several files that define one
    pod, this is the one that looks like the original, which need not be the one that wins.
    """
    if _is_path(name) and same_place(os.path.dirname(name) or "/", site.directory):
        name = os.path.basename(name)
    present = dict(contents(site.directory))
    if name in present or name in (absent or {}):
        return name
    for files in (absent or {}, present) if prefer_absent else (present, absent or {}):
        if found := _by_pod(site, name, files) or _by_stem(site, name, files):
            return found
    raise _not_found(site, name, [*present, *(absent or {})])


def find_timeline(site: Site, store: Store, name: str) -> Timeline:
    """Returns the revisions of the file that NAME means, which may have been taken out."""
    return timeline_of(store, resolve_any(site, name, removed_manifests(store)))


def file_of_pod(site: Site, pod: str) -> str | None:
    """The file that defines `namespace/name`, or did so before it was broken."""
    files = dict(contents(site.directory))
    wrecks = {file: content for file, content in files.items() if not _candidate(site, file, content).pod}
    return _by_pod(site, pod, files) or _by_stem(site, pod.partition("/")[2], wrecks)


def require_file_name(name: str) -> str:
    """A name for a new manifest."""
    if not name or "/" in name or "\0" in name or len(os.fsencode(name)) > 255:
        raise UsageError(
            f"{name!r} is not a file name", "give a plain name, such as web.yaml; --dir says where it goes"
        )
    if not is_visible(name):
        raise UsageError(f"the kubelet skips {name!r}, because it starts with a dot")
    return name


def original_of(files: list[str], pod: str) -> str:
    """Among files that define the pod, the one that the others were most likely copied from."""
    return min(files, key=lambda file: (_stem(file) != pod, looks_like_copy(file), len(file), file))


def contents(directory: str) -> Iterator[tuple[str, bytes]]:
    """Every visible name but directories, with no content where there is none to read."""
    for name in filter(is_visible, listing(directory)):
        path, content = os.path.join(directory, name), b""
        with suppress(OSError):
            content = read_entry(path).content
        if not os.path.isdir(path):
            yield name, content


def _is_path(name: str) -> bool:
    """`kube-system/etcd` is a pod, unless there is such a directory."""
    return "/" in name and (name.startswith(("/", ".")) or os.path.isdir(os.path.dirname(name)))


def _by_pod(site: Site, name: str, files: Mapping[str, bytes]) -> str | None:
    namespace, _, wanted = name.rpartition("/")
    candidates = [_candidate(site, file, content) for file, content in files.items()]
    for pod in filter(None, (wanted, wanted.removesuffix(f"-{site.node_name}"))):
        matches = [each for each in candidates if each.pod == pod and namespace in ("", each.namespace)]
        if len(spaces := sorted({each.namespace for each in matches})) > 1:
            choices = " or ".join(f"{space}/{pod}" for space in spaces)
            raise UsageError(f"several pods are called {pod}", f"say {choices}, or give the file's name")
        if matches:
            # A file too broken to name its pod is still the one to mend, rather than its backup.
            wrecks = [each.file for each in candidates if not each.pod and _stem(each.file) == pod]
            return original_of([each.file for each in matches] + wrecks, pod)
    return None


def _by_stem(site: Site, name: str, files: Mapping[str, bytes]) -> str | None:
    stems = (name, name.removesuffix(f"-{site.node_name}"))
    return next((stem + end for stem in stems for end in EXTENSIONS if stem + end in files), None)


def _stem(file: str) -> str:
    return os.path.splitext(file)[0] if file.endswith(EXTENSIONS) else ""


def _candidate(site: Site, file: str, content: bytes) -> Candidate:
    metadata = Manifest(content, site.release, site.node_name).pod.get("metadata") or _scraped(content)
    return Candidate(file, metadata.get("namespace") or "default", metadata.get("name", ""))


def _scraped(content: bytes) -> dict[str, str]:
    """The name and namespace in text that does not parse."""
    block = re.search(r"^metadata: *\r?\n(( +).*\n(?:[ \t#].*\n|\r?\n)*)", content.decode(errors="replace"), re.M)
    return dict(re.findall(rf"^{block[2]}(name|namespace): *[\"']?([\w.-]+)", block[1], re.M)) if block else {}


def _not_found(site: Site, name: str, files: list[str]) -> NotFound:

    if _is_path(name):
        return NotFound(f"{name} is not in {site.directory}", "manifestctl apply -f installs a file from elsewhere")
    near = nearest(name, [*files, *filter(None, map(_stem, files))], 0.6)
    there = f"there is {', '.join(files[:8])}{', ...' if files[8:] else ''}" if files else "the directory is empty"
    return NotFound(f"no manifest or pod {name!r} in {site.directory}", f"did you mean {near}?" if near else there)
