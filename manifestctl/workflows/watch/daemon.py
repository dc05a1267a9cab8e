"""Runs `watch` until it is told to stop, across restarts of the kubelet."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from queue import Empty, SimpleQueue
from typing import Any

from manifestctl.errors import ManifestctlError
from manifestctl.workflows.check import Policy
from manifestctl.workflows.site import Site
from manifestctl.workflows.survey import hint_for, listing
from manifestctl.workflows.watch.account import Account
from manifestctl.workflows.watch.notifier import Event
from manifestctl.workflows.watch.session import Session

# Seconds between searches for a kubelet while there is none, and the longest that a stop can go unnoticed.
SEARCH, NAP = 5.0, 0.5
OBSERVED_SEVERITIES = {"exited": "error", "overdue": "error", "unknown": "warning"}


class Daemon:
    """`locate` finds the site afresh. `is_wanted` is asked now and then, and ends the watch with False."""

    def __init__(
        self, locate: Callable[[], Site], policy_for: Callable[[Site], Policy], is_wanted: Callable[[], bool]
    ) -> None:
        self._locate, self._policy_for, self._is_wanted = locate, policy_for, is_wanted
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._is_stopping = False
        self._search_due = time.monotonic() + SEARCH

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True
        self._inbox.put(None)

    def accounts(self) -> Iterator[Account]:
        site: Site | None = self._locate()
        change, lead, is_down = "ready", "", False
        while site:
            self._inbox = SimpleQueue()
            with closing(Session(site, self._policy_for(site), self._inbox)) as session:
                if change == "ready":
                    _refuse_unreadable(session)
                yield session.opening(change, lead)._replace(least_severity="warning" if is_down else "note")
                while self._goes_on() and not (successor := self._successor(site)):
                    yield from (
                        account._replace(certain=False) if is_down else account for account in self._step(session)
                    )
                if not self._goes_on():
                    yield from session.closing()
                    return
            site = successor
            is_down = not (site and site.kubelet)
            change = "kubelet"
            lead = (
                "the kubelet has stopped, and nothing happens until it is back" if is_down else "a kubelet has started"
            )

    def _goes_on(self) -> bool:
        return not self._is_stopping and self._is_wanted()

    def _step(self, session: Session) -> Iterator[Account]:
        due, action = session.next_timer()
        try:
            message = self._inbox.get(timeout=min(max(due - time.monotonic(), 0), NAP))
        except Empty:
            if (now := time.monotonic()) >= due:
                yield from action(now)
            return
        if isinstance(message, Event):
            # We may be behind, so whatever was due before the event goes first.
            while (timer := session.next_timer(may_poll=False))[0] <= message.time:
                yield from timer[1](timer[0])
            yield from session.take(message)
        elif message:
            yield session.tracker.say("observed", message.message, message.file)._replace(
                least_severity=OBSERVED_SEVERITIES.get(message.state, "note"),  # type: ignore[arg-type]
                details={"pod": message.pod, "state": message.state},
            )

    def _successor(self, site: Site) -> Site | None:
        """Another site where the directory's kubelet has started or ended, and with it all that it remembered."""
        if time.monotonic() < self._search_due:
            return None
        self._search_due = time.monotonic() + SEARCH
        found = self._locate()._replace(directory=site.directory)
        old, new = (each.kubelet[:1] if each.kubelet and each.is_live else None for each in (site, found))
        if old == new:
            return None
        return found if new else site._replace(kubelet=None)


def _refuse_unreadable(session: Session) -> None:
    """A missing directory is waited for, as the kubelet does, unless its path looks like a slip."""
    files = session.files
    if not files.is_single and (
        files.exists or not (session.site.is_live or os.path.isdir(os.path.dirname(files.path)))
    ):
        listing(session.site.directory)
    for name, sight in files.sights.items():
        if sight.error:
            hint = hint_for(PermissionError()) if os.geteuid() else ""
            raise ManifestctlError(f"cannot read {files.path_of(name)}: {sight.error}", hint)
