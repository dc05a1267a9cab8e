"""Decides which directory a command works on, and which kubelet owns that directory."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.kubelet.releases import NEWEST_RECORDED, Release, choose_release
from manifestctl.node.discovery.kubelet import DEFAULT_RESCAN_SECONDS, Kubelet, find_kubelet, find_stopped_kubelet

DEFAULT_DIRECTORY = "/etc/kubernetes/manifests"
DEFAULT_NODE_NAME = "node"


class Site(NamedTuple):
    """A manifest directory. `kubelet` is this machine's, running or stopped, whichever directory it reads."""

    directory: str
    release: Release
    node_name: str
    rescan_seconds: float
    kubelet: Kubelet | None = None
    release_origin: str = "given"
    release_note: str = ""

    def owner_of(self, directory: str) -> Kubelet | None:
        """Returns the kubelet that is set up to read `directory`, even while it is stopped."""
        if self.kubelet and self.kubelet.directory and same_place(self.kubelet.directory, directory):
            return self.kubelet
        return None

    @property
    def owner(self) -> Kubelet | None:
        return self.owner_of(self.directory)

    @property
    def is_live(self) -> bool:
        """Whether a running kubelet acts on changes to the directory."""
        return bool((owner := self.owner) and owner.pid)

    @property
    def why_unowned(self) -> str:
        if self.kubelet is None:
            return "this machine has no kubelet"
        if self.kubelet.directory:
            return f"the kubelet reads {self.kubelet.directory}, not {self.directory}"
        if self.kubelet.unread:
            return f"the kubelet's settings in {self.kubelet.unread[0]} cannot be read"
        return "the kubelet has no staticPodPath"

    def refreshed(self) -> "Site":
        """Looks for the kubelet again. It may have stopped or started while an editor was open."""
        stopped = self.kubelet._replace(pid=0) if self.kubelet else None
        return self._replace(kubelet=find_kubelet() or stopped)

    def for_version(self, version: str, origin: str = "given") -> "Site":
        release, note = choose_release(version)
        return self._replace(release=release, release_origin=origin, release_note=note)


def same_place(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def find_site(directory: str | None = None, version: str | None = None, node_name: str | None = None) -> Site:
    """Takes each setting from its argument, else from this machine's kubelet, else from the defaults."""
    kubelet = find_kubelet() or find_stopped_kubelet()
    site = Site(
        directory=directory or (kubelet and kubelet.directory) or DEFAULT_DIRECTORY,
        release=NEWEST_RECORDED,
        node_name=(node_name or (kubelet and kubelet.node_name) or DEFAULT_NODE_NAME).strip().lower(),
        rescan_seconds=kubelet.rescan_seconds if kubelet else DEFAULT_RESCAN_SECONDS,
        kubelet=kubelet,
        release_origin="assumed",
    )
    if version:
        return site.for_version(version)
    if kubelet and kubelet.version:
        return site.for_version(kubelet.version, "this node's kubelet")
    return site


def find_sites(directory: str | None, versions: Sequence[str], node_name: str | None) -> list[Site]:
    """Returns the same site once for each release that `versions` name."""
    site = find_site(directory, versions[0] if versions else None, node_name)
    return list({other.release: other for other in map(site.for_version, versions)}.values()) or [site]
