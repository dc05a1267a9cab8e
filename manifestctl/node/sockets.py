"""Whether anything listens on Unix sockets. A connection is opened and closed; nothing is sent."""

import errno
import os
import socket
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

PAUSE_SECONDS = 0.1
Outcome = Literal["live", "slow", "dead", "gone", "forbidden"]


class Dialled(NamedTuple):
    """`slow` refused at first, or has a listener that takes no connection. `seconds` is how long we tried."""

    path: str
    outcome: Outcome
    seconds: float


def sockets_below(folder: str) -> Iterator[str]:
    """As the kubelet's plugin watcher finds them: at any depth, but not under a name that starts with a dot."""
    for parent, _, names in os.walk(folder):
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(is_socket, paths)


def is_socket(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False


def dial(paths: Iterable[str], patience: float) -> list[Dialled]:
    """Tries all of them in turns, for at most `patience` seconds together."""
    started = time.monotonic()
    results = {path: Dialled(path, _attempt(path), 0.0) for path in paths}
    waiting = [path for path, result in results.items() if result.outcome in ("dead", "slow")]
    while waiting and time.monotonic() - started < patience:
        time.sleep(PAUSE_SECONDS)
        outcomes = {path: _attempt(path) for path in waiting}
        for path, outcome in outcomes.items():
            results[path] = Dialled(path, "slow" if outcome == "live" else outcome, time.monotonic() - started)
        waiting = [path for path, outcome in outcomes.items() if outcome in ("dead", "slow")]
    return list(results.values())


def _attempt(path: str) -> Outcome:
    try:
        # A socket's address holds about 100 bytes, and its path may be longer.
        descriptor = os.open(path, os.O_PATH)
    except OSError as error:
        return "forbidden" if isinstance(error, PermissionError) else "gone"
    try:
        with socket.socket(socket.AF_UNIX) as client:
            client.setblocking(False)
            code = client.connect_ex(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
    outcomes: dict[int, Outcome] = {errno.ECONNREFUSED: "dead", errno.EAGAIN: "slow", errno.EACCES: "forbidden"}
    return outcomes.get(code, "live")
