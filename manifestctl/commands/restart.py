"""`restart`: the same manifest in a new container."""

from manifestctl.checking.names import resolve
from manifestctl.errors import ManifestctlError
from manifestctl.store.outcomes import Action
from manifestctl.writing.model import FileRequest, Request, Workspace


def restart_request(workspace: Workspace, name: str) -> Request:
    file = resolve(workspace.site, name)
    if not workspace.site.is_live:
        message = f"no running kubelet watches {workspace.site.directory}, so there is no pod to restart"
        raise ManifestctlError(message, "manifestctl doctor checks the node")
    return Request(Action.RESTART, (FileRequest(file, lambda current: current, restart=True),))
