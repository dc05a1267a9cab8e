"""`disable`: takes a manifest out, and keeps it for `enable`."""

from manifestctl.checking.names import resolve
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action
from manifestctl.writing.model import FileRequest, Request, Workspace


def disable_request(workspace: Workspace, name: str) -> Request:
    file = resolve(workspace.site, name, DisabledManifests(workspace.store).contents())
    ManagedFile(workspace.store, file).refuse_dangling_link()
    return Request(Action.DISABLE, (FileRequest(file, lambda _: None, disable=True),))
