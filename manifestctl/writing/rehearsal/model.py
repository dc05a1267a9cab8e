"""What goes into a rehearsal, and what comes out."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from manifestctl.components.component import ReadFile
from manifestctl.findings import Json
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.files import read_bytes
from manifestctl.status.checks.model import Baseline, Check, CheckResult
from manifestctl.store.managed_file import FileMetadata

# The new content by host path. None stands for no file.
Files = Mapping[str, bytes | None]


def reader(files: Files) -> ReadFile:
    return lambda path: files.get(os.path.realpath(path), read_bytes(path))


class Rehearsal(NamedTuple):
    """`log` holds the last lines of a container that failed."""

    result: CheckResult
    reason: str
    log: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    hint: str = ""


def skipped(reason: str) -> Rehearsal:
    return Rehearsal(CheckResult.SKIPPED, reason)


NOT_REHEARSED = skipped("the change did not get that far")


class CannotRehearse(Exception):
    """The node or the pod does not allow a rehearsal. The message is the reason."""


class RehearsalLimits(NamedTuple):
    """`seconds` is for each pod's start. `memory` is for all of them, and `reserve` stays free for the node."""

    seconds: float = 60
    memory: int = 2048 << 20
    reserve: int = 256 << 20


class CheckSetup(NamedTuple):
    """What the cluster checks need. `pods` are the node's, and `no_sample` says why there is no data for them."""

    before: Baseline
    held: frozenset[str]
    ignore: frozenset[str]
    pods: tuple[Json, ...]
    sample: Mapping[bytes, bytes] = {}
    no_sample: str = ""

    def __repr__(self) -> str:
        return "CheckSetup()"


class RehearsalSetup(NamedTuple):
    """`stand_ins` start before `pod`, in order, and `followers` after it, so that the checks can use it.

    `doubts` are the known ways in which the setup is not like the node.
    `metadata` is for those of `files` that the change gives an owner and mode.
    `live_data` are the host's directories that nothing may open.
    """

    kubelet: Kubelet
    address: str
    pod: Json
    stand_ins: tuple[Json, ...]
    files: Files
    metadata: Mapping[str, FileMetadata]
    live_data: frozenset[str]
    doubts: tuple[str, ...]
    limits: RehearsalLimits
    followers: tuple[Json, ...] = ()
    checks: CheckSetup | None = None

    @property
    def pods(self) -> tuple[Json, ...]:
        return (*self.stand_ins, self.pod, *self.followers)
