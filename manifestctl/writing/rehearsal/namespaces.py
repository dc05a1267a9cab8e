"""Cuts the rehearsal's process off from the host. All that it makes afterwards goes when the process does."""

import ctypes
import os
import re
import signal
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from manifestctl.node import proc
from manifestctl.node.sockets import listeners
from manifestctl.writing.rehearsal.images import find_program
from manifestctl.writing.rehearsal.model import CannotRehearse

# Every node has this directory, so none has to be made on the host. Only we see what is mounted over it.
SCRATCH = Path("/dev/shm")
SCRATCH_BYTES = 512 << 20
NEW_NAMESPACES = 0x20000 | 0x4000000 | 0x8000000 | 0x20000000 | 0x40000000  # mount, UTS, IPC, pid, network
READ_ONLY, NO_DEVICES, REMOUNT, BIND, RECURSIVE, SLAVE = 0x1, 0x4, 0x20, 0x1000, 0x4000, 0x80000
SET_PARENT_DEATH_SIGNAL = 1
# These decide which addresses and ports a program may bind.
SYSCTLS = ("net/ipv4/ip_nonlocal_bind", "net/ipv6/ip_nonlocal_bind", "net/ipv4/ip_unprivileged_port_start")
# Looking at one of these hangs while its server is away.
REMOTE = ("nfs", "cifs", "smb", "ceph", "fuse", "autofs", "9p")
libc = ctypes.CDLL(None, use_errno=True)


class HostNetwork(NamedTuple):
    addresses: frozenset[str]
    sysctls: dict[str, str]
    listening: frozenset[int]


def host_network() -> HostNetwork:
    sysctls = {name: Path("/proc/sys", name).read_text() for name in SYSCTLS if Path("/proc/sys", name).exists()}
    return HostNetwork(proc.addresses() or frozenset(), sysctls, listening_ports())


def listening_ports() -> frozenset[int]:
    return frozenset(socket.port for socket in listeners(None))


def enter_namespaces() -> None:
    """Returns in a child that is process 1 of new namespaces. The parent waits for it, and then exits.

    When process 1 ends, the kernel kills every other process in its namespace.
    """
    if libc.unshare(NEW_NAMESPACES):
        raise CannotRehearse(f"the kernel allows no new namespaces: {os.strerror(ctypes.get_errno()).lower()}")
    # What the host unmounts goes here too, so we keep no volume busy. Nothing travels the other way.
    mount("", "/", "", RECURSIVE | SLAVE)
    if child := os.fork():
        os.waitpid(child, 0)
        os._exit(0)
    libc.prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


def isolate(host: HostNetwork, address: str) -> None:
    """Leaves SCRATCH as the only place to write, and a network with the host's addresses that leads nowhere."""
    for point, kind in mount_points().items():
        if not kind.startswith(REMOTE):
            # It fails for a mount that another one hides.
            with suppress(OSError):
                mount("", point, "", REMOUNT | BIND | READ_ONLY)
        # Where cgroups are read-only the runtime makes none, and they are the one thing that would outlast a kill.
        if kind.startswith("cgroup") and os.access(point, os.W_OK):
            raise CannotRehearse(f"{point} cannot be made read-only for it")
    mount("proc", "/proc", "proc")
    mount("tmpfs", SCRATCH, "tmpfs", options=f"size={SCRATCH_BYTES},mode=755")
    # If memory runs out all the same, the kernel kills the rehearsal before anything else.
    Path("/proc/self/oom_score_adj").write_text("1000")
    for name, value in host.sysctls.items():
        Path("/proc/sys", name).write_text(value)
    addresses = sorted(host.addresses - {"127.0.0.1", "::1"}, key=lambda one: one != address)
    _configure("-4", [one for one in addresses if ":" not in one])
    if "::1" in host.addresses:
        _configure("-6", [one for one in addresses if ":" in one and not one.startswith("fe80")])


def mount(source: str | Path, target: str | Path, kind: str, flags: int = 0, options: str = "") -> None:
    words = [os.fsencode(word) for word in (source, target, kind)]
    if libc.mount(*words, ctypes.c_ulong(flags), os.fsencode(options)):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), str(target))


def mount_points() -> dict[str, str]:
    """Returns the type of file system at each mount point."""
    rows = (row.split(" ") for row in proc.read("self", "mounts").splitlines())
    return {re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), row[1]): row[2] for row in rows}


def _configure(family: str, addresses: Iterable[str]) -> None:
    # Kubernetes finds its own address by the default route. The rule makes a dial to any other fail at once.
    commands = ["link set lo up", *(f"address add {address} dev lo" for address in addresses)]
    commands += ["route add default dev lo", "rule add priority 1 unreachable"]
    command = [find_program("ip"), family, "-batch", "-"]
    done = subprocess.run(
        command, input="\n".join(commands) + "\n", env={}, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise CannotRehearse(f"its network cannot be set up: {' '.join(done.stderr.split())}")
