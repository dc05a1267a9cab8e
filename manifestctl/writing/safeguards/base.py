"""The questions that the engine asks about a change to a component, in the order in which it asks them."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple

from manifestctl.components.component import Component, Kind
from manifestctl.components.table import version_text
from manifestctl.findings import Finding
from manifestctl.kubelet.manifest_set import PodAction
from manifestctl.node.cri import Container, PodInstance, RuntimeUnavailable
from manifestctl.node.health.activity import Activity, ActivityState
from manifestctl.pod.containers import grace_seconds
from manifestctl.store.outcomes import Outcome
from manifestctl.writing.model import Effect, FileChange, Method, Verdict, Workspace
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.safeguards.snapshots import EtcdSnapshot

Tell = Callable[[str], None]
GAPS = {Method.EXCHANGE: "about 2 s", Method.RENAME: "11 to 15 s"}


class Assessment(NamedTuple):
    """What stopping a component would do to the cluster. Unless it `is_harmful`, `notices` are only shown."""

    notices: list[str]
    is_harmful: bool = False


class Obstacle(NamedTuple):
    """Why a pod does not count as working yet. `outcome` applies if it lasts, and soon if it `is_refusal`."""

    detail: str
    outcome: Outcome
    is_refusal: bool = False


class Clearance(NamedTuple):
    """Nothing speaks against a pod. `remark` goes into the verdict, and `is_proven` allows it to be `healthy`."""

    remark: str = ""
    is_proven: bool = True
    has_lease: bool = False


class GuardContext(NamedTuple):
    """What the guard lends to a safeguard. `require_ownership` raises once the change has been taken over.

    `worked` has what the safeguards' `working` gave before the change. Only that is held against the change.
    """

    observer: PodObserver
    worked: Collection[str]
    tell: Tell
    require_ownership: Callable[[], None]


class Safeguard(Generic[Kind]):
    """The answers here are those for a pod about which nothing is special.

    `old` and `new` are the component before and after the change, each with the host files of its time.
    """

    kind: type[Kind]
    # What messages call it.
    title: ClassVar[str]
    # Whether its stop should wait until a rescan has passed, which would start it again too early.
    avoids_rescan: ClassVar[bool] = False
    # Whether the kubelet hangs while it is down, so that a late start does not show that the name was taken.
    delays_kubelet: ClassVar[bool] = False

    def __init__(self, workspace: Workspace, change: FileChange) -> None:
        self.workspace, self.change = workspace, change
        self.old_host, self.new_host = change.hosts(workspace.policy.host)
        self.old = next(filter(None, (self.kind.of(one.old, self.old_host.read) for one in change.effects)), None)
        self.new = next(filter(None, (self.kind.of(one.new, self.new_host.read) for one in change.effects)), None)

    def reversed(self) -> "Safeguard[Kind]":
        """Returns the safeguard of the change that would undo this one."""
        return type(self)(self.workspace, self.change.reversed())

    @cached_property
    def is_down(self) -> bool:
        return is_repair(self.workspace, self.change)

    # The plan.

    def reloaded_flags(self) -> tuple[str, ...] | None:
        """Returns the flags whose changed files it provably takes up while it runs, or None if it has to restart."""
        return None

    def dependent(self) -> FileChange | None:
        """Returns the restart of a pod that is useless without this one, and should stay stopped meanwhile."""
        return None

    def clients(self) -> list[FileChange]:
        """Returns the restarts of the pods that may end while it is away. The guard brings those back."""
        return []

    def findings(self) -> list[Finding]:
        """Finds the faults of the change that only the live cluster shows."""
        return []

    def assess_stop(self) -> Assessment:
        return Assessment([])

    def cost(self) -> Iterator[str]:
        """Says what a restart is expected to cost."""
        yield restart_cost(self.change)

    def hazards(self, has_run: bool = True) -> Iterator[str]:
        """Yields the reasons why going back from `new` to `old` could do harm."""
        yield from ()

    def measured(self) -> Effect | None:
        """Returns the restart whose outage users feel, if that is a particular one."""
        return None

    # The swap.

    def snapshot(self) -> EtcdSnapshot | None:
        """Returns how to save its data before a change that has hazards."""
        return None

    def before_stop(self, tell: Tell) -> bool:
        """Readies the cluster for the stop. Returns whether the component is part of a quorum."""
        return False

    def is_only_source_for(self, dependent: FileChange) -> bool:
        """Whether the old component is all that the dependent pod has been using."""
        return False

    @property
    def linger_seconds(self) -> float:
        """How long the old container may run once it has stopped serving. Infinity leaves it to the kubelet."""
        return math.inf

    def has_stopped_serving(self, container: Container, is_cut_off: bool) -> bool:
        """`is_cut_off` says that what it needs is gone, so that it can finish no work."""
        return False

    def has_finished(self, container: Container) -> bool:
        """Whether one that has stopped serving is through with its work before `linger_seconds` are over."""
        return False

    # The guard.

    def working(self, observer: PodObserver) -> set[str]:
        """Names what works before the change."""
        return set()

    def assist_start(self, context: GuardContext) -> None:
        """Clears away what keeps the new pod from working. It is asked once a second, from when that runs."""

    def check(self, context: GuardContext, instance: PodInstance) -> Obstacle | Clearance:
        """Holds the new pod, which passes its probes, to what worked before. It is asked once a second."""
        return Clearance()

    def confirm(self, context: GuardContext, verdict: Verdict, had_quorum: bool) -> Verdict:
        """Has the last word on a new pod that has been steady."""
        return verdict

    def explain(self, failure: Verdict) -> Verdict:
        """Adds what it knows about why the new pod has failed."""
        return failure

    def verify_reload(self, context: GuardContext, since: float | None) -> Verdict:
        """Follows what `reloaded_flags` promised. `since` is None for files that are only put back."""
        raise NotImplementedError

    def rollback_objections(self, has_run: bool, has_served: bool) -> Iterator[str]:
        """Yields the reasons not to restore the earlier files, given how far the new pod got."""
        return self.hazards(has_run)


AnySafeguard = Safeguard[Any]


def is_repair(workspace: Workspace, change: FileChange) -> bool:
    """Tells whether the old pod is seen not to work. Nothing holds up such a change."""
    node = workspace.node
    with suppress(RuntimeUnavailable):
        return node is not None and PodObserver(node, change).old_trouble() is not None
    return False


def restart_cost(change: FileChange) -> str:
    grace = max(grace_seconds(effect.old) for effect in change.effects if effect.old)
    return (
        f"expected outage: up to {grace} s for the old pod to stop,"
        f" {GAPS[change.method]} until the new one starts, then its own start-up"
    )


def restart_of(workspace: Workspace, kind: type[Component]) -> FileChange | None:
    return next(restarts_of(workspace, kind), None)


def restarts_of(workspace: Workspace, kind: type[Component]) -> Iterator[FileChange]:
    """Yields the change that would restart each of this node's components of that kind."""
    files = workspace.files()
    for pod, file in workspace.manifests(files).running.items():
        if kind.of(file.pod):
            content = files[file.name]
            effect = Effect(PodAction.RESTART, pod, file.name, file.pod, file.pod, keeps_uid=True)
            yield FileChange(file.name, content, content, (effect,), Method.EXCHANGE, restarts=True)


def version_hazards(old: Component | None, new: Component | None, has_run: bool) -> Iterator[str]:
    """For a component that stores data: another minor release may store it in another form."""
    if not (old and new):
        return
    was, now, risk = old.line, new.line, "the one may have stored what the other cannot read"
    if not (was.build and now.build):
        if has_run and was.container["image"] != now.container["image"]:
            yield f"{old.program} has gone to an image whose version cannot be compared, and {risk}"
    elif was.build.version != now.build.version:
        versions = f"from {version_text(was.build.version)} to {version_text(now.build.version)}"
        yield f"{old.program} has gone {versions}, and {risk}"


def judge_activity(activity: Activity, has_worked: bool) -> Obstacle | Clearance:
    blame = Outcome.FAILED if has_worked else Outcome.UNKNOWN
    match activity.state:
        case ActivityState.WORKING:
            return Clearance("it leads", has_lease=True) if activity.lease else Clearance()
        case ActivityState.STANDBY:
            return Clearance(f"it was seen only on standby, as {activity.detail} leads")
        case ActivityState.REFUSED:
            return Obstacle(activity.detail, blame, is_refusal=True)
        case ActivityState.AWAITING_LEASE | ActivityState.UNANSWERED:
            return Obstacle(activity.detail, blame)
        case ActivityState.NO_API_SERVER:
            if has_worked:
                return Obstacle(activity.detail, Outcome.UNKNOWN)
            return Clearance(f"it was not seen to work, since {activity.detail}", is_proven=False)
        case ActivityState.UNSEEN:
            return Clearance(f"it was not seen to lead, since {activity.detail}", is_proven=False)
