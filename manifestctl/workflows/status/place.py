"""The site of a command that only looks, which is needed most when the kubelet is down."""

import os
from typing import NamedTuple

from manifestctl.node.kubelet import Kubelet, find_stopped_kubelet
from manifestctl.store.reading import read_entry
from manifestctl.workflows.check import FileReport, check_entry, policy_for
from manifestctl.workflows.site import Site, find_site, same_place
from manifestctl.workflows.survey import check_directory


class Place(NamedTuple):
    """`kubelet` is this machine's, running or not, whichever directory it watches."""

    site: Site
    kubelet: Kubelet | None

    @property
    def reader(self) -> Kubelet | None:
        """The kubelet, if the site's directory is its own."""
        is_its_own = self.kubelet and self.kubelet.directory and same_place(self.kubelet.directory, self.site.directory)
        return self.kubelet if is_its_own else None

    @property
    def why_unread(self) -> str:
        if self.kubelet is None:
            return "this machine has no kubelet"
        if self.kubelet.directory:
            return f"the kubelet reads {self.kubelet.directory}, not {self.site.directory}"
        if self.kubelet.unread:
            return f"the kubelet's settings in {self.kubelet.unread[0]} cannot be read"
        return "the kubelet has no staticPodPath"

    def reports(self) -> list[FileReport]:
        """A kubelet's staticPodPath may be absent, or name a single file."""
        path, policy = self.site.directory, policy_for(self.site)._replace(on_node=self.reader is not None)
        if self.reader and is_absent(path):
            return []
        if self.reader and os.path.isfile(path):
            return [check_entry(path, read_entry(path), policy)]
        return check_directory(path, policy)


def is_absent(path: str) -> bool:
    """Unlike a path that we may not look at."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def find_place(directory: str | None, version: str | None, node_name: str | None) -> Place:
    site = find_site(directory, version, node_name)
    if site.kubelet or not (stopped := find_stopped_kubelet()):
        return Place(site, site.kubelet)
    site = find_site(directory or stopped.directory, version or stopped.version, node_name or stopped.node_name)
    return Place(site._replace(rescan_seconds=stopped.rescan_seconds), stopped)
