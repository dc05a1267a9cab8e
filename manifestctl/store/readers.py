"""Remembers for which pods a host file was written, where nothing in their manifests names it."""

from collections.abc import Iterable
from contextlib import suppress

from manifestctl.errors import ManifestctlError
from manifestctl.store.files import read_record, write_record
from manifestctl.store.state import Store

# It is beside the lock, so that every command finds it whatever its --state-dir.
RECORD = "readers.json"


def files_put_for(directory: str, pod: str) -> list[str]:
    with suppress(OSError, ManifestctlError):
        return _files_by_pod(Store(directory)).get(pod, [])
    return []


def add_readers(store: Store, path: str, pods: Iterable[str]) -> None:
    """Needs the lock."""
    known = _files_by_pod(store)
    if added := {pod: sorted([*known.get(pod, ()), path]) for pod in pods if path not in known.get(pod, ())}:
        write_record(store.home / RECORD, {"pods": known | added})


def _files_by_pod(store: Store) -> dict[str, list[str]]:
    pods = (read_record(store.home / RECORD) or {}).get("pods")
    lists = pods.items() if isinstance(pods, dict) else ()
    return {pod: [path for path in paths if isinstance(path, str)] for pod, paths in lists if isinstance(paths, list)}
