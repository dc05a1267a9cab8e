"""Lists the files of a repository that git would not ignore."""

import os
from collections.abc import Iterator, Sequence

from pathspec import GitIgnoreSpec

from manifestctl.checking.directory import unreadable
from manifestctl.checking.targets import Selection
from manifestctl.errors import ManifestctlError
from manifestctl.repository.settings import folders_up_to_root
from manifestctl.store.reading import read_entry

# The patterns of each .gitignore, after the absolute path of its folder. Deeper ones come later.
IgnoreRules = Sequence[tuple[str, GitIgnoreSpec]]


def walk(top: str, selection: Selection) -> Iterator[str | ManifestctlError]:
    """Yields each folder's files in the kubelet's order. Links to folders are not followed."""
    above = reversed(folders_up_to_root(os.path.abspath(top))[1:])
    waiting: list[tuple[str, IgnoreRules]] = [(top, [rule for folder in above for rule in _rules_in(folder)])]
    while waiting:
        folder, rules = waiting.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: os.fsencode(entry.name))
        except OSError as error:
            yield unreadable(folder, error)
            continue
        absolute, folders = os.path.abspath(folder), []
        rules = [*rules, *_rules_in(absolute)]
        for entry in entries:
            path, is_folder = entry.name if folder == "." else entry.path, entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or selection.excludes(path):
                continue
            if _is_ignored(os.path.join(absolute, entry.name) + "/" * is_folder, rules):
                continue
            if is_folder:
                folders.append((path, rules))
            else:
                yield path
        waiting += reversed(folders)


def _rules_in(folder: str) -> IgnoreRules:
    try:
        lines = read_entry(os.path.join(folder, ".gitignore")).content.decode("utf-8-sig", "replace").splitlines()
    except OSError:
        return []
    return [(os.path.join(folder, ""), GitIgnoreSpec.from_lines(filter(_is_pattern, lines)))]


def _is_pattern(line: str) -> bool:
    """git passes over a malformed pattern, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except Exception:
        return False
    return True


def _is_ignored(path: str, rules: IgnoreRules) -> bool:
    for folder, patterns in reversed(rules):
        if (is_ignored := patterns.check_file(path[len(folder) :]).include) is not None:
            return is_ignored
    return False
