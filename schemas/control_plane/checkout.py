"""Reads files of a git repository at any revision."""

import subprocess
from pathlib import Path


def git(repository: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", repository, *arguments], check=True, capture_output=True, text=True).stdout


def files_at(repository: Path, revision: str, *paths: str) -> list[str]:
    """The text of each file at or below `paths`; one that does not exist at that revision is passed over."""
    names = git(repository, "ls-tree", "-r", "--name-only", revision, "--", *paths).splitlines()
    return [git(repository, "show", f"{revision}:{name}") for name in names]
