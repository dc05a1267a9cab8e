"""The words with which a revision says what was done, and how it ended. docs/formats.md describes them."""

from manifestctl.enums import StrEnum


class Action(StrEnum):
    """What wrote a revision. The engine stores a command's action, and never acts on it."""

    EDIT = "edit"
    APPLY = "apply"
    SET = "set"
    RESTART = "restart"
    DISABLE = "disable"
    ENABLE = "enable"
    REMOVE = "remove"
    TIDY = "tidy"
    ROLLBACK = "rollback"
    # Its pod was restarted on restored data.
    RESTORE = "restore"
    # It was recorded as it was, with whether its pod worked.
    SNAPSHOT = "snapshot"
    # The guard restored it after a failure.
    AUTO_ROLLBACK = "auto-rollback"
    # Another program wrote it.
    FOUND = "found"


class Outcome(StrEnum):
    HEALTHY = "healthy"
    RUNNING = "running"
    STOPPED = "stopped"
    INSTALLED = "installed"
    UNCHANGED = "unchanged"
    DRY_RUN = "dry-run"
    REFUSED = "refused"
    UNKNOWN = "unknown"
    ROLLED_BACK = "rolled-back"
    FAILED = "failed"
    PENDING = "pending"
    # Only a stored revision has this one, from just before its swap until just after.
    WRITING = "writing"
