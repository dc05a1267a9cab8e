"""The changes behind restart, disable, enable and remove."""

import os

from manifestctl.errors import ManifestctlError
from manifestctl.store.shelf import Shelf
from manifestctl.workflows.history import departed
from manifestctl.workflows.job import Change, Job
from manifestctl.workflows.names import NotFound, resolve


def restart(job: Job, name: str) -> Change:
    file = resolve(job.site, name)
    if not job.site.is_live:
        message = f"no running kubelet watches {job.site.directory}, so there is no pod to restart"
        raise ManifestctlError(message, "manifestctl doctor checks the node")
    return Change(file, lambda current: current, "restart")


def disable(job: Job, name: str) -> Change:
    return _taking_out(job, resolve(job.site, name, _shelved(job)), "disable")


def remove(job: Job, name: str) -> Change:
    return _taking_out(job, resolve(job.site, name, departed(job.store)), "remove")


def _taking_out(job: Job, file: str, action: str) -> Change:
    if (path := job.store.directory / file).is_symlink() and not os.path.exists(path):
        raise ManifestctlError(f"{path} is a link that leads nowhere", "there is no content to keep: delete it with rm")
    return Change(file, lambda _: None, action)


def enable(job: Job, name: str) -> Change:
    shelved = _shelved(job)
    try:
        file = resolve(job.site, name, shelved, prefer_absent=True)
    except NotFound as error:
        hint = (
            f"disabled: {', '.join(shelved)}" if shelved else "nothing is disabled; rollback brings back a removed file"
        )
        raise NotFound(str(error), hint) from None

    def rewrite(current: bytes | None) -> bytes | None:
        if current is not None and shelved.get(file, current) != current:
            message = f"another {file} is in the directory now; nothing was changed"
            raise ManifestctlError(message, f"to replace it: manifestctl apply -f {Shelf(job.store).path(file)}")
        return shelved.get(file, current)

    return Change(file, rewrite, "enable")


def _shelved(job: Job) -> dict[str, bytes]:
    shelf = Shelf(job.store)
    return {name: shelf.path(name).read_bytes() for name in shelf.names()}
