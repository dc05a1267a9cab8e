"""What goes into a rehearsal, and what comes out."""

from collections.abc import Mapping
from typing import NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.findings import Json
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.store.managed_file import FileMetadata

# The new content by host path. None stands for no file.
Files = Mapping[str, bytes | None]


class RehearsalResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Rehearsal(NamedTuple):
    """`log` holds the last lines of a container that failed."""

    result: RehearsalResult
    reason: str
    log: tuple[str, ...] = ()


def skipped(reason: str) -> Rehearsal:
    return Rehearsal(RehearsalResult.SKIPPED, reason)


NOT_REHEARSED = skipped("the change did not get that far")


class CannotRehearse(Exception):
    """The node or the pod does not allow a rehearsal. The message is the reason."""


class RehearsalLimits(NamedTuple):
    """`seconds` is for each pod's start. `memory` is for all of them, and `reserve` stays free for the node."""

    seconds: float = 60
    memory: int = 2048 << 20
    reserve: int = 256 << 20


class RehearsalSetup(NamedTuple):
    """`stand_ins` start before `pod`, in order. `doubts` are the known ways in which the setup is not like the node.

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
