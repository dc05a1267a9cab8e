"""Finds the folders that a commit takes a file from. pre-commit tells a hook only of files that exist."""

import os
import re

from manifestctl.errors import UsageError
from manifestctl.repository.git import GitRevision
from manifestctl.store.reading import read_settings_file

CONFIG = ".pre-commit-config.yaml"
HOOK_FILES = "(^|/)manifests/[^/]+$"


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
