"""Writes a transaction: record, swap, sync. A command and the guard's restore both come here, holding the lock."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from manifestctl.errors import ManifestctlError, describe
from manifestctl.node.node import Node
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.revisions import Revision
from manifestctl.store.state import Store
from manifestctl.writing.data import swap_data
from manifestctl.writing.model import Content, FileChange, Method, Transaction, Workspace, about
from manifestctl.writing.observer import PodObserver
from manifestctl.writing.recording import recorded
from manifestctl.writing.recovery import PLACEHOLDER, Recorded
from manifestctl.writing.swap import Swapped, swap


class Commit(NamedTuple):
    """A transaction on record. `known` are the sandboxes from before it, and `time` is just before its first write.

    `swaps` lacks the pods whose restart is left to the guard.
    """

    transaction: Transaction
    records: Sequence[Recorded]
    known: frozenset[str]
    time: float
    swaps: Mapping[str, Swapped] = {}

    def revision_of(self, name: str) -> Revision:
        return dict(self.records)[name]


def commit(
    workspace: Workspace,
    transaction: Transaction,
    node: Node | None,
    tell: Callable[[str], None],
    before_swap: Callable[[Commit], None] = lambda _: None,
) -> Commit:
    """Leaves the files all old or all new. `node` is None where nothing will verify the pods."""
    store, swaps = workspace.store, {}
    known = node.sandbox_ids() if node else frozenset()
    file = ManagedFile(store, transaction.changes[0].name)
    try:
        with recorded(workspace, transaction) as records:
            started = Commit(transaction, records, known, time.time())
            before_swap(started)
            if transaction.data and (host := workspace.node):
                _swap_data(transaction, host, tell)
            for change in written_at_once(transaction) if node else transaction.changes:
                if change.method is Method.RECREATE:
                    swaps[change.name] = Swapped(started.time)
                    continue
                file = ManagedFile(store, change.name)
                observer = PodObserver(node, change, known) if node and change.effects else None
                pod = change.effects[0].pod if change.effects else change.name
                swaps[change.name] = swap(workspace, change, file, observer, about(pod, tell))
                if file.staged_inside and change.is_manifest:
                    tell("staged under a dot name beside the manifest, since a rename cannot cross mounts")
                # Each file is on disk before the next is written, so that the order holds through a power cut.
                file.sync()
    except OSError as error:
        hint = "try sudo" if isinstance(error, PermissionError) else ""
        message = f"cannot write {file.path}: {describe(error)}; {_state(store, transaction)}"
        raise ManifestctlError(message, hint) from None
    return started._replace(swaps=swaps)


def _swap_data(transaction: Transaction, node: Node, tell: Callable[[str], None]) -> None:
    try:
        swap_data(transaction, node, tell)
    except OSError as error:
        raise ManifestctlError(f"cannot exchange {error.filename}: {describe(error)}; the data is untouched") from None


def content_of(store: Store, transaction: Transaction) -> Content:
    """Returns what the files hold now, or the data."""
    if transaction.data:
        return Content.NEW if transaction.data.is_done else Content.PREVIOUS
    held = [(change, ManagedFile(store, change.name).read()) for change in transaction.changes]
    if all(content == change.after for change, content in held):
        return Content.NEW
    return Content.PREVIOUS if all(content == change.before for change, content in held) else Content.OTHER


def written_at_once(transaction: Transaction) -> list[FileChange]:
    """Leaves out each pod that only restarts, but the first. The guard restarts those in turn."""
    waiting = [change for change in transaction.rollouts[1:] if not (change.writes or transaction.data)]
    return [change for change in transaction.changes if change not in waiting]


def _state(store: Store, transaction: Transaction) -> str:
    held = [(change, ManagedFile(store, change.name).read()) for change in transaction.changes]
    if all(content == change.before for change, content in held):
        if len(held) > 1:
            return "every file has its previous content"
        return "it was not created" if held[0][1] is None else "it is untouched"
    if any(content == PLACEHOLDER for _, content in held):
        return "it holds a harmless placeholder, which the next change removes"
    if all(content == change.after for change, content in held):
        return "the change was made, but may not have reached the disk"
    return "only some files were written, and the next command puts them back"
