"""`restart`: the same manifest in a new container."""

from collections.abc import Sequence

from manifestctl.checking.directory import check_directory
from manifestctl.checking.names import resolve
from manifestctl.errors import ManifestctlError, UsageError
from manifestctl.node.health.judge import HealthState
from manifestctl.status.overview import overview_of
from manifestctl.store.outcomes import Action
from manifestctl.writing.model import FileRequest, Request, Workspace


def restart_requests(
    workspace: Workspace, names: Sequence[str], only_stale: bool
) -> tuple[list[Request], list[tuple[str, str]]]:
    """Returns the requests, and the manifests that are left out with the reason.

    With `only_stale`, a pod that is named but is not stale gets a request that asks for nothing.
    """
    if not (names or only_stale):
        raise UsageError("name the pods to restart, or give --stale")
    files = list(dict.fromkeys(resolve(workspace.site, name) for name in names))
    if not workspace.site.is_live:
        message = f"no running kubelet watches {workspace.site.directory}, so there is no pod to restart"
        raise ManifestctlError(message, "manifestctl doctor checks the node")
    if not only_stale:
        return [_request(file) for file in files], []
    overview = overview_of(workspace.site, check_directory(workspace.site.directory, workspace.policy))
    if overview.trouble:
        raise overview.trouble
    pods = {pod.file: pod for pod in overview.pods if pod.file and (pod.file in files or not files)}
    stale = {file: pod.outdated for file, pod in pods.items() if pod.outdated}
    left = [
        (file, f"its pod is {pod.state}, and reads its files anew when it starts")
        for file, pod in pods.items()
        if pod.state in (HealthState.CRASHING, HealthState.PENDING) and not pod.stale
    ]
    return [_request(file, file in stale, stale.get(file, ())) for file in files or stale], left


def _request(file: str, restart: bool = True, stale: Sequence[str] = ()) -> Request:
    notices = (f"it runs with an older {', '.join(stale)}",) if stale else ()
    return Request(
        Action.RESTART, (FileRequest(file, lambda current: current, restart),), notices=notices, converges=False
    )
