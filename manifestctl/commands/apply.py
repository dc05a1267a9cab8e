"""Installs a file from elsewhere."""

import os

from manifestctl.checking.file import read_manifest
from manifestctl.checking.names import EXTENSIONS, contents, file_of_pod, require_file_name
from manifestctl.errors import ManifestctlError, describe
from manifestctl.store.outcomes import Action
from manifestctl.store.reading import is_visible, read_stream
from manifestctl.writing.model import FileRequest, Request, Workspace


def apply_request(workspace: Workspace, source: str, file_name: str | None) -> Request:
    """`source` is a path, or `-` for standard input."""
    content = _read(source)
    _require_directory(workspace)
    name = _choose_name(workspace, os.path.basename(source), content) if file_name is None else file_name
    return Request(Action.APPLY, (FileRequest(require_file_name(name), lambda _: content),))


def _read(source: str) -> bytes:
    try:
        if source == "-":
            return read_stream(0)
        # Without waiting, since a FIFO may never get a writer. One from `<(...)` already has it.
        with open(os.open(source, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            os.set_blocking(file.fileno(), True)
            return read_stream(file.fileno())
    except OSError as error:
        raise ManifestctlError(f"cannot read {source}: {describe(error)}") from None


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
