"""`.manifestctl.yaml`: a repository's settings for `validate`."""

import os
from typing import TYPE_CHECKING, NamedTuple

from manifestctl.errors import UsageError
from manifestctl.store.settings_file import read_settings_file

if TYPE_CHECKING:
    from manifestctl.document.document import Document

FILE_NAME = ".manifestctl.yaml"
KEYS = ("version", "kubernetesVersion", "nodeName", "ignore", "schemas", "exclude", "strict")


class Config(NamedTuple):
    versions: tuple[str, ...] = ()
    node_name: str | None = None
    ignore: tuple[str, ...] = ()
    schemas: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    strict: bool = False


def find_config() -> str | None:
    """In the working directory, or above it within its git repository: no stranger's /tmp/.manifestctl.yaml."""
    try:
        folders = [os.getcwd()]
    except OSError:
        return None
    while not os.path.lexists(os.path.join(folders[-1], ".git")):
        if (parent := os.path.dirname(folders[-1])) == folders[-1]:
            folders = folders[:1]
            break
        folders.append(parent)
    return next((path for folder in folders if os.path.exists(path := os.path.join(folder, FILE_NAME))), None)


def load_config(path: str | None) -> Config:
    if path is None or (document := read_settings_file(path)).value is None:
        return Config()
    settings = document.value
    if not isinstance(settings, dict):
        raise UsageError(f"{path} must be a mapping", f"its keys are {', '.join(KEYS)}")
    if settings.get("version", 1) != 1:
        raise UsageError(f"{path} has a format version other than 1", "upgrade manifestctl")
    for key in settings.keys() - KEYS:
        raise UsageError(
            f"{path}:{document.locate((key,)).line}: unknown key {key!r}", f"the keys are {', '.join(KEYS)}"
        )
    if not isinstance(strict := settings.get("strict", False), bool):
        raise UsageError(f"{path}:{document.locate(('strict',)).line}: strict must be true or false")
    return Config(
        versions=_words(path, document, "kubernetesVersion"),
        node_name=next(iter(_words(path, document, "nodeName")), None),
        ignore=_words(path, document, "ignore"),
        schemas=tuple(os.path.join(os.path.dirname(path), name) for name in _words(path, document, "schemas")),
        exclude=_words(path, document, "exclude"),
        strict=strict,
    )


def _words(path: str, document: "Document", key: str) -> tuple[str, ...]:
    """A word or a list of words, as written: the number 1.30 must not become release 1.3."""
    if document.value.get(key) is None or (node := document.node((key,))) is None:
        return ()
    items = [item.target for item in (node.target.children if node.target.kind == "sequence" else [node])]
    if any(item.kind != "scalar" for item in items):
        raise UsageError(f"{path}:{document.locate((key,)).line}: {key} must be a word or a list of words")
    return tuple(item.word for item in items)
