"""The queue in which nodes wait for their turn to change the control plane. It is kept in etcd, under leases.

Each command has a key in QUEUE, and the oldest has the turn. Its lease ends unless it is renewed, so a dead command
leaves by itself. The holder also keeps a longer-lived key in NOTES, from which the next learns how its change ended.
"""

import json
import threading
from contextlib import suppress
from typing import NamedTuple

from manifestctl.node.etcd import EtcdClient, EtcdUnavailable
from manifestctl.store.outcomes import Outcome

FOLDER = b"/manifestctl/turn/"
QUEUE, NOTES = FOLDER + b"queue/", FOLDER + b"notes/"
# A new leader of etcd starts every lease afresh, so this may last twice as long.
LEASE_SECONDS = 25
NOTE_SECONDS = 300
RENEW_SECONDS = 2.0
MOST_ENTRIES = 1000
QueueUnavailable = EtcdUnavailable


class Change(NamedTuple):
    """Who changes what. `failure` is the outcome, in the note of a change that has failed."""

    node: str
    user: str
    what: str
    since: str
    failure: str = ""

    def __str__(self) -> str:
        return f"{self.user}'s {self.what} on {self.node}"


class Entry(NamedTuple):
    """`name` is the same in a command's place and in its note. `created` and `written` are revisions of etcd."""

    name: bytes
    change: Change
    lease: int
    created: int
    written: int


class Turns(NamedTuple):
    """The queue, oldest first, and the notes, as of one `revision`."""

    queue: list[Entry]
    notes: list[Entry]
    revision: int

    @property
    def abandoned(self) -> list[Entry]:
        """The notes of changes that began, and whose end nobody has seen."""
        alive = {entry.name for entry in self.queue}
        return [note for note in self.notes if note.change.failure in ("", Outcome.UNKNOWN) and note.name not in alive]


class Ticket(NamedTuple):
    """A place in the queue. A command shares it with its guard, and either keeps it alive."""

    name: bytes
    change: Change
    lease: int
    note_lease: int


class TurnQueue:
    """Every method raises QueueUnavailable, as without a quorum."""

    def __init__(self, etcd: EtcdClient) -> None:
        self._etcd = etcd

    def read(self) -> Turns:
        page = self._etcd.page(FOLDER, MOST_ENTRIES)
        found: dict[bytes, list[Entry]] = {QUEUE: [], NOTES: []}
        for stored in sorted(page.entries, key=lambda stored: stored.created):
            folder, _, name = stored.key.rpartition(b"/")
            with suppress(ValueError, KeyError, AttributeError):
                fields = json.loads(stored.value)
                change = Change(*(str(fields.get(field, ""))[:500] for field in Change._fields))
                found[folder + b"/"].append(Entry(name, change, stored.lease, stored.created, stored.written))
        return Turns(found[QUEUE], found[NOTES], page.header.revision)

    def join(self, change: Change, name: bytes = b"") -> Ticket:
        """Takes a place at the end, or takes over the one called `name`."""
        lease = self._etcd.grant_lease(LEASE_SECONDS)
        ticket = Ticket(name or b"%x" % lease, change, lease, self._etcd.grant_lease(NOTE_SECONDS))
        self._etcd.put(QUEUE + ticket.name, _encoded(change), lease)
        return ticket

    def write_note(self, ticket: Ticket, failure: str = "") -> None:
        self._etcd.put(NOTES + ticket.name, _encoded(ticket.change._replace(failure=failure)), ticket.note_lease)

    def renew_until(self, ticket: Ticket, is_over: threading.Event) -> None:
        while not is_over.wait(RENEW_SECONDS):
            with suppress(QueueUnavailable):
                self._etcd.renew_lease(ticket.lease)
                self._etcd.renew_lease(ticket.note_lease)

    def remove(self, lease: int) -> None:
        """Removes the key that has this lease. If that fails, it runs out by itself."""
        with suppress(QueueUnavailable):
            self._etcd.revoke_lease(lease)


def _encoded(change: Change) -> bytes:
    return json.dumps(change._asdict()).encode()
