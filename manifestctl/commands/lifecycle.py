"""The changes behind restart, disable, enable and remove."""

import os

from manifestctl.checking.names import NotFound, resolve
from manifestctl.commands.history import departed
from manifestctl.errors import ManifestctlError
from manifestctl.store.disabled import DisabledManifests
from manifestctl.writing.model import Change, Workspace


def restart(workspace: Workspace, name: str) -> Change:
    file = resolve(workspace.site, name)
    if not workspace.site.is_live:
        message = f"no running kubelet watches {workspace.site.directory}, so there is no pod to restart"
        raise ManifestctlError(message, "manifestctl doctor checks the node")
    return Change(file, lambda current: current, "restart")


def disable(workspace: Workspace, name: str) -> Change:
    return _taking_out(workspace, resolve(workspace.site, name, _shelved(workspace)), "disable")


def remove(workspace: Workspace, name: str) -> Change:
    return _taking_out(workspace, resolve(workspace.site, name, departed(workspace.store)), "remove")


def _taking_out(workspace: Workspace, file: str, action: str) -> Change:
    if (path := workspace.store.directory / file).is_symlink() and not os.path.exists(path):
        raise ManifestctlError(f"{path} is a link that leads nowhere", "there is no content to keep: delete it with rm")
    return Change(file, lambda _: None, action)


def enable(workspace: Workspace, name: str) -> Change:
    shelved = _shelved(workspace)
    try:
        file = resolve(workspace.site, name, shelved, prefer_absent=True)
    except NotFound as error:
        hint = (
            f"disabled: {', '.join(shelved)}" if shelved else "nothing is disabled; rollback brings back a removed file"
        )
        raise NotFound(str(error), hint) from None

    def rewrite(current: bytes | None) -> bytes | None:
        if current is not None and shelved.get(file, current) != current:
            message = f"another {file} is in the directory now; nothing was changed"
            raise ManifestctlError(
                message, f"to replace it: manifestctl apply -f {DisabledManifests(workspace.store).path(file)}"
            )
        return shelved.get(file, current)

    return Change(file, rewrite, "enable")


def _shelved(workspace: Workspace) -> dict[str, bytes]:
    shelf = DisabledManifests(workspace.store)
    return {name: shelf.path(name).read_bytes() for name in shelf.names()}
