"""Points to what else there is, where we have no history of a manifest."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob

from manifestctl.checking.file import read_manifest
from manifestctl.node.cri import Runtime, RuntimeUnavailable
from manifestctl.status.missing import KUBEADM, kubeadm_advice
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.state import is_host_file
from manifestctl.writing.model import Workspace

MOST_FLAGS = 10


def other_sources(workspace: Workspace, name: str) -> str:
    """`name` is a manifest's file name, or what the user called one that is not there."""
    if is_host_file(name):
        return ""
    stem = os.path.splitext(os.path.basename(name))[0].removesuffix(f"-{workspace.site.node_name}")
    sources = [*_backups(workspace, stem), *_last_container(workspace, name, stem)]
    if os.path.isfile(workspace.path_of(name)):
        sources.insert(0, f"manifestctl edit {shlex.quote(name)} opens it at its first error, if it has one")
    if stem in KUBEADM:
        sources.append(kubeadm_advice(stem))
    return "; ".join(sources)


def _backups(workspace: Workspace, stem: str) -> Iterator[str]:
    folders = f"{escape(str(workspace.store.directory.parent))}/tmp/kubeadm-backup-manifests-*"
    # Their names end in the time of the upgrade.
    if backups := sorted(glob(f"{folders}/{escape(stem)}.yaml")):
        yield f"kubeadm kept a copy from before its last upgrade: manifestctl apply -f {backups[-1]} --dry-run"


def _last_container(workspace: Workspace, name: str, stem: str) -> Iterator[str]:
    """Names the flags without their values, which may be secrets."""
    if not (kubelet := workspace.site.owner):
        return
    pod = read_manifest(ManagedFile(workspace.store, os.path.basename(name)).read() or b"", workspace.policy).pod
    specs = {spec.get("name"): spec for spec in pod.get("spec", {}).get("containers", ())}
    wanted = f"{pod.get('metadata', {}).get('name') or stem}-{kubelet.node_name}"
    with suppress(RuntimeUnavailable), Runtime.of(kubelet) as runtime:
        sandboxes = [sandbox for sandbox in runtime.sandboxes() if sandbox.name == wanted]
        for container in reversed([one for sandbox in sandboxes for one in runtime.containers(sandbox.id)]):
            spec = specs.get(container.name)
            if spec is None and container.argv:
                yield f"the runtime still has the flags of its last container: crictl inspect {container.id[:13]}"
                return
            if spec and (differing := _differing_flags(container.argv or (), spec)):
                where = f"crictl inspect {container.id[:13]}"
                yield f"the last container that ran with other flags ({where}) differs in {', '.join(differing)}"
                return


def _differing_flags(argv: tuple[str, ...], spec: dict[str, list[str]]) -> list[str]:
    words = {*argv} ^ {*spec.get("command", ()), *spec.get("args", ())} if argv else set()
    return sorted({word.partition("=")[0].split()[0] for word in words if word.startswith("--")})[:MOST_FLAGS]
