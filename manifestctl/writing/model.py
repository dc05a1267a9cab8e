"""The values that pass through the engine: a Request becomes a Plan, which becomes a Result."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from manifestctl.checking.file import CheckSettings
from manifestctl.checking.hosts import PlannedHost
from manifestctl.checking.names import contents
from manifestctl.enums import StrEnum
from manifestctl.errors import Exit
from manifestctl.findings import Finding, Json
from manifestctl.kubelet.manifest_set import ManifestSet, PodAction
from manifestctl.node.discovery.site import Site
from manifestctl.node.node import Node
from manifestctl.node.peers import Peers
from manifestctl.rules.host import Host
from manifestctl.status.checks.model import Check
from manifestctl.store.managed_file import FileMetadata
from manifestctl.store.outcomes import Action, Outcome
from manifestctl.store.state import Store, is_host_file
from manifestctl.writing.rehearsal.model import NOT_REHEARSED, Rehearsal


class Options(NamedTuple):
    dry_run: bool = False
    yes: bool = False
    force: bool = False
    # None rehearses the control plane's pods alone.
    rehearse: bool | None = None
    wait: bool = True
    rollback: bool = True
    timeout: float = 300
    message: str = ""
    swap: str = "auto"
    # None lets the manifest decide, and infinity leaves the old container to the kubelet.
    drain: float | None = None
    pull: bool = False
    restart_kubelet: bool = False
    kubelet_restart_command: tuple[str, ...] = ()


class Workspace(NamedTuple):
    """Where a command writes, and with which options."""

    site: Site
    policy: CheckSettings
    store: Store
    options: Options = Options()
    # The rest of the cluster as of the last `refreshed`, on a live node.
    peers: Peers | None = None

    @property
    def node(self) -> Node | None:
        """The node whose kubelet reads the directory, running or not."""
        return Node(kubelet) if (kubelet := self.site.owner) else None

    def files(self) -> dict[str, bytes | None]:
        return dict(contents(self.site.directory))

    def manifests(self, files: Mapping[str, bytes | None] | None = None) -> ManifestSet:
        """Returns what runs from `files`, or else from the directory as it is now."""
        return ManifestSet(self.files() if files is None else files, self.policy.release, self.policy.node_name)

    def refreshed(self) -> "Workspace":
        site = self.site.refreshed()
        if not (site.owner and site.is_live):
            return self._replace(site=site, peers=None)
        pods = [file.pod for file in self.manifests().running.values()]
        return self._replace(site=site, peers=Peers(site.owner, pods))

    def planned(self, transaction: "Transaction") -> "Workspace":
        """Returns the workspace in which rules see the host files as the transaction leaves them."""
        if not (files := {change.name: change.after for change in transaction.changes if not change.is_manifest}):
            return self
        return self._replace(policy=self.policy._replace(host=PlannedHost(self.policy.host, files)))

    def path_of(self, name: str) -> str:
        return os.path.join(self.site.directory, name)


class FileRequest(NamedTuple):
    """What a command wants of one file. `name` is a manifest's file name, or the absolute path of a host file.

    `rewrite` turns the current content into the new, and None stands for no file. The engine calls it again under
    the lock, and writes what it returns then.
    """

    name: str
    rewrite: Callable[[bytes | None], bytes | None]
    # Restart the pod even if the content stays the same.
    restart: bool = False
    # Keep a manifest that is taken out among the disabled ones.
    disable: bool = False
    # The owner and mode for a file that does not exist yet.
    metadata: FileMetadata | None = None
    may_be_shadowed: bool = False


class Request(NamedTuple):
    """What a command asks of the engine. The result is reported for the first of `files`."""

    action: Action
    files: tuple[FileRequest, ...]
    # For the history, where the user gives no message.
    note: str = ""
    # It returns to earlier content, so it may take over from a guard, and is warned where going back is unsafe.
    goes_back: bool = False
    notices: tuple[str, ...] = ()
    # Where the files are as it wants them already, a pod that does not run with them is restarted and verified.
    converges: bool = True
    # What the requests before it in the same run will have written, by a file's name.
    earlier: Mapping[str, bytes | None] = {}
    # Takes the place of `make_plan` and the rehearsal, for a request that is not about files.
    plan: "Callable[[Workspace], Plan] | None" = None


class Effect(NamedTuple):
    """What the kubelet does to `pod`, which runs from `file`. `old` and `new` are empty where there is no such pod."""

    action: PodAction
    pod: str
    file: str
    old: Json
    new: Json
    keeps_uid: bool = False


class Method(StrEnum):
    RENAME = "rename"
    EXCHANGE = "exchange"
    # The file is left alone. The pod's sandbox is stopped, and the kubelet makes a new one.
    RECREATE = "recreate"


class FileChange(NamedTuple):
    """One file of a transaction. `restarts` is set where the pod must restart although its uid stays the same.

    `disables` keeps `before` among the disabled manifests, and `enables` takes `after` from among them.
    `pauses` is the restart of a pod that depends on this one, and stays stopped while it is replaced.
    `host_files` are the changes to host files that are written with this manifest.
    """

    name: str
    before: bytes | None
    after: bytes | None
    effects: tuple[Effect, ...] = ()
    method: Method = Method.RENAME
    restarts: bool = False
    disables: bool = False
    enables: bool = False
    # The flags whose files the pod takes up without a restart.
    reloads: tuple[str, ...] = ()
    metadata: FileMetadata | None = None
    pauses: "FileChange | None" = None
    host_files: tuple["FileChange", ...] = ()
    # The pods for which a host file is written, although they do not name it.
    put_for: tuple[str, ...] = ()

    def hosts(self, host: Host) -> tuple[Host, Host]:
        """Returns the host as it is before the change and after it, whether or not it has been written."""
        before, after = (
            {one.name: one.before for one in self.host_files},
            {one.name: one.after for one in self.host_files},
        )
        return PlannedHost(host, before), PlannedHost(host, after)

    def reversed(self) -> "FileChange":
        """Returns the change that undoes this one. After a reload it restarts, which needs no metrics."""
        return FileChange(
            self.name,
            self.after,
            self.before,
            tuple(effect._replace(old=effect.new, new=effect.old) for effect in self.effects),
            restarts=self.restarts or bool(self.reloads),
            disables=self.enables,
            host_files=tuple(one.reversed() for one in self.host_files),
        )

    @property
    def is_manifest(self) -> bool:
        return not is_host_file(self.name)

    @property
    def writes(self) -> bool:
        return self.before != self.after

    @property
    def is_idle(self) -> bool:
        return not (self.writes or self.restarts or self.reloads)

    @property
    def starting(self) -> Effect | None:
        """The pod that has to come up."""
        rising = [effect for effect in self.effects if effect.new]
        return min(rising, key=lambda effect: effect.file != self.name, default=None)


class DataSwap(NamedTuple):
    """Exchanges the directory `live`, in which a pod keeps its data, with `aside`.

    `database` is the file inside that the program locks, and `inode` is that of the new one. The new data is `staged`
    elsewhere until the last moment, so that clearing up after a failure can never delete the old.
    """

    live: Path
    aside: Path
    database: str
    inode: int
    staged: Path | None = None

    @property
    def is_done(self) -> bool:
        with suppress(OSError):
            return (self.live / self.database).stat().st_ino == self.inode
        return False


class Transaction(NamedTuple):
    """The files that change together, in the order in which they are written. None of `changes` is idle.

    `data` is that of the first change's pod, and is exchanged while none of the pods runs.
    """

    action: Action
    message: str
    changes: tuple[FileChange, ...]
    data: DataSwap | None = None

    def with_data(self, data: DataSwap) -> "Transaction":
        changes = (one if one.writes else one._replace(method=Method.RECREATE, pauses=None) for one in self.changes)
        return self._replace(changes=tuple(changes), data=data)

    @property
    def effects(self) -> list[Effect]:
        return [effect for change in self.changes for effect in change.effects]

    @property
    def rollouts(self) -> list[FileChange]:
        """The changes that start or stop a pod."""
        return [change for change in self.changes if change.effects]


class Plan(NamedTuple):
    """A transaction that has been checked. `main` is the file that the request named first, and `path` is its path.

    `findings` pair paths with findings. `refusal` says why nothing may be written, and `blockers` are the findings
    behind it. `successor` is the path and content of the file from which the pod will run once `main` is taken out.
    """

    path: str
    main: FileChange
    transaction: Transaction
    findings: tuple[tuple[str, Finding], ...] = ()
    blockers: tuple[Finding, ...] = ()
    refusal: str = ""
    notices: tuple[str, ...] = ()
    successor: tuple[str, bytes] | None = None
    rehearsal: Rehearsal = NOT_REHEARSED
    # Whether the refusal is for how the other nodes stand, which may be for a change that is under way there.
    is_held_up: bool = False
    hint: str = ""

    @property
    def is_idle(self) -> bool:
        return not self.transaction.changes


class Content(StrEnum):
    """What a file holds after a transaction: what it wrote, what was there before, or another writer's content."""

    NEW = "new"
    PREVIOUS = "previous"
    OTHER = "other"


class Verdict(NamedTuple):
    """What the guard concludes about one pod.

    One that is not `final` stands only if time runs out. `stalled` blames the kubelet, not the pod.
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
    checks: tuple[Check, ...] = ()


class Ending(NamedTuple):
    """How a transaction ended, and why."""

    outcome: Outcome
    detail: str
    content: Content = Content.NEW
    hint: str = ""
    log: tuple[str, ...] = ()
    log_file: str = ""
    # The manifests outside the transaction whose pods were restarted with it, and were seen to work.
    also_restarted: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()


class Outage(NamedTuple):
    """For how long `pod` was seen not to serve."""

    pod: str
    seconds: float


class Result(NamedTuple):
    """`revisions` has the number that each file got, and `snapshot` is where the data was saved first."""

    plan: Plan
    ending: Ending
    revisions: Mapping[str, int] = {}
    outage: Outage | None = None
    snapshot: str | None = None
    # It is false where another pod of the same run is why nothing was written.
    was_tried: bool = True

    @property
    def changed(self) -> bool:
        """Whether anything was written, or would be without --dry-run."""
        return self.ending.outcome not in (Outcome.UNCHANGED, Outcome.REFUSED) and not self.plan.is_idle

    @property
    def checks(self) -> tuple[Check, ...]:
        """The cluster checks behind the outcome: those of the rehearsal, where nothing was written."""
        return self.ending.checks if self.revisions else self.plan.rehearsal.checks

    @property
    def exit_code(self) -> Exit:
        match self.ending.outcome:
            case Outcome.HEALTHY | Outcome.RUNNING | Outcome.STOPPED | Outcome.INSTALLED:
                return Exit.OK
            case Outcome.UNCHANGED | Outcome.DRY_RUN:
                return Exit.OK
            case Outcome.REFUSED:
                return Exit.FAULTS
            case Outcome.UNKNOWN | Outcome.WRITING:
                return Exit.TROUBLE
            case Outcome.ROLLED_BACK:
                return Exit.ROLLED_BACK
            case Outcome.FAILED:
                return Exit.FAILED
            case Outcome.PENDING:
                return Exit.INTERRUPTED


def about(pod: str, tell: Callable[[str], None]) -> Callable[[str], None]:
    """Returns a `tell` whose lines name the pod."""
    return lambda progress: tell(f"{pod.removeprefix('kube-system/')}: {progress}")


class Operator(Protocol):
    """The person at the terminal."""

    @property
    def can_answer(self) -> bool: ...

    def show(self, plan: Plan) -> None: ...

    def tell(self, progress: str) -> None: ...

    def ask(self, question: str, default: bool = False, seconds: float | None = None) -> bool | None:
        """Returns None where there is no terminal, or no answer within `seconds`."""

    def begin(self, transaction: Transaction) -> None:
        """Learns that these files may change from now on, so that any failure can say what they hold."""
