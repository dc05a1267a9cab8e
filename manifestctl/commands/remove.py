"""`remove`: takes a manifest out. Its content stays in the history."""

from manifestctl.checking.names import resolve
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action
from manifestctl.store.timeline import removed_manifests
from manifestctl.writing.model import FileRequest, Request, Workspace


def remove_request(workspace: Workspace, name: str) -> Request:
    file = resolve(workspace.site, name, removed_manifests(workspace.store))
    ManagedFile(workspace.store, file).refuse_dangling_link()
    return Request(Action.REMOVE, (FileRequest(file, lambda _: None),))
