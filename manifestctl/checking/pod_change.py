"""The result of comparing a repository with one of its revisions."""

from collections.abc import Sequence
from typing import NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.pod.difference import Difference


class PodAction(StrEnum):
    START = "start"
    STOP = "stop"
    RESTART = "restart"
    NONE = "none"


class PodChange(NamedTuple):
    """`pod` is `namespace/name`. Secret values in `differences` are hidden."""

    path: str
    pod: str
    action: PodAction
    differences: Sequence[Difference] = ()


class BaseComparison(NamedTuple):
    revision: str
    changes: Sequence[PodChange]
