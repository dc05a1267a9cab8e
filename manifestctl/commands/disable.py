"""`disable` takes a manifest out and keeps it for `enable`. `remove` leaves its content only in the history."""

from manifestctl.checking.names import NotFound, resolve
from manifestctl.errors import ManifestctlError
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action
from manifestctl.store.revisions import History, removed_manifests
from manifestctl.store.state import DisabledManifests
from manifestctl.writing.model import FileRequest, Request, Workspace


def disable_request(workspace: Workspace, name: str) -> Request:
    file = resolve(workspace.site, name, DisabledManifests(workspace.store).contents())
    ManagedFile(workspace.store, file).refuse_dangling_link()
    return Request(Action.DISABLE, (FileRequest(file, lambda _: None, disable=True),))


def enable_request(workspace: Workspace, name: str) -> Request:
    disabled = DisabledManifests(workspace.store)
    contents = disabled.contents()
    try:
        file = resolve(workspace.site, name, contents, prefer_absent=True)
    except NotFound as error:
        if contents:
            raise NotFound(str(error), f"disabled: {', '.join(contents)}") from None
        raise NotFound(str(error), "nothing is disabled; rollback brings back a removed file") from None

    def rewrite(current: bytes | None) -> bytes | None:
        if current is not None and contents.get(file, current) != current:
            message = f"another {file} is in the directory now; nothing was changed"
            raise ManifestctlError(message, f"to replace it: manifestctl apply -f {disabled.path(file)}")
        return contents.get(file, current)

    metadata = History(workspace.store, file).last_metadata()
    return Request(Action.ENABLE, (FileRequest(file, rewrite, metadata=metadata),))


def remove_request(workspace: Workspace, name: str) -> Request:
    file = resolve(workspace.site, name, removed_manifests(workspace.store))
    ManagedFile(workspace.store, file).refuse_dangling_link()
    return Request(Action.REMOVE, (FileRequest(file, lambda _: None),))
