"""Spreads work over all cores, and keeps its order."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from manifestctl.errors import ManifestctlError

Item = TypeVar("Item")
Output = TypeVar("Output")

BATCH = 100
# A process must save more time than starting it costs.
BATCHES_PER_PROCESS = 3
MAX_PROCESSES = 32


def in_batches(work: Callable[[Sequence[Item]], Output], items: Sequence[Item]) -> Iterator[Output]:
    batches = [items[start : start + BATCH] for start in range(0, len(items), BATCH)]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = min(cores, len(batches) // BATCHES_PER_PROCESS, MAX_PROCESSES)
    if processes < 2:
        yield from map(work, batches)
        return
    # Done here, the first batch loads the schemas and tables that forked processes then share.
    yield work(batches[0])
    yield from _in_processes(work, batches[1:], processes)


def _in_processes(work: Callable[[Item], Output], batches: Sequence[Item], processes: int) -> Iterator[Output]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    try:
        pool = ProcessPoolExecutor(processes, initializer=_follow_parent)
    except (OSError, NotImplementedError):
        # Some containers have no /dev/shm, and so no semaphores.
        yield from map(work, batches)
        return
    try:
        yield from pool.map(work, batches)
    except BrokenExecutor:
        raise ManifestctlError("a worker process was killed", "is the machine out of memory?") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and ends this worker when the parent ends."""
    import multiprocessing
    import signal

    def exit_after_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_after_parent, daemon=True).start()
