"""What a cluster check is given to compare with, and what it answers."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from manifestctl.enums import StrEnum


class Access(IntEnum):
    """What the checks may do to a cluster. Each level includes those before it."""

    READ = 0
    # Requests that store nothing: a token, or a dry run.
    TRY = 1
    # One small object of our own.
    WRITE = 2
    # Anything, in a rehearsal.
    SCRATCH = 3


class CheckResult(StrEnum):
    """Of one check, or of a whole rehearsal."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Check(NamedTuple):
    """How one check came out. It `is_regression` if it fails now and passed before the change."""

    rule: str
    result: CheckResult
    reason: str
    is_warning: bool = False
    is_regression: bool = False

    @property
    def has_failed(self) -> bool:
        return self.result is CheckResult.FAILED

    @property
    def blocks(self) -> bool:
        return self.is_regression and not self.is_warning


class Fails(Exception):
    """The cluster cannot do it. It may only be starting, so that counts once it has lasted for `patience` seconds."""

    def __init__(self, reason: str, patience: float = 3.0) -> None:
        super().__init__(reason)
        self.patience = patience


class Skips(Exception):
    """The check cannot be made. The message is the reason."""


class Identity(NamedTuple):
    """The uid of the namespace kube-system, and when it was made."""

    uid: str
    created: float


class Token(NamedTuple):
    text: str
    expires: float

    def __repr__(self) -> str:
        return "Token()"


class Tokens(NamedTuple):
    """This server's token, those of the others that it accepted, and the addresses of those that accepted its own."""

    own: Token
    others: Mapping[str, Token] = {}
    accepted_at: Mapping[str, tuple[str, int]] = {}


class Served(NamedTuple):
    """A server's minor release, and its resources as `group/version/resource`."""

    minor: int
    resources: frozenset[str]


class Controllers(NamedTuple):
    """Those that run, and what is turned on or off by name. Another `edition`, a release or a cloud, has others."""

    running: frozenset[str]
    switches: Mapping[str, bool]
    edition: str


class Baseline(NamedTuple):
    """What was seen before a change. It stays in memory. A fact is None where it could not be had."""

    identity: Identity | None = None
    tokens: Tokens | None = None
    kubeconfigs: frozenset[str] | None = None
    served: Served | None = None
    controllers: Controllers | None = None
    scheduler_names: tuple[str, ...] | None = None
    admitted: frozenset[str] | None = None
    advertises_own_address: bool | None = None
    checks: tuple[Check, ...] = ()
    # Why a fact is None.
    gap: str = "it could not be tried before the change"

    def for_other_data(self) -> "Baseline":
        """Leaves out what follows from the stored objects, and not from the programs' settings."""
        return self._replace(identity=None, tokens=None, served=None, admitted=None, gap="the data is another now")

    def rules(self, result: CheckResult) -> frozenset[str]:
        return frozenset(check.rule for check in self.checks if check.result is result)
