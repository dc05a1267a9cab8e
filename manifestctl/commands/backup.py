"""`backup`: etcd's data as an ordinary snapshot, and a list of what a restore needs besides."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from manifestctl.checking.names import contents
from manifestctl.components.api_server import ENCRYPTION, ApiServer
from manifestctl.components.etcd import Etcd
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.kubelet.manifest_set import ManifestSet
from manifestctl.node.discovery.site import Site
from manifestctl.node.etcd import EtcdUnavailable
from manifestctl.node.peers import Peers
from manifestctl.node.snapshot_file import BadSnapshot, Progress, is_database, save

PACKED_ENDINGS = (".gz", ".tgz", ".zip", ".zst", ".xz", ".bz2")


class Backup(NamedTuple):
    """`needs` says, by path, what a restore on a new machine needs besides. `doubt` is why it may not be current."""

    path: str
    size: int
    revision: int
    source: str
    needs: dict[str, str]
    doubt: str | None


def backup(site: Site, name: str, progress: Progress) -> Backup:
    if not site.owner:
        raise ManifestctlError(f"there is no etcd to ask: {site.why_unowned}")
    running = ManifestSet(dict(contents(site.directory)), site.release, site.node_name).running
    peers = Peers(site.owner, [file.pod for file in running.values()])
    if not (peers.own_member or peers.own_server):
        raise ManifestctlError(f"{site.directory} has neither etcd nor an API server", "run it on a control-plane node")
    path = _target(name, site, peers.own_member)
    untouched = "the earlier file is untouched" if path.exists() else "no file was written"
    try:
        with peers.etcd() as etcd:
            revision, doubt = etcd.revision(), etcd.read_fault()
            size, source = save(etcd, path, progress), etcd.url
    except EtcdUnavailable as error:
        raise ManifestctlError(f"{error}; {untouched}", "manifestctl status says how etcd stands") from None
    except BadSnapshot as error:
        raise ManifestctlError(f"what etcd sent {error}; {untouched}") from None
    except OSError as error:
        raise ManifestctlError(f"cannot write {path}: {describe(error)}; {untouched}") from None
    needs = {**dict(_keys(peers.own_member, peers.own_server)), site.directory: "the manifests"}
    return Backup(str(path), size, revision, source, needs, doubt)


def _target(name: str, site: Site, member: Etcd | None) -> Path:
    """Refuses a path at which a snapshot would replace or disturb something else."""
    path = Path(os.path.realpath(name))
    if path.parent == Path(os.path.realpath(site.directory)):
        raise UsageError(f"the kubelet reads every file in {site.directory}", "save the snapshot elsewhere")
    data = member and member.host_folder("data-dir")
    if data and path.is_relative_to(os.path.realpath(f"{data}/member")):
        raise UsageError(f"{path} lies among etcd's own files", "save the snapshot elsewhere")
    if path.suffix in PACKED_ENDINGS:
        raise UsageError(f"a snapshot is not packed, so it cannot be named {path.name}", "pack it afterwards")
    if not path.parent.is_dir():
        raise UsageError(f"there is no directory {path.parent}")
    if path.exists() and not path.is_file():
        raise UsageError(f"{name} is not a regular file", "give the name of the file to write, such as etcd.db")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if not is_database(file):
                raise UsageError(f"{name} exists, and is no snapshot", "give another name, or delete it first")
    return path


def _keys(member: Etcd | None, server: ApiServer | None) -> Iterator[tuple[str, str]]:
    """A CA's key has no flag in these programs, so its whole folder is named."""
    files = [member.host_path("trusted-ca-file")] if member else []
    files += map(server.host_path, ("client-ca-file", "service-account-signing-key-file")) if server else []
    folders = {Path(file).parent for file in files if file}
    for folder in sorted(folder for folder in folders if folders.isdisjoint(folder.parents)):
        yield str(folder), "the certificate authorities and keys"
    if config := server and server.host_path(ENCRYPTION):
        yield config, "today's encryption keys, without which its secrets cannot be read"
