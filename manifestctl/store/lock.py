"""One writer at a time, and the list of active guards, which keep their turn without holding the lock."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from manifestctl.errors import ManifestctlError, describe
from manifestctl.store.files import discard, make_private, read_record, visible_names, write_record
from manifestctl.store.process import Process, timestamp, user_name
from manifestctl.store.state import Store

PATIENCE_SECONDS = 15
# A --state-dir has a lock of its own, for a recorder that may write nowhere else.
HISTORY_LOCK = ".lock"


class Busy(ManifestctlError):
    """Another change to the directory is under way."""


@contextmanager
def locked(store: Store, purpose: str, is_patient: bool = False) -> Iterator[None]:
    """Waits as long as the queue moves, and gives up on one holder that stays, unless it `is_patient`."""
    store.prepare()
    with ExitStack() as stack:
        stack.enter_context(_holding(store, store.home / "lock", is_patient))
        _sign(store, f"{user_name()} (pid {os.getpid()}, {purpose}, since {timestamp()})")
        stack.callback(discard, store.home / "holder")
        if store.root != store.home:
            stack.enter_context(_holding(store, store.root / HISTORY_LOCK, is_patient))
        yield


@contextmanager
def _holding(store: Store, path: Path, is_patient: bool) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path, mode=0o600)
    holder, since = "", time.monotonic()
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            if (current := _holder(store)) != holder:
                holder, since = current, time.monotonic()
            elif time.monotonic() - since > PATIENCE_SECONDS and not is_patient:
                message = f"{store.directory} is locked by {holder}; nothing was changed"
                raise Busy(message, "try again when it has finished") from None
        except OSError as error:
            raise ManifestctlError(f"cannot lock {path}: {describe(error)}; nothing was changed") from None
    try:
        yield
    finally:
        # What was done under the lock stands, and the end of the process frees it in any case.
        with suppress(OSError):
            lock.release()


@contextmanager
def locked_for_history(store: Store, purpose: str) -> Iterator[None]:
    """Locks for one who writes only revisions. With a --state-dir, the lock's own folder may be read-only."""
    nearest = next(folder for folder in (store.home, *store.home.parents) if folder.exists())
    if store.root == store.home or os.access(nearest, os.W_OK):
        with locked(store, purpose):
            yield
        return
    store.prepare(root_only=True)
    with _holding(store, store.root / HISTORY_LOCK, is_patient=True):
        yield


def _sign(store: Store, holder: str) -> None:
    # The name is a courtesy: a full disk must not keep a guard from its rollback.
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    with suppress(OSError), open(os.open(store.home / "holder", flags, 0o600), "wb") as file:
        file.write(os.fsencode(holder))


def _holder(store: Store) -> str:
    try:
        return os.fsdecode((store.home / "holder").read_bytes()) or "another process"
    except OSError:
        return "another process"


class ActiveGuard(NamedTuple):
    """A guard may write the file `name` only under the lock, and only while it is registered."""

    name: str
    guard: Process
    user: str
    time: str


def register_guard(store: Store, name: str, guard: Process) -> None:
    record = {"pid": guard.pid, "start": guard.start, "user": user_name(), "time": timestamp()}
    write_record(make_private(store.home / "guards") / name, record)


def guard_of(store: Store, name: str) -> ActiveGuard | None:
    record = read_record(store.home / "guards" / name) or {}
    guard = Process(record.get("pid", 0), record.get("start", ""))
    return ActiveGuard(name, guard, record.get("user", ""), record.get("time", "")) if guard.is_alive else None


def active_guards(store: Store) -> list[ActiveGuard]:
    return [active for name in visible_names(store.home / "guards") if (active := guard_of(store, name))]


def unregister_guard(store: Store, name: str) -> None:
    (store.home / "guards" / name).unlink(missing_ok=True)
