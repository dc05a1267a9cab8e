"""Watches the rehearsal's processes: how much memory they take, and whether they work or wait."""

import os
import re
import select
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from manifestctl.node import proc
from manifestctl.writing.rehearsal.model import Rehearsal, RehearsalLimits, skipped
from manifestctl.writing.rehearsal.namespaces import SCRATCH

SAMPLE_SECONDS = 0.1
# A thread in one of these states runs, or is kept from it by other work, by a disk or by a signal.
BUSY_STATES = ("R", "D", "T", "t")


def available_memory() -> int:
    with open("/proc/meminfo") as file:
        return _bytes("MemAvailable", file.read())


class Monitor:
    """`idle_seconds` grows while every process sleeps, and shrinks while one is busy.

    That tells a pod that is stuck from one that is slow: on a loaded machine, a starting pod is never idle.
    """

    def __init__(self, limits: RehearsalLimits, finish: Callable[[Rehearsal], NoReturn]) -> None:
        self.idle_seconds = 0.0
        self._limits, self._finish = limits, finish

    def run(self) -> NoReturn:
        """Ends the rehearsal at a limit, and as soon as the command has gone."""
        while not select.select([sys.stdin], [], [], SAMPLE_SECONDS)[0]:
            pids = [pid for pid in proc.pids() if pid != 1]
            step = -SAMPLE_SECONDS if any(map(_is_busy, pids)) else SAMPLE_SECONDS
            self.idle_seconds = max(0.0, self.idle_seconds + step)
            if shortage := self.shortage():
                self._finish(skipped(shortage))
        os._exit(0)

    def shortage(self) -> str | None:
        """Says which limit of memory has been reached, if any."""
        scratch = shutil.disk_usage(SCRATCH)
        statuses = (proc.read(pid, "status") for pid in proc.pids())
        used = scratch.used + sum(_bytes("RssAnon", status) + _bytes("RssShmem", status) for status in statuses)
        if used > self._limits.memory:
            return f"it took more than the {self._limits.memory >> 20} MiB of memory that a rehearsal may"
        if scratch.free < scratch.total / 100:
            return f"it wrote more than the {scratch.total >> 20} MiB that a rehearsal may"
        return "the node ran short of memory" if available_memory() < self._limits.reserve else None


def _bytes(name: str, table: str) -> int:
    row = re.search(rf"^{name}:\s*(\d+) kB", table, re.MULTILINE)
    return int(row[1]) << 10 if row else 0


def _is_busy(pid: int) -> bool:
    with suppress(OSError):
        tasks = (proc.stat_fields(f"{pid}/task/{task}") for task in os.listdir(f"/proc/{pid}/task"))
        return any(fields and fields[0] in BUSY_STATES for fields in tasks)
    return False
