"""Gives another program's change the findings that a plan of ours would have for it.

Nothing here opens a file of the manifest directory, since that would look like a rescan by the kubelet.
"""

from manifestctl.checking.file import CheckSettings, placed, read_manifest
from manifestctl.findings import Finding
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.node.discovery.site import Site
from manifestctl.store.state import Store
from manifestctl.writing.effects import accepted_pod
from manifestctl.writing.model import Effect, FileChange, Workspace
from manifestctl.writing.review import live_findings, step_findings, upgrade_findings


class ChangeReview:
    def __init__(self, site: Site, policy: CheckSettings, store: Store) -> None:
        self._workspace = Workspace(site, policy, store)

    def of_manifest(self, name: str, before: bytes | None, after: bytes) -> list[Finding]:
        workspace, change = self._workspace, self._change(name, before, after)
        if all(effect.old == effect.new for effect in change.effects):
            return []
        return [
            *step_findings(workspace, change, workspace.policy),
            *upgrade_findings(workspace, change, is_ours=False),
        ]

    def of_host_file(
        self, name: str, manifest: bytes, path: str, before: bytes | None, after: bytes | None
    ) -> tuple[Finding, ...]:
        """Judges a change to the file at `path`, which the pod of the manifest `name` reads."""
        policy = self._workspace.policy
        change = self._change(name, manifest, manifest)._replace(host_files=(FileChange(path, before, after),))
        found = [finding for finding in live_findings(self._workspace, change) if finding.path == path]
        return placed(found, read_manifest(manifest, policy), policy)

    def _change(self, name: str, before: bytes | None, after: bytes) -> FileChange:
        old, new = (accepted_pod(self._workspace, content) for content in (before, after))
        pod = read_manifest(after, self._workspace.policy).name or ""
        effect = Effect(PodAction.RESTART if old else PodAction.START, pod, name, old, new)
        return FileChange(name, before, after, (effect,))
