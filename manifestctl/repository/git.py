"""Reads files as they were in a git revision, and finds those that a commit deletes."""

import io
import os
import re
import subprocess
from collections.abc import Sequence

from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.store.reading import read_settings_file

CONFIG = ".pre-commit-config.yaml"
HOOK_FILES = "(^|/)manifests/[^/]+$"


class GitRevision:
    """One commit of the repository that holds `folder`. All paths are real and absolute."""

    def __init__(self, name: str, folder: str) -> None:
        self.root = os.fsdecode(_git(folder, "rev-parse", "--show-toplevel")).removesuffix("\n")
        try:
            found = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        except UsageError:
            hint = "a shallow clone lacks other branches and older commits; fetch it first"
            raise UsageError(f"git knows no revision {name!r} in {self.root}", hint) from None
        self._commit = found.strip().decode()

    def paths(self) -> list[str]:
        """Returns every file and link, and no submodule."""
        entries = _git(self.root, "ls-tree", "-r", "-z", self._commit).split(b"\0")
        return self._absolute([entry.partition(b"\t")[2] for entry in entries if entry.split()[1:2] == [b"blob"]])

    def deleted(self, until: str = "") -> list[str]:
        """Returns the files that the revision `until` has lost, or else the staged commit."""
        sides = (f"{self._commit}...{until}",) if until else ("--cached", self._commit)
        names = _git(self.root, "diff", "--name-only", "-z", "--no-renames", "--diff-filter=D", *sides, "--")
        return self._absolute(names.split(b"\0"))

    def _absolute(self, names: Sequence[bytes]) -> list[str]:
        return [os.path.normpath(os.path.join(self.root, os.fsdecode(name))) for name in names if name]

    def contents(self, paths: Sequence[str]) -> dict[str, bytes]:
        """Returns the content of each path that was a file, or a link to one within the repository."""
        paths = [path for path in paths if "\n" not in path]
        names = (os.path.relpath(path, self.root).replace(os.sep, "/") for path in paths)
        request = os.fsencode("".join(f"{self._commit}:{name}\n" for name in names))
        answers = io.BytesIO(
            _git(self.root, "cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks", data=request)
        )
        contents = {}
        for path in paths:
            kind, _, size = answers.readline().strip().rpartition(b" ")
            content = answers.read(int(size) + 1)[:-1] if size.isdigit() else b""
            if kind == b"blob":
                contents[path] = content
        return contents


def _git(folder: str, *arguments: str, data: bytes = b"") -> bytes:
    try:
        result = subprocess.run(["git", "-C", folder, *arguments], input=data, capture_output=True)
    except OSError as error:
        raise ManifestctlError(f"cannot run git: {describe(error)}") from None
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        raise UsageError(f"git cannot read {folder}: {reason}")
    return result.stdout


def folders_of_deleted_files() -> list[str]:
    """Returns those that still exist. pre-commit runs a hook at the top of the repository."""
    try:
        revision = GitRevision(os.environ.get("PRE_COMMIT_FROM_REF") or "HEAD", ".")
    except UsageError:
        # The first commit deletes nothing.
        return []
    names = [
        os.path.relpath(path, revision.root).replace(os.sep, "/")
        for path in revision.deleted(os.environ.get("PRE_COMMIT_TO_REF", ""))
    ]
    config = read_settings_file(CONFIG).value if names and os.path.exists(CONFIG) else {}
    hooks = [hook for repo in config.get("repos", ()) for hook in repo["hooks"] if hook["id"] == "manifestctl"]

    def is_taken(name: str, settings: dict[str, str], files: str) -> bool:
        return bool(re.search(settings.get("files", files), name)) and not re.search(
            settings.get("exclude", "^$"), name
        )

    taken = [
        name
        for name in names
        if is_taken(name, config, "") and any(is_taken(name, hook, HOOK_FILES) for hook in hooks or [{}])
    ]
    return sorted(filter(os.path.isdir, {os.path.dirname(name) or "." for name in taken}))
