"""Asks etcd whether a change to the API server's encryption would leave stored data unreadable."""

from collections.abc import Iterator

from manifestctl.checking.file import read_manifest
from manifestctl.components.api_server import ENCRYPTION, ApiServer
from manifestctl.findings import Finding, Json
from manifestctl.node.etcd import EtcdUnavailable, etcd_of_api_server
from manifestctl.rules import encryption_keys
from manifestctl.rules.config_files.host_files import host_files
from manifestctl.rules.encryption_keys import CutOff, KeyRing, Resource
from manifestctl.rules.host import Host
from manifestctl.writing.model import FileChange, Workspace

RULE = "encrypted-data-cut-off"
EFFECT = "the API server cannot read those objects, and every list of their kind fails"
MOST_FINDINGS = 5


def cut_off_data(workspace: Workspace, change: FileChange, may_have_written: bool = True) -> list[Finding]:
    """Compares the keys before and after `change`.

    Where etcd cannot be asked, a lost key counts as needed unless the server cannot have written with it.
    """
    policy = workspace.policy
    old_pod, new_pod = (read_manifest(content or b"", policy).pod for content in (change.before, change.after))
    old_host, new_host = change.hosts(policy.host)
    server = ApiServer.of(new_pod, new_host.read)
    if not (server and policy.host.is_node) or RULE in policy.ignore:
        return []
    (old_path, old_content), (path, content) = _config(old_pod, old_host), _config(new_pod, new_host)
    if (bool(old_path), old_content) == (bool(path), content):
        return []
    # A config that cannot be read has findings of its own.
    if (new := encryption_keys.read_key_ring(content) if path else KeyRing()) is None:
        return []
    is_known = old_path or ApiServer.of(old_pod)
    old = encryption_keys.read_key_ring(old_content) if old_path or not is_known else KeyRing()
    if not (losing := encryption_keys.losing_resources(old, new)):
        return []
    try:
        stored = _stored(server, encryption_keys.folders_of(losing), encryption_keys.head_bytes(old, new))
        found = encryption_keys.cut_off(old, new, stored)
    except EtcdUnavailable as error:
        if not (may_have_written and is_known):
            return []
        names = ", ".join(map(str, losing))
        message = f"this may drop or change a key under which {names} are stored, and etcd cannot be asked: {error}"
        return [Finding(RULE, "error", message, fix="bring etcd back first", effect=EFFECT, path=path)]
    return [_finding(one, path) for one in found[:MOST_FINDINGS]]


def _config(pod: Json, host: Host) -> tuple[str, bytes | None]:
    path = next((file.path for file in host_files(pod, host) if file.flag == ENCRYPTION and not file.named_in), "")
    return path, host.read(path) if path else None


def _stored(server: ApiServer, folders: list[str], size: int) -> Iterator[tuple[str, bytes]]:
    """Yields the keys and the heads of the values, each from the etcd in which the server looks for its resource."""
    prefix, apart = server.etcd_prefix, server.etcd_overrides
    for name, urls in (("", server.etcd_servers), *apart.items()):
        group, _, resource = name.partition("/")
        own = encryption_keys.folders_of([Resource(resource, group)]) if name else folders
        with etcd_of_api_server(server, urls) as etcd:
            for folder in (folder for folder in own if folder.startswith(tuple(folders))):
                for path, head in etcd.heads(f"{prefix}{folder}".encode(), size):
                    key = path.decode(errors="replace").removeprefix(prefix)
                    found = encryption_keys.resource_at(key)
                    if name or not (found and f"{found.group}/{found.name}" in apart):
                        yield key, head


def _finding(cut: CutOff, path: str) -> Finding:
    objects = f"{cut.objects:,} of the {cut.resource} in etcd"
    if cut.marker:
        message = f"{objects} need {encryption_keys.key_text(cut.marker)}, which this drops or changes"
    else:
        message = f"{objects} are not encrypted, and this has no identity provider for them"
    rewrite = f"kubectl get {cut.resource} -A -o json | kubectl replace -f -"
    fix = f"keep it below the provider that is to write, install that, and run `{rewrite}`; then take it out"
    return Finding(RULE, "error", message, fix=fix, effect=EFFECT, path=path)
