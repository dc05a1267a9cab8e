"""Reads facts about processes and the network from /proc. Nothing here raises for a process that has ended."""

import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple


class HostProcess(NamedTuple):
    """`program` is empty where only root may see it. `ticks` is its start, which tells a reused pid apart."""

    pid: int
    name: str
    program: str
    arguments: tuple[str, ...]
    ticks: int

    @property
    def started(self) -> float:
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self.ticks / os.sysconf("SC_CLK_TCK")
        return time.time() - age


def pids() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    except OSError:
        return []


def read(pid: int | str, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def table(name: str, pid: int | str = "self") -> list[list[str]]:
    """Returns the words of each line, with any heading."""
    return [line.split() for line in read(pid, name).splitlines()]


def stat_fields(pid: int | str) -> list[str]:
    """Returns what follows the name in a process's or a task's stat: its state, its parent, and so on."""
    return read(pid, "stat").rpartition(") ")[2].split()


def link(pid: int | str, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def descriptors(pid: int) -> dict[str, str]:
    """Maps each open descriptor to its target, such as `socket:[4711]`."""
    try:
        return {number: link(pid, f"fd/{number}") for number in os.listdir(f"/proc/{pid}/fd")}
    except OSError:
        return {}


def named(names: Collection[bytes]) -> Iterator[HostProcess]:
    """Lists the processes with these names that belong to root or the caller, leaving out those in containers."""
    for pid in pids():
        if _short_name(pid) in names and _is_trusted(pid) and (process := _describe(pid)):
            yield process


def _short_name(pid: int) -> bytes:
    """Reads a process's name with bare system calls, because `validate` does this for every process."""
    try:
        descriptor = os.open(f"/proc/{pid}/comm", os.O_RDONLY)
        try:
            return os.read(descriptor, 32)[:-1]
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def _is_trusted(pid: int) -> bool:
    theirs, ours = _status(pid), _status("self")
    users = set(theirs.get("Uid", ["?"]))
    # NSpid has one number for each pid namespace that the process is nested in.
    return users <= {"0", str(os.geteuid())} and len(theirs.get("NSpid", ())) == len(ours.get("NSpid", ()))


def _status(pid: int | str) -> dict[str, list[str]]:
    lines = (line.partition(":") for line in read(pid, "status").split("\n"))
    return {key: values.split() for key, _, values in lines}


def _describe(pid: int) -> HostProcess | None:
    command, (head, _, fields) = read(pid, "cmdline"), read(pid, "stat").rpartition(") ")
    if not command or not fields:
        return None
    program = link(pid, "exe").removesuffix(" (deleted)")
    arguments = tuple(command.removesuffix("\0").split("\0"))
    return HostProcess(pid, head.partition("(")[2], program, arguments, int(fields.split()[19]))


def addresses() -> frozenset[str] | None:
    """Returns this machine's IP addresses, or None where /proc does not show them."""
    from ipaddress import IPv6Address

    routes = read("self", "net/fib_trie")
    found = re.findall(r"-- ([\d.]+)\n(?: +/.*\n)*? +/32 host LOCAL", routes)
    found += [str(IPv6Address(int(row[0], 16))) for row in table("net/if_inet6")]
    return frozenset(found) if routes else None


def interfaces() -> frozenset[str] | None:
    rows = read("self", "net/dev").splitlines()[2:]
    return frozenset(row.partition(":")[0].strip() for row in rows) or None


def is_being_written(paths: Iterable[str]) -> bool:
    """Tells whether a process that we may inspect has one of the files open for writing."""
    real = set(map(os.path.realpath, paths))
    for pid in pids():
        for number, target in descriptors(pid).items():
            # The link's own mode shows how the file was opened.
            with suppress(OSError):
                if target in real and os.lstat(f"/proc/{pid}/fd/{number}").st_mode & stat.S_IWUSR:
                    return True
    return False


def bytes_moved(pid: int) -> int | None:
    """Returns how much a process has read and written, on sockets too."""
    counts = [int(row.split()[1]) for row in read(pid, "io").splitlines() if row.startswith(("rchar:", "wchar:"))]
    return sum(counts) if counts else None
