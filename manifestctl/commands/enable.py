"""`enable`: brings back a disabled manifest."""

from manifestctl.checking.names import NotFound, resolve
from manifestctl.errors import ManifestctlError
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.outcomes import Action
from manifestctl.store.revisions import History
from manifestctl.writing.model import FileRequest, Request, Workspace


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
