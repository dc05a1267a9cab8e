"""Spreads work over all cores, and keeps its order.

It forks by itself: a pool of processes takes as long to load and start as 200 files take to check.
"""

import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, NoReturn, TypeVar

from manifestctl.errors import ManifestctlError

Item = TypeVar("Item")
Output = TypeVar("Output")

FIRST_BATCH, BATCH = 4, 50
# A process must save more time than starting it costs.
ITEMS_PER_PROCESS = 100
MAX_PROCESSES = 32


def in_batches(work: Callable[[Sequence[Item]], Output], items: Sequence[Item]) -> Iterator[Output]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = min(cores, len(items) // ITEMS_PER_PROCESS, MAX_PROCESSES) if hasattr(os, "fork") else 1
    # Done here, the first batch loads the schemas and tables that the forked processes then share.
    yield work(items[:FIRST_BATCH])
    batches = [items[start : start + BATCH] for start in range(FIRST_BATCH, len(items), BATCH)]
    with ExitStack() as stack:
        pipes = {turn: _fork(work, batches[turn::processes], stack) for turn in range(1, processes)}
        for index, batch in enumerate(batches):
            pipe = pipes.get(index % max(processes, 1))
            yield _receive(pipe) if pipe else work(batch)


def _fork(work: Callable[[Item], object], batches: Sequence[Item], stack: ExitStack) -> BinaryIO | None:
    """Returns the pipe with the results, or None where no further process can be had."""
    reading, writing = os.pipe()
    pipe = stack.enter_context(open(reading, "rb"))  # noqa: SIM115
    with suppress(OSError), open(writing, "wb") as results:
        if not (child := os.fork()):
            pipe.close()
            _serve(work, batches, results)
        stack.callback(os.waitpid, child, 0)
        stack.callback(os.kill, child, signal.SIGKILL)
        return pipe
    return None


def _serve(work: Callable[[Item], object], batches: Sequence[Item], results: BinaryIO) -> NoReturn:
    """Leaves Ctrl-C to the parent. If that has gone, the next write fails."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for batch in batches:
            try:
                result = work(batch)
            except Exception as error:
                result = error
            pickle.dump(result, results)
            results.flush()
    finally:
        os._exit(0)


def _receive(pipe: BinaryIO) -> Output:  # type: ignore[type-var]
    try:
        result: Output = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        raise ManifestctlError("a worker process was killed", "is the machine out of memory?") from None
    if isinstance(result, Exception):
        raise result
    return result
