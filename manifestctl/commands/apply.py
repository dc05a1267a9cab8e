"""Installs a file from elsewhere."""

import os
from collections.abc import Sequence

from manifestctl.checking.file import read_manifest
from manifestctl.checking.names import EXTENSIONS, contents, file_of_pod, require_file_name
from manifestctl.errors import ManifestctlError, UsageError
from manifestctl.store.outcomes import Action
from manifestctl.store.reading import is_visible
from manifestctl.writing.model import Request, Workspace
from manifestctl.writing.sources import holding, put_requests, read_source


def apply_request(
    workspace: Workspace, source: str | None, file_name: str | None, puts: Sequence[tuple[str, str]] = ()
) -> Request:
    """`source` is a path, or `-` for standard input. Without one, only the host files in `puts` are written."""
    if source is None and (file_name or not puts):
        raise UsageError("give a manifest with -f" + ("" if file_name else ", or a file with --put"))
    files = put_requests(workspace, puts)
    if source is None:
        return Request(Action.APPLY, files)
    content = read_source(source)
    _require_directory(workspace)
    name = _choose_name(workspace, os.path.basename(source), content) if file_name is None else file_name
    return Request(Action.APPLY, (holding(require_file_name(name), content), *files))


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
