"""Who is acting, and whether a process that left a record still lives."""

import os
import pwd
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    """`start` tells the process from a later one with the same pid, also across a reboot."""

    pid: int
    start: str

    @property
    def is_alive(self) -> bool:
        return bool(self.start) and _start_of(self.pid) == self.start


def process_of(pid: int) -> Process:
    return Process(pid, _start_of(pid))


def _start_of(pid: int) -> str:
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except (OSError, ValueError):
        return ""
    return "" if state == b"Z" else f"{boot}/{int(fields[18])}"


def user_name() -> str:
    """The person, also under sudo or doas."""
    if os.geteuid() == 0 and (person := os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER")):
        return person
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(timezone.utc) if seconds is None else datetime.fromtimestamp(seconds, timezone.utc)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
