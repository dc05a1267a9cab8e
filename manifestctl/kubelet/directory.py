"""Models how the kubelet turns file events and rescans into ADD, REMOVE and UPDATE. It touches no file.

A rescan lists the directory with Go's glob and does not escape its path, so a path can hold wildcards.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Literal, NamedTuple

from manifestctl.enums import StrEnum
from manifestctl.kubelet.manifest_set import winners

# What the kernel queues for a kubelet that has stopped reading events.
BACKLOG_LIMIT = 16384
# The kubelet remembers some deleted names for ever. We keep this many, so that a daemon does not grow.
STALE_NAME_LIMIT = 1000

OperationKind = Literal["REMOVE", "ADD", "UPDATE"]
CLASS_CHARACTER = r"(?:\\.|[^\\\]-])"
CLASS_RANGE = rf"({CLASS_CHARACTER})(?:-({CLASS_CHARACTER}))?"
TOKEN = rf"\[(?P<negated>\^|(?!\^))(?P<ranges>(?:{CLASS_RANGE})+)\]|\\.|[^\\\[]"


class WatchState(StrEnum):
    """The state of the kubelet's inotify watch on the directory."""

    WAITING = "waiting"
    ON = "on"
    DEAD = "dead"


class Pod(NamedTuple):
    """One file's pod. `name` is `namespace/name`.

    `body` is what UPDATE compares: spec, labels and annotations. A pod with the mirror annotation claims its name and
    is logged, but never `runs`.
    """

    name: str
    file: str
    uid: str
    body: object = None
    runs: bool = True
    decoded: Mapping[str, Any] = {}


class Operation(NamedTuple):
    verb: OperationKind
    pod: Pod

    def __str__(self) -> str:
        return f"{self.verb} {self.pod.name}"


# What opening a file gives the kubelet: a pod, nothing, or a read that does not return.
Reading = Pod | Literal["fifo"] | None


class DirectoryState:
    """What one kubelet remembers about its static pods. Each method returns what the kubelet logs.

    `watch_state` tells whether its inotify watch works; `stuck_on` names the FIFO that it hangs on.
    """

    def __init__(self, watch_state: WatchState = WatchState.ON) -> None:
        self.watch_state = watch_state
        self.stuck_on: str | None = None
        self._store: dict[str, Pod] = {}  # one pod for each name, whichever file defined it last
        self._names: dict[str, str] = {}  # the pod name last read successfully from each file
        self._live: dict[str, Pod] = {}  # by uid: what the rest of the kubelet has been told
        self._backlog: deque[tuple[str, bool]] = deque(maxlen=BACKLOG_LIMIT)

    def fork(self) -> "DirectoryState":
        """Returns an independent copy, on which to try what would happen."""
        other = copy(self)
        other._store, other._names, other._live = self._store.copy(), self._names.copy(), self._live.copy()
        other._backlog = self._backlog.copy()
        return other

    @property
    def pods(self) -> dict[str, str]:
        """Maps each running pod to the file that it comes from."""
        return dict(sorted((pod.name, pod.file) for pod in self._live.values() if pod.runs))

    @property
    def is_erratic(self) -> bool:
        """Tells whether pods that differ share a uid. The kubelet then takes them in a random order."""
        bodies: dict[str, object] = {}
        return any(bodies.setdefault(pod.uid, pod.body) != pod.body for pod in self._store.values())

    def written(self, file: str, reading: Reading) -> list[Operation]:
        """Handles a file that was created, moved in or written, or whose attributes changed."""
        if not self._receives_event(file, is_removal=False) or reading is None:
            return []
        if reading == "fifo":
            self.stuck_on = file
            return []
        self._names[file] = reading.name
        self._store[reading.name] = reading
        return self._publish(self._store.values())

    def removed(self, file: str) -> list[Operation]:
        """Handles a file that was deleted or moved away. Its pod stops, even if another file defines it too."""
        if not self._receives_event(file, is_removal=True) or self._names.get(file) not in self._store:
            return []
        del self._store[self._names.pop(file)]
        return self._publish(self._store.values())

    def rescan(self, pods: Sequence[Pod] | None) -> list[Operation]:
        """Handles a rescan that found `pods`, in the order of their paths. None is a failed one, without effect."""
        if self.stuck_on or pods is None:
            return []
        for pod in pods:
            self._names.pop(pod.file, None)
            self._names[pod.file] = pod.name
        for file in list(self._names)[: -len(pods) - STALE_NAME_LIMIT]:
            del self._names[file]
        if not pods:
            # The store stays filled, so the next event brings its pods back.
            return self._publish(())
        self._store = winners((pod.name, pod) for pod in pods)
        return self._publish(self._store.values())

    def release(self, read: Callable[[str], Reading]) -> list[Operation]:
        """Handles a writer opening the FIFO: the waiting events are processed, with the files as they are now."""
        backlog, self._backlog = self._backlog, deque(maxlen=BACKLOG_LIMIT)
        watch_state, self.watch_state, self.stuck_on = self.watch_state, WatchState.ON, None
        operations = []
        for file, is_removal in backlog:
            operations += self.removed(file) if is_removal else self.written(file, read(file))
        self.watch_state = watch_state
        return operations

    def _receives_event(self, file: str, is_removal: bool) -> bool:
        if self.watch_state != WatchState.ON or file.startswith("."):
            return False
        if self.stuck_on:
            self._backlog.append((file, is_removal))
        return not self.stuck_on

    def _publish(self, pods: Iterable[Pod]) -> list[Operation]:
        before, self._live = self._live, {}
        added, updated = [], []
        for pod in pods:
            known = self._live.get(pod.uid) or before.get(pod.uid)
            if known is None:
                added.append(pod)
            elif known.name != pod.name:
                # Under a known uid the pod keeps its first name.
                pod = known._replace(body=pod.body)
            if known and known.body != pod.body:
                updated.append(pod)
            self._live[pod.uid] = pod
        gone = [pod for uid, pod in before.items() if uid not in self._live]
        return [*_logged("REMOVE", gone), *_logged("ADD", added), *_logged("UPDATE", updated)]


def _logged(verb: OperationKind, pods: Iterable[Pod]) -> list[Operation]:
    return [Operation(verb, pod) for pod in sorted(pods, key=lambda pod: pod.name)]


def has_wildcard(path: str) -> bool:
    return any(character in path for character in "*?[\\")


def name_pattern(step: str) -> re.Pattern[str] | None:
    """Compiles one component of a path as Go's glob does. Returns None where Go finds it malformed."""
    parts, at = [], 0
    while at < len(step):
        token = re.compile(TOKEN, re.DOTALL).match(step, at)
        if token is None:
            return None
        parts.append(_translate(token))
        at = token.end()
    return re.compile("".join(parts), re.DOTALL)


def _translate(token: re.Match[str]) -> str:
    if token["ranges"] is None:
        return {"*": ".*", "?": "."}.get(token[0]) or re.escape(token[0][-1])
    ranges = [(low[-1], (high or low)[-1]) for low, high in re.findall(CLASS_RANGE, token["ranges"], re.DOTALL)]
    members = "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in ranges if low <= high)
    if not members:
        return "." if token["negated"] else "(?!)"
    return f"[{token['negated']}{members}]"
