"""Where the state of one manifest directory is kept. docs/formats.md describes what is inside."""

import os
from pathlib import Path

from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.store.files import discard, make_private, require_private, visible_names, write_whole

NAME = ".manifestctl"
OWNER = ".manifest-directory"
NODE_SNAPSHOT, EXPORT_RECORD = "snapshot.json", "patches.json"


def is_host_file(name: str) -> bool:
    """A managed file goes by its file name if it is a manifest, and otherwise by its absolute path."""
    return name.startswith("/")


class Store:
    """Making one touches nothing.

    `home` follows from the directory's real path alone, and holds what every writer must agree on: the lock, the
    guards' claims and staged files. `root` holds what is stored, and is `home` unless `state_dir` moves it.
    """

    def __init__(self, directory: str, state_dir: str | None = None) -> None:
        self.directory = Path(os.path.realpath(directory))
        self.state_dir = os.path.abspath(state_dir) if state_dir else None
        self.home = _home_of(self.directory)
        self.root = Path(self.state_dir) if self.state_dir else self.home

    def _folders(self) -> list[Path]:
        above = [self.home.parent] if self.home.parent.name == NAME else []
        return [*above, self.home, *([self.root] if self.state_dir else [])]

    def check(self) -> None:
        """Refuses state that someone else could have tampered with. Creates nothing."""
        for folder in self._folders():
            if os.path.lexists(folder):
                require_private(folder)
        if self.root == self.directory:
            raise UsageError("the state directory cannot be the manifest directory")
        if self.state_dir and os.path.exists(marker := self.root / OWNER):
            self._require_ours(os.fsdecode(marker.read_bytes()))

    def _require_ours(self, served: str) -> None:
        """Two directories that shared a history would be rolled back to each other's files."""
        if served != str(self.directory):
            hint = f"choose another --state-dir; if the manifests have moved, delete {self.root / OWNER}"
            raise ManifestctlError(f"the state directory {self.root} is that of {served}", hint)

    def prepare(self, root_only: bool = False) -> None:
        self.check()
        for folder in [self.root] if root_only else self._folders():
            try:
                folder.parent.mkdir(parents=True, exist_ok=True)
                # A --state-dir such as /var/lib must keep its mode. What we make inside it is private in any case.
                if folder in (self.home, self.home.parent) or not _has_other_uses(folder):
                    _hide_from_git(make_private(folder))
                if folder == self.root != self.home and not (folder / OWNER).exists():
                    write_whole(folder / OWNER, bytes(self.directory))
            except OSError as error:
                hint = "try sudo" if isinstance(error, PermissionError) else ""
                message = f"cannot create {folder}: {describe(error)}; nothing was changed"
                raise ManifestctlError(message, hint) from None

    def folder(self, *names: str) -> Path:
        """A private folder below `root`, created if need be."""
        folder = self.root
        for name in names:
            folder = make_private(folder / name)
        return folder


def _has_other_uses(folder: Path) -> bool:
    ours = {"history", "files", "drafts", "disabled", "etcd-snapshots", "errors.log", NODE_SNAPSHOT, EXPORT_RECORD}
    return not set(visible_names(folder)) <= ours


def _hide_from_git(folder: Path) -> None:
    with open(os.open(folder / ".gitignore", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as file:
        if not os.fstat(file.fileno()).st_size:
            file.write(b"*\n")


def _home_of(directory: Path) -> Path:
    """Beside the directory; inside it, under a name that the kubelet skips, where only the directory is ours."""
    beside, inside = directory.parent / NAME / directory.name, directory / NAME
    if os.path.lexists(beside) or not os.path.isdir(directory):
        return beside
    nearest = beside.parent if os.path.lexists(beside.parent) else directory.parent
    is_confined = not os.access(nearest, os.W_OK) and os.access(directory, os.W_OK)
    return inside if is_confined or os.path.exists(inside / "lock") else beside


class DisabledManifests:
    """The disabled manifests. Keeps each as a plain file under its own name."""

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
