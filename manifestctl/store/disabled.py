"""Disabled manifests."""

from pathlib import Path

from manifestctl.store.files import discard, visible_names, write_whole
from manifestctl.store.state import Store


class DisabledManifests:
    """Keeps each as a plain file under its own name."""

    def __init__(self, store: Store) -> None:
        store.check()
        self.store = store

    def names(self) -> list[str]:
        return visible_names(self.store.root / "disabled")

    def path(self, name: str) -> Path:
        return self.store.root / "disabled" / name

    def content(self, name: str) -> bytes | None:
        return self.path(name).read_bytes() if name in self.names() else None

    def contents(self) -> dict[str, bytes]:
        return {name: self.path(name).read_bytes() for name in self.names()}

    def put(self, name: str, content: bytes) -> None:
        write_whole(self.store.folder("disabled") / name, content)

    def drop(self, name: str) -> None:
        discard(self.path(name))
