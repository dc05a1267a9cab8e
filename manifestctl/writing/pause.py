"""Keeps the API server stopped while the only etcd member that it uses is replaced.

Without etcd an API server hangs instead of refusing, and the kubelet waits for it twice, 34 s each time, before it
starts the new etcd. A refused connection does not hold the kubelet up. The server's manifest is only exchanged for
itself, so the kubelet's next rescan starts it again whatever happens to us.
"""

from collections.abc import Callable
from typing import NamedTuple

from manifestctl.node.etcd_access import uses_only
from manifestctl.pod.containers import grace_seconds
from manifestctl.store.managed_file import ManagedFile
from manifestctl.writing.drain import Drain
from manifestctl.writing.model import FileChange, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.outage import is_serving
from manifestctl.writing.timing import QUICK_STOP_SECONDS


class Paused(NamedTuple):
    """`known` are the sandboxes from before `since`, when the API server was told to stop."""

    since: float
    known: frozenset[str]
    was_working: bool


def pause_api_server(
    workspace: Workspace, restart: FileChange, etcd: PodObserver, is_voting: bool, tell: Callable[[str], None]
) -> Paused | None:
    """Stops the API server, which a touch of its manifest starts again. Returns None where that cannot be done."""
    observer, file = PodObserver(etcd.runtime, etcd.kubelet, restart), ManagedFile(workspace.store, restart.name)
    was_working = is_serving(restart.effects[0], etcd.runtime, etcd.kubelet)
    has_etcd = is_voting and uses_only(restart.effects[0].old, etcd.change.effects[0].old)
    paused = Paused(observer.clock.time(), observer.known, was_working)
    content, drain = restart.before or b"", Drain(workspace.options, observer, is_cut_off=not (has_etcd or was_working))
    if not file.exchange(content, content):
        return None
    tell("stopping the API server first")
    if not drain.wait_for_stop(drain.quick_stop_seconds):
        drain.wait_for_stop(min(drain.seconds, grace_seconds(restart.effects[0].old)) + QUICK_STOP_SECONDS)
        # A rescan may have announced it again meanwhile.
        file.exchange(content, content)
    return paused
