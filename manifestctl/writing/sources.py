"""Reads the files that a user gives to be installed."""

import os
from collections.abc import Sequence
from pathlib import Path

from manifestctl.document.limits import MAX_BYTES
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.store.reading import read_stream
from manifestctl.writing.model import FileRequest, Workspace


def holding(name: str, content: bytes) -> FileRequest:
    return FileRequest(name, lambda _: content)


def read_source(source: str) -> bytes:
    """`source` is a path, or `-` for standard input."""
    try:
        if source == "-":
            return read_stream(0)
        # Without waiting, since a FIFO may never get a writer. One from `<(...)` already has it.
        with open(os.open(source, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            os.set_blocking(file.fileno(), True)
            return read_stream(file.fileno())
    except OSError as error:
        raise ManifestctlError(f"cannot read {source}: {describe(error)}") from None


def put_requests(workspace: Workspace, puts: Sequence[tuple[str, str]]) -> tuple[FileRequest, ...]:
    """Turns pairs of a host path and its source into requests."""
    requests: dict[str, FileRequest] = {}
    for given, source in puts:
        path, content = os.path.realpath(given), read_source(source)
        if path in requests:
            raise UsageError(f"--put names {path} twice")
        _require_outside(workspace, given, path)
        if not content or len(content) >= MAX_BYTES:
            raise ManifestctlError(f"{source} is {'10 MiB or more' if content else 'empty'}; nothing was changed")
        requests[path] = holding(path, content)
    return tuple(requests.values())


def _require_outside(workspace: Workspace, given: str, path: str) -> None:
    store = workspace.store
    if given.endswith("/") or os.path.isdir(path):
        raise UsageError(f"--put needs the path of a file, and {given} is a directory")
    if store.directory in (Path(path).parent, Path(os.path.realpath(os.path.dirname(given)))):
        raise UsageError(f"{given} is in the manifest directory, where the kubelet takes every file for a pod")
    if os.path.islink(path):
        raise UsageError(f"{given} is a loop of symbolic links")
    if any(Path(path).is_relative_to(os.path.realpath(folder)) for folder in (store.home, store.root)):
        raise UsageError(f"{given} is in the state directory")
