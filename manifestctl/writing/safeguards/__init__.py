"""What is special about changing each control-plane program. The engine asks these, and names no program itself."""

from manifestctl.writing.model import FileChange, Transaction, Workspace
from manifestctl.writing.safeguards import shared_keys
from manifestctl.writing.safeguards.api_server import ApiServerSafeguard
from manifestctl.writing.safeguards.base import AnySafeguard
from manifestctl.writing.safeguards.controllers import ControllerManagerSafeguard, SchedulerSafeguard
from manifestctl.writing.safeguards.etcd import EtcdSafeguard
from manifestctl.writing.safeguards.snapshots import EtcdSnapshot

SAFEGUARDS: tuple[type[AnySafeguard], ...] = (
    EtcdSafeguard,
    ApiServerSafeguard,
    ControllerManagerSafeguard,
    SchedulerSafeguard,
)
# The rules whose findings depend on how the other nodes stand.
ABOUT_PEERS = (shared_keys.RULE,)


def safeguards_of(workspace: Workspace, *changes: FileChange) -> list[AnySafeguard]:
    """Returns one for each component that a change stops or starts. Most pods have none."""
    every = (kind(workspace, change) for change in changes if change.effects for kind in SAFEGUARDS)
    return [safeguard for safeguard in every if safeguard.old or safeguard.new]


def snapshot_for(workspace: Workspace, transaction: Transaction) -> EtcdSnapshot | None:
    """Returns the snapshot to save first, if a rollback of files could not undo the transaction."""
    safeguards = safeguards_of(workspace, *transaction.changes) if workspace.site.is_live else []
    return next(filter(None, (one.snapshot() for one in safeguards if any(one.hazards()))), None)
