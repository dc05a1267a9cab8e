"""The values that go into the write path and come out of it."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from manifestctl.checking.file import Policy
from manifestctl.errors import Exit
from manifestctl.findings import Finding, Json
from manifestctl.node.site import Site
from manifestctl.store.state import Store

Method = Literal["rename", "exchange"]
Content = Literal["new", "previous", "other"]
EXIT_CODES = {
    "refused": Exit.FAULTS,
    "unknown": Exit.TROUBLE,
    "rolled-back": Exit.ROLLED_BACK,
    "failed": Exit.FAILED,
    "pending": Exit.INTERRUPTED,
}


class Options(NamedTuple):
    dry_run: bool = False
    yes: bool = False
    force: bool = False
    wait: bool = True
    rollback: bool = True
    timeout: float = 300
    message: str = ""
    swap: str = "auto"
    pull: bool = False
    restart_kubelet: bool = False
    kubelet_restart_command: tuple[str, ...] = ()


class Workspace(NamedTuple):
    """Where and how a command writes."""

    site: Site
    policy: Policy
    store: Store
    options: Options = Options()


class Change(NamedTuple):
    """`rewrite` turns the current content of the file `name` into the new; None stands for no file.

    It may be called more than once, and what is written is what it makes of the content found under the lock.
    `action` is the command, and `note` is for the history where the user gives no message.
    """

    name: str
    rewrite: Callable[[bytes | None], bytes | None]
    action: str
    note: str = ""
    may_be_shadowed: bool = False


class Effect(NamedTuple):
    """What the kubelet does to `pod`, which runs from `file`. `old` and `new` are empty where there is no such pod."""

    verb: Literal["start", "restart", "stop"]
    pod: str
    file: str
    old: Json
    new: Json
    keeps_uid: bool = False


class FileChange(NamedTuple):
    """One write. `restarts` is set where the pod must restart although its uid stays the same."""

    name: str
    before: bytes | None
    after: bytes | None
    action: str
    message: str = ""
    effects: tuple[Effect, ...] = ()
    method: Method = "rename"
    restarts: bool = False

    @property
    def is_idle(self) -> bool:
        return self.before == self.after and not self.restarts

    @property
    def starting(self) -> Effect | None:
        """The pod that has to come up."""
        rising = [effect for effect in self.effects if effect.new]
        return min(rising, key=lambda effect: effect.file != self.name, default=None)


class Plan(NamedTuple):
    """A step, judged. `findings` pair paths with findings, and `refusal` says why it must not be written.

    `heir` is the path and content of the file from which the pod will run once this one is taken out.
    """

    path: str
    step: FileChange
    findings: tuple[tuple[str, Finding], ...] = ()
    blockers: tuple[Finding, ...] = ()
    refusal: str = ""
    notices: tuple[str, ...] = ()
    heir: tuple[str, bytes] | None = None


class Outcome(NamedTuple):
    """`content` says what the manifest now has: the `new`, the `previous`, or an `other` writer's."""

    name: str
    detail: str
    content: Content = "new"
    hint: str = ""
    log: tuple[str, ...] = ()
    log_file: str = ""


class Result(NamedTuple):
    plan: Plan
    outcome: Outcome
    revision: int | None = None

    @property
    def changed(self) -> bool:
        """Whether anything was written, or would be without --dry-run."""
        return self.outcome.name not in ("unchanged", "refused")

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.outcome.name, Exit.OK)


class Operator(Protocol):
    """The person at the terminal."""

    def show(self, plan: Plan) -> None: ...

    def tell(self, news: str) -> None: ...

    def ask(self, question: str, default: bool = False, seconds: float | None = None) -> bool | None:
        """None where there is no terminal, or no answer within `seconds`."""
