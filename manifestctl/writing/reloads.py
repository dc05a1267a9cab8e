"""Decides whether a pod can take up changed files without a restart. It may only if we can prove that it did."""

from collections.abc import Sequence
from typing import Any

from manifestctl.checking.reloads import reloads
from manifestctl.document.document import Document
from manifestctl.document.source import Refused
from manifestctl.findings import Json
from manifestctl.node.config_reloads import REPORTED, last_reloads
from manifestctl.rules.config_files.host_files import host_files
from manifestctl.writing.model import FileChange, Workspace


def reloaded_flags(workspace: Workspace, pod: Json, changes: Sequence[FileChange]) -> tuple[str, ...] | None:
    """Returns the flags whose files get other settings, or None where the pod has to restart."""
    host, kubelet = workspace.policy.host, workspace.site.owner
    flags = {host.resolve(file.path): file.flag for file in host_files(pod, host) if not file.named_in}
    reloaded = []
    for change in changes:
        if flags.get(change.name) not in REPORTED.values() or not reloads(pod, change.name, host):
            return None
        before, after = _settings(change.before), _settings(change.after)
        # The server refuses a reload that touches `anonymous`.
        if not (before and after) or before.get("anonymous") != after.get("anonymous"):
            return None
        # A new comment or layout changes nothing for it, and it may report no reload.
        if before != after:
            reloaded.append(flags[change.name])
    if reloaded and (kubelet is None or last_reloads(pod, kubelet) is None):
        return None
    return tuple(reloaded)


def _settings(content: bytes | None) -> dict[str, Any]:
    try:
        value = Document(content or b"").value
    except Refused:
        return {}
    return value if isinstance(value, dict) else {}
