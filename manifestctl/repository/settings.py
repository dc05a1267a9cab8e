"""`.manifestctl.yaml`: a repository's settings for `validate`."""

import os
from typing import TYPE_CHECKING, NamedTuple

from manifestctl.errors import UsageError
from manifestctl.store.reading import read_settings_file

if TYPE_CHECKING:
    from manifestctl.document.document import Document

FILE_NAME = ".manifestctl.yaml"
KEYS = (
    "version",
    "kubernetesVersion",
    "nodeName",
    "ignore",
    "schemas",
    "exclude",
    "strict",
    "paths",
    "recursive",
    "discover",
)


class RepositorySettings(NamedTuple):
    versions: tuple[str, ...] = ()
    node_name: str | None = None
    ignore: tuple[str, ...] = ()
    schemas: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    strict: bool = False
    paths: tuple[str, ...] = ()
    recursive: bool = False
    discover: bool = False


def find_config() -> str | None:
    """Looks in the working directory, and above it only within its git repository, where no stranger writes."""
    try:
        folders = folders_up_to_root(os.getcwd())
    except OSError:
        return None
    return next((path for folder in folders if os.path.exists(path := os.path.join(folder, FILE_NAME))), None)


def folders_up_to_root(folder: str) -> list[str]:
    """Returns an absolute folder, and those above it up to the top of its git repository, if it is in one."""
    folders = [folder]
    while not os.path.lexists(os.path.join(folders[-1], ".git")):
        if (parent := os.path.dirname(folders[-1])) == folders[-1]:
            return [folder]
        folders.append(parent)
    return folders


def in_repository(path: str) -> str:
    """Returns the path from the top of the git repository that we work in, else from the working directory.

    Code scanning and annotations find a file only by such a path. One outside both stays as it is.
    """
    top = os.path.join(folders_up_to_root(os.getcwd())[-1], "")
    real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return real.removeprefix(top) if real.startswith(top) and path != "-" else os.path.normpath(path)


def load_config(path: str | None) -> RepositorySettings:
    if path is None or (document := read_settings_file(path)).value is None:
        return RepositorySettings()
    settings = document.value
    if not isinstance(settings, dict):
        raise UsageError(f"{path} must be a mapping", f"its keys are {', '.join(KEYS)}")
    if (version := _words(path, document, "version")) not in ((), ("1",)):
        is_later = len(version) == 1 and version[0].isdecimal() and version[0] != "0"
        hint = "upgrade manifestctl" if is_later else "write version: 1; the release of Kubernetes is kubernetesVersion"
        raise UsageError(f"{path} has a format version other than 1", hint)
    for key in settings.keys() - KEYS:
        raise UsageError(
            f"{path}:{document.locate((key,)).line}: unknown key {key!r}", f"the keys are {', '.join(KEYS)}"
        )
    recursive, discover = _switch(path, document, "recursive"), _switch(path, document, "discover")
    names = _words(path, document, "paths") or (".",) * discover
    return RepositorySettings(
        versions=_words(path, document, "kubernetesVersion"),
        node_name=next(iter(_words(path, document, "nodeName")), None),
        ignore=_words(path, document, "ignore"),
        schemas=tuple(os.path.join(os.path.dirname(path), name) for name in _words(path, document, "schemas")),
        exclude=_words(path, document, "exclude"),
        strict=_switch(path, document, "strict"),
        paths=tuple(os.path.relpath(os.path.join(os.path.dirname(path), name)) for name in names),
        recursive=recursive,
        discover=discover,
    )


def _switch(path: str, document: "Document", key: str) -> bool:
    if not isinstance(value := document.value.get(key, False), bool):
        raise UsageError(f"{path}:{document.locate((key,)).line}: {key} must be true or false")
    return value


def _words(path: str, document: "Document", key: str) -> tuple[str, ...]:
    """A word or a list of words, as written: the number 1.30 must not become release 1.3."""
    if document.value.get(key) is None or (node := document.node((key,))) is None:
        return ()
    items = [item.target for item in (node.target.children if node.target.kind == "sequence" else [node])]
    if any(item.kind != "scalar" for item in items):
        raise UsageError(f"{path}:{document.locate((key,)).line}: {key} must be a word or a list of words")
    return tuple(item.word for item in items)
