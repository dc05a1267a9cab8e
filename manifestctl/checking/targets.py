"""Turns the paths given to `validate` into the files to judge."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from manifestctl.checking.directory import listing, unreadable
from manifestctl.errors import ManifestctlError
from manifestctl.store.reading import is_visible, read_stream

STANDARD_INPUT = "-"


class Selection(NamedTuple):
    recursive: bool = False
    whole_directory: bool = False
    exclude: tuple[str, ...] = ()
    discover: bool = False
    may_be_empty: bool = False

    def excludes(self, path: str) -> bool:
        """Whether `--exclude` matches the path.

        A pattern matches any run of whole names in the path, so `charts` and `*/old/*.md` both work.
        """
        if not self.exclude:
            return False
        padded = f"/{os.path.normpath(path).replace(os.sep, '/')}/"
        return any(fnmatchcase(padded, f"*/{pattern.removeprefix('./').strip('/')}/*") for pattern in self.exclude)


class Target(NamedTuple):
    """One node's directory and its files, or a file that is judged alone. A stream can be read only once."""

    paths: Sequence[str]
    directory: str | None = None
    streamed: bytes | None = None


def find_targets(paths: Sequence[str], selection: Selection) -> Iterator[Target | ManifestctlError]:
    """Yields what `paths` lead to. A path that cannot be read is a result too, so that it hides no other."""
    if selection.whole_directory:
        paths = [
            path if path == STANDARD_INPUT or os.path.isdir(path) else os.path.dirname(path) or "." for path in paths
        ]
    for path in dict.fromkeys(paths):
        if selection.excludes(path):
            continue
        if os.path.isdir(path) and path != STANDARD_INPUT:
            yield from _directories(path, selection)
        elif path == STANDARD_INPUT or (path.startswith(("/dev/", "/proc/")) and _names_a_descriptor(path)):
            yield _stream(path)
        else:
            yield Target((path,))


def _names_a_descriptor(path: str) -> bool:
    """As in `validate <(helm template ...)`. Any other FIFO is a finding, and is never opened."""
    return re.fullmatch(r"/dev/stdin|/(dev|proc/self)/fd/\d{1,6}", path) is not None


def _stream(path: str) -> Target | ManifestctlError:
    name = os.path.basename(path)
    try:
        return Target((path,), streamed=read_stream(int(name) if name.isdecimal() else 0))
    except OSError as error:
        return unreadable(path, error)


def _directories(top: str, selection: Selection) -> Iterator[Target | ManifestctlError]:
    waiting = [top]
    while waiting:
        directory = waiting.pop()
        try:
            members = [os.path.join(directory, name) for name in listing(directory)]
        except ManifestctlError as error:
            yield error
            continue
        members = [path for path in members if not selection.excludes(path)]
        folders = {path: None for path in members if selection.recursive and os.path.isdir(path)}
        yield Target([path for path in members if path not in folders], directory)
        # A link to a folder can lead in a circle.
        waiting += [
            path for path in reversed(folders) if is_visible(os.path.basename(path)) and not os.path.islink(path)
        ]
