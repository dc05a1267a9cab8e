"""Installs files from elsewhere."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.checking.file import read_manifest
from manifestctl.checking.names import contents, file_of_pod, require_file_name
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.kubelet.leftovers import EXTENSIONS
from manifestctl.store.outcomes import Action
from manifestctl.store.reading import is_visible
from manifestctl.writing.model import FileRequest, Request, Workspace
from manifestctl.writing.series import with_host_files
from manifestctl.writing.sources import holding, put_requests, read_source


class Sources(NamedTuple):
    """The manifests to install, and what a directory holds besides, each with the reason why it is left out."""

    files: list[str]
    left: list[tuple[str, str]]


def find_sources(given: Sequence[str]) -> Sources:
    """Each of `given` is a file, a directory, or `-` for standard input."""
    sources = Sources([], [])
    for source in given:
        found = _in_directory(source) if source != "-" and os.path.isdir(source) else Sources([source], [])
        sources.files.extend(found.files)
        sources.left.extend(found.left)
    return sources


def apply_requests(
    workspace: Workspace, sources: Sequence[str], file_name: str | None, puts: Sequence[tuple[str, str]] = ()
) -> list[Request]:
    """Returns a request for each manifest. Without a manifest, one request writes the host files in `puts`."""
    if not sources and (file_name or not puts):
        raise UsageError("give a manifest with -f" + ("" if file_name else ", or a file with --put"))
    if len(sources) > 1 and file_name is not None:
        raise UsageError(f"--name is for one file, and there are {len(sources)}")
    if [*sources, *(source for _, source in puts)].count("-") > 1:
        raise UsageError("standard input can be read only once")
    files = put_requests(workspace, puts)
    if not sources:
        return [Request(Action.APPLY, files)]
    manifests = {source: read_source(source) for source in sources}
    _require_directory(workspace)
    requests = [Request(Action.APPLY, (file,)) for file in _named(workspace, manifests, file_name)]
    return with_host_files(workspace, requests, files)


def _in_directory(folder: str) -> Sources:
    try:
        paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if is_visible(name)]
    except OSError as error:
        raise ManifestctlError(f"cannot read {folder}: {describe(error)}") from None
    left = {
        path: f"its name ends in none of {', '.join(EXTENSIONS)}" for path in paths if not path.endswith(EXTENSIONS)
    }
    left |= {path: "it is a directory" for path in paths if os.path.isdir(path)}
    if len(left) == len(paths):
        raise UsageError(f"{folder} holds no manifest", f"a manifest's name ends in {' or '.join(EXTENSIONS)}")
    return Sources([path for path in paths if path not in left], sorted(left.items()))


def _named(workspace: Workspace, manifests: dict[str, bytes], file_name: str | None) -> list[FileRequest]:
    """Gives each manifest its name in the directory, and refuses two of which one would replace the other."""
    by_pod: dict[str, str] = {}
    by_name: dict[str, str] = {}
    for source, content in manifests.items():
        name = _choose_name(workspace, os.path.basename(source), content) if file_name is None else file_name
        if (pod := read_manifest(content, workspace.policy).name) and by_pod.setdefault(pod, source) != source:
            raise UsageError(f"{by_pod[pod]} and {source} both define {pod}")
        if by_name.setdefault(require_file_name(name), source) != source:
            raise UsageError(f"{by_name[name]} and {source} would both become {name}", "rename one of them")
    return [holding(name, manifests[source]) for name, source in by_name.items()]


def _require_directory(workspace: Workspace) -> None:
    """A kubelet's own directory is created when it is first needed. Any other absent one is more likely a slip."""
    if os.path.lexists(workspace.site.directory):
        return
    if workspace.options.dry_run or not workspace.site.owner:
        raise ManifestctlError(
            f"there is no directory {workspace.site.directory}", "create it, or name another with --dir"
        )
    os.makedirs(workspace.site.directory, 0o755)


def _choose_name(workspace: Workspace, given: str, content: bytes) -> str:
    """The file that defines the pod already, so that no duplicate arises; else the source's name; else the pod's."""
    manifest = read_manifest(content, workspace.policy)
    pod = manifest.pod.get("metadata", {}).get("name", "")
    files = {name: read_manifest(text, workspace.policy).name for name, text in contents(workspace.site.directory)}
    if given in files and files[given] in (manifest.name, None):
        return given
    if manifest.name and (same := file_of_pod(workspace.site, manifest.name)):
        return same
    if given.endswith(EXTENSIONS) and is_visible(given):
        return given
    if not manifest.name:
        return "stdin.yaml" if given == "-" else given.lstrip(".")
    derived = f"{pod[:240]}.yaml"
    if files.get(derived):
        raise ManifestctlError(f"{derived} defines another pod, {files[derived]}", "choose a file name with --name")
    return derived
