"""Settles what a command works on: from its options, else from the live kubelet, else by default."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.kubelet.releases import NEWEST_RECORDED, Release, choose_release
from manifestctl.node.kubelet import Kubelet, find_kubelet

DEFAULT_DIRECTORY = "/etc/kubernetes/manifests"
DEFAULT_NODE_NAME = "node"
DEFAULT_RESCAN_SECONDS = 20.0


class Site(NamedTuple):
    """`kubelet` is the one that runs on this machine, whichever directory it watches."""

    directory: str
    release: Release
    node_name: str
    rescan_seconds: float
    kubelet: Kubelet | None = None
    release_origin: str = "given"
    release_note: str = ""

    def watches(self, directory: str) -> bool:
        return bool(self.kubelet and self.kubelet.directory) and same_place(
            self.kubelet.directory if self.kubelet else "", directory
        )

    @property
    def is_live(self) -> bool:
        """Whether a running kubelet acts on changes to `directory`."""
        return self.watches(self.directory)

    def for_version(self, version: str, origin: str = "given") -> "Site":
        release, note = choose_release(version)
        return self._replace(release=release, release_origin=origin, release_note=note)


def same_place(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def find_site(directory: str | None = None, version: str | None = None, node_name: str | None = None) -> Site:
    kubelet = find_kubelet()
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
    return site.for_version(kubelet.version, "this node's kubelet") if kubelet and kubelet.version else site


def find_sites(directory: str | None, versions: Sequence[str], node_name: str | None) -> list[Site]:
    """The same site once for each release that `versions` name."""
    site = find_site(directory, versions[0] if versions else None, node_name)
    return list({other.release: other for other in map(site.for_version, versions)}.values()) or [site]
