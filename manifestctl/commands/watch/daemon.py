"""Runs `watch` until it is told to stop, across restarts of the kubelet."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from manifestctl.checking.directory import hint_for, listing
from manifestctl.checking.file import CheckSettings, check_content
from manifestctl.commands.watch.notifier import FileEvent
from manifestctl.commands.watch.recorder import Recorder
from manifestctl.commands.watch.report import WatchReport
from manifestctl.commands.watch.session import WatchSession
from manifestctl.errors import ManifestctlError, UsageError
from manifestctl.node.discovery.site import Site
from manifestctl.store.state import Store

# Seconds between searches for a kubelet, the same after one has ended, and the longest sleep.
SEARCH, EAGER_SEARCH, LONGEST_SLEEP = 5.0, 1.0, 0.5
# Checks import what they need on first use. Judging this at the start spares the first real fault that delay.
WARM_UP = b"""\
apiVersion: v1
kind: Pod
spec:
  containers:
  - {name: a, image: kube-apiserver, args: [--a], ports: 1, imag: a}
"""
KUBELET_DOWN = "the kubelet has stopped, and nothing happens until it is back"


class Daemon:
    """Runs one session for each kubelet.

    `locate` finds the site afresh, and `is_wanted` ends the watch with False. With `records`, changes are recorded.
    """

    def __init__(
        self,
        locate: Callable[[], Site],
        policy_for: Callable[[Site], CheckSettings],
        is_wanted: Callable[[], bool],
        store_for: Callable[[Site], Store],
        records: bool,
    ) -> None:
        self._locate, self._policy_for, self._is_wanted = locate, policy_for, is_wanted
        self._inbox: SimpleQueue[FileEvent | WatchReport | None] = SimpleQueue()
        self._store_for, self._records = store_for, records
        self._recorder: Recorder | None = None
        self._is_stopping = self._is_kubelet_down = False
        self._searched = time.monotonic()

    def stop(self) -> None:
        """Ends the watch. It may be called from a signal handler."""
        self._is_stopping = True
        self._inbox.put(None)

    def reports(self) -> Iterator[WatchReport]:
        with closing(self._session(self._locate())) as session:
            _refuse_unreadable(session)
            check_content("", WARM_UP, session.files.policy)
            self._start_recording(session)
            yield session.opening("ready")
            site = yield from self._run(session)
        while site:
            self._is_kubelet_down = not site.is_live
            if self._recorder:
                self._recorder.site = site
            with closing(self._session(site)) as session:
                opening = session.opening("kubelet", KUBELET_DOWN if self._is_kubelet_down else "a kubelet has started")
                yield opening._replace(least_severity="warning")
                site = yield from self._run(session)

    def _start_recording(self, session: WatchSession) -> None:
        if not self._records:
            return
        if session.files.is_single:
            raise UsageError(f"--record needs a directory of manifests, and {session.files.path} is a file")
        store = self._store_for(session.site)
        self._recorder = Recorder(session.site, session.files.policy, store, lambda report: self._inbox.put(report))

    def _session(self, site: Site) -> WatchSession:
        self._inbox = SimpleQueue()
        return WatchSession(site, self._policy_for(site), self._store_for(site), self._inbox)

    def _run(self, session: WatchSession) -> Generator[WatchReport, None, Site | None]:
        """Returns the site to go on with, or None at the end."""
        while not self._is_stopping and self._is_wanted():
            if successor := self._successor(session.site):
                yield from self._drain(session)
                return successor
            for report in self._step(session):
                yield report._replace(certain=False) if self._is_kubelet_down else report
        if self._recorder:
            self._recorder.close()
        yield from self._drain(session)
        yield session.tracker.directory_report("stopped", "no longer watching")
        return None

    def _drain(self, session: WatchSession) -> Iterator[WatchReport]:
        session.close()
        while not self._inbox.empty():
            yield from self._step(session)
        yield from session.catch_up()

    def _step(self, session: WatchSession) -> Iterator[WatchReport]:
        due, action = session.next_timer()
        try:
            message = self._next_message(min(max(due - time.monotonic(), 0), LONGEST_SLEEP))
        except Empty:
            if (now := time.monotonic()) >= due:
                yield from action(now)
            return
        if isinstance(message, FileEvent):
            if message.kind == "opened" and self._recorder and self._recorder.was_reading(message.time):
                return
            # We may be behind, so whatever was due before the event goes first.
            while (timer := session.next_timer(may_poll=False))[0] <= message.time:
                yield from timer[1](timer[0])
            yield from session.take(message)
        elif message:
            yield message._replace(pods=session.tracker.pods())

    def _next_message(self, seconds: float) -> FileEvent | WatchReport | None:
        """Raises Empty after `seconds`.

        Before Python 3.13, a timed `get` waits for ever if its time runs out while it takes the queue's free lock.
        An untimed one takes that lock first.
        """
        with suppress(Empty):
            return self._inbox.get_nowait()
        return self._inbox.get(timeout=seconds)

    def _successor(self, site: Site) -> Site | None:
        """Returns a new site if the directory's kubelet has started or ended, since its memory is then gone."""
        pid = _pid(site)
        if pid and os.path.exists(f"/proc/{pid}"):
            return None
        if time.monotonic() < self._searched + (EAGER_SEARCH if pid or self._is_kubelet_down else SEARCH):
            return None
        self._searched = time.monotonic()
        found = self._locate()._replace(directory=site.directory)
        if _pid(found) == pid:
            return None
        return found if found.is_live else site._replace(kubelet=None)


def _pid(site: Site) -> int:
    return site.kubelet.pid if site.kubelet and site.is_live else 0


def _refuse_unreadable(session: WatchSession) -> None:
    """Raises for what cannot be read. A missing directory whose parent exists is waited for instead."""
    files = session.files
    is_awaited = not files.exists and (session.site.is_live or os.access(os.path.dirname(files.path), os.X_OK))
    if not files.is_single and not is_awaited:
        listing(session.site.directory)
    for name, file in files.states.items():
        if file.error:
            hint = hint_for(PermissionError()) if os.geteuid() else ""
            raise ManifestctlError(f"cannot read {files.path_of(name)}: {file.error}", hint)
