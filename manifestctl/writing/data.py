"""Puts other data under a pod, while its manifest stays as it is.

The pods are stopped through the runtime, and the kubelet starts them again by itself. That works whatever becomes of
us, and also with a kubelet that has never heard from the API server, and so would stop no pod for a changed file.
"""

import fcntl
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from manifestctl.errors import ManifestctlError
from manifestctl.node.cri import ContainerState, RuntimeUnavailable
from manifestctl.node.node import Node
from manifestctl.store.files import sync_directory
from manifestctl.store.managed_file import exchange_paths
from manifestctl.writing.model import Transaction

GRACE_SECONDS = 10
LOCK_SECONDS = 15.0


def swap_data(transaction: Transaction, node: Node, tell: Callable[[str], None]) -> None:
    """Raises only while the old data is still in place."""
    data, pods = transaction.data, [effect.pod for effect in transaction.effects]
    assert data
    with ExitStack() as locks:
        # A program that the kubelet starts meanwhile waits for its database, so it cannot mix the two sets of files.
        try_lock((data.staged or data.aside) / data.database, locks)
        tell(f"stopping {', '.join(pod.removeprefix('kube-system/') for pod in reversed(pods))}")
        deadline = node.clock.monotonic() + LOCK_SECONDS
        _stop(node, pods, GRACE_SECONDS)
        while not try_lock(data.live / data.database, locks):
            if node.clock.monotonic() > deadline:
                raise ManifestctlError(f"another process has {data.live / data.database} open; the data is untouched")
            node.clock.sleep(0.5)
            _stop(node, pods[:1])
        if data.staged:
            data.staged.parent.rename(data.aside.parent)
        data.live.mkdir(0o700, exist_ok=True)
        sync_directory(data.live.parent)
        exchange_paths(data.aside, data.live)
        with suppress(OSError):
            sync_directory(data.live.parent)
            sync_directory(data.aside.parent)
        stop_again(transaction, node)


def stop_again(transaction: Transaction, node: Node) -> None:
    """Ends the data's pod, if it has started before the exchange. Without a runtime, the guard will say so."""
    with suppress(RuntimeUnavailable):
        _stop(node, [transaction.effects[0].pod])


def _stop(node: Node, pods: Sequence[str], grace: int = 0) -> None:
    """The first pod keeps the data, so it goes last, and gets the time to write it out."""
    for pod in reversed(pods):
        for instance in node.instances(pod):
            for container in instance.containers if grace and pod == pods[0] else ():
                if container.state is ContainerState.RUNNING:
                    node.runtime.kill(container.id, grace)
            node.runtime.stop_sandbox(instance.sandbox.id)


def try_lock(path: Path, locks: ExitStack) -> bool:
    """Returns False while another process holds the lock."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return True
    locks.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
