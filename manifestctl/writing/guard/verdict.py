"""What the guard concludes about one pod."""

from typing import NamedTuple

from manifestctl.store.outcomes import Outcome

SAVED_LINES = 200


class Verdict(NamedTuple):
    """A verdict that is not `final` stands only if time runs out. `stalled` blames the kubelet, not the pod.

    `log` is saved, and its `cause`, if one is marked in it, is shown. `is_ignored` is set where the running program
    has turned down all of the new files, and so still has its earlier settings.
    """

    outcome: Outcome
    detail: str
    final: bool = False
    log: tuple[str, ...] = ()
    hint: str = ""
    stalled: bool = False
    also_restarted: tuple[str, ...] = ()
    cause: tuple[str, ...] = ()
    is_ignored: bool = False
