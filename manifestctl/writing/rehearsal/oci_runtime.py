"""Chooses the program that runs a rehearsal's containers: runc or crun, and the node's own if it can."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from manifestctl.node import proc
from manifestctl.node.cri import CALL_SECONDS, Container
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.writing.rehearsal.images import PROGRAM_FOLDERS, container_details, find_program
from manifestctl.writing.rehearsal.model import CannotRehearse


class OciRuntime(NamedTuple):
    """`options` let it go on without cgroups. It keeps `state_file` for each container that it has set up."""

    name: str
    options: tuple[str, ...]
    state_file: str
    path: str = ""


KNOWN = (
    OciRuntime("runc", ("--rootless=true",), "state.json"),
    OciRuntime("crun", ("--cgroup-manager=disabled",), "status"),
)


def find_oci_runtime(kubelet: Kubelet, running: Sequence[Container]) -> OciRuntime:
    for program in _candidates(kubelet, running):
        with suppress(CannotRehearse, OSError, subprocess.TimeoutExpired):
            if found := _identified(find_program(program)):
                return found
    raise CannotRehearse("neither runc nor crun was found on this node")


def _candidates(kubelet: Kubelet, running: Sequence[Container]) -> Iterator[str]:
    for container in running:
        # containerd names the program in a container's status, unless it is the default.
        if "runtimeType" in (details := container_details(kubelet, container)):
            yield (details.get("runtimeOptions") or {}).get("binary_name") or "runc"
        yield from _named_by_monitor(container)
    yield from (known.name for known in KNOWN)


def _named_by_monitor(container: Container) -> Iterator[str]:
    """Reads the program from the arguments of the container's parent, which under CRI-O is conmon."""
    for parent in proc.stat_fields(container.pid)[1:2]:
        words = proc.read(parent, "cmdline").split("\0")
        if "conmon" in words[0]:
            yield from (value for option, value in pairwise(words) if option in ("-r", "--runtime"))


def _identified(path: str) -> OciRuntime | None:
    """Asks the program what it is, since a link or a wrapper may have any name."""
    answer = subprocess.run(
        # crun creates its root even for this, unless it exists.
        [path, "--root=/", "--version"],
        env={"PATH": PROGRAM_FOLDERS},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=CALL_SECONDS,
        check=False,
    )
    name = answer.stdout.decode(errors="replace").partition(" version ")[0]
    return next((known._replace(path=path) for known in KNOWN if known.name == name), None)
