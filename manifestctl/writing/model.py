"""The values that pass through the engine: a Request becomes a Plan, which becomes a Result."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from manifestctl.checking.file import CheckSettings
from manifestctl.checking.hosts import PlannedHost
from manifestctl.enums import StrEnum
from manifestctl.errors import Exit
from manifestctl.findings import Finding, Json
from manifestctl.node.discovery.site import Site
from manifestctl.store.metadata import FileMetadata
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
    # None lets the manifest decide, and infinity leaves the old API server to the kubelet.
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

    def refreshed(self) -> "Workspace":
        return self._replace(site=self.site.refreshed())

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
    # What the requests before it in the same run will have written, by a file's name.
    earlier: Mapping[str, bytes | None] = {}


class Verb(StrEnum):
    START = "start"
    RESTART = "restart"
    STOP = "stop"
    RELOAD = "reload"


class Effect(NamedTuple):
    """What the kubelet does to `pod`, which runs from `file`. `old` and `new` are empty where there is no such pod."""

    verb: Verb
    pod: str
    file: str
    old: Json
    new: Json
    keeps_uid: bool = False


class Method(StrEnum):
    RENAME = "rename"
    EXCHANGE = "exchange"


class FileChange(NamedTuple):
    """One file of a transaction. `restarts` is set where the pod must restart although its uid stays the same.

    `disables` keeps `before` among the disabled manifests, and `enables` takes `after` from among them.
    `pauses` is the restart of an API server that stays stopped while this etcd member is replaced.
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


class Transaction(NamedTuple):
    """The files that change together, in the order in which they are written. None of `changes` is idle."""

    action: Action
    message: str
    changes: tuple[FileChange, ...]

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

    @property
    def is_idle(self) -> bool:
        return not self.transaction.changes


class Content(StrEnum):
    """What a file holds after a transaction: what it wrote, what was there before, or another writer's content."""

    NEW = "new"
    PREVIOUS = "previous"
    OTHER = "other"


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


class Outage(NamedTuple):
    """For how long `pod` was seen not to serve."""

    pod: str
    seconds: float


class Result(NamedTuple):
    """`revisions` has the number that each file got."""

    plan: Plan
    ending: Ending
    revisions: Mapping[str, int] = {}
    outage: Outage | None = None
    etcd_snapshot: str = ""
    # It is false where another pod of the same run is why nothing was written.
    was_tried: bool = True

    @property
    def changed(self) -> bool:
        """Whether anything was written, or would be without --dry-run."""
        return self.ending.outcome not in (Outcome.UNCHANGED, Outcome.REFUSED)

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


class Operator(Protocol):
    """The person at the terminal."""

    def show(self, plan: Plan) -> None: ...

    def tell(self, progress: str) -> None: ...

    def ask(self, question: str, default: bool = False, seconds: float | None = None) -> bool | None:
        """Returns None where there is no terminal, or no answer within `seconds`."""

    def begin(self, transaction: Transaction) -> None:
        """Learns that these files may change from now on, so that any failure can say what they hold."""
