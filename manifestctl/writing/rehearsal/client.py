"""The command's end of a rehearsal: prepares it, starts its process and waits for the result."""

import os
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, cast

from manifestctl.components.component import Component, Isolated
from manifestctl.components.programs import COMPONENTS, components_of
from manifestctl.errors import describe
from manifestctl.findings import Json
from manifestctl.node.discovery.address import node_address
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.files import read_bytes
from manifestctl.pod.containers import containers_of
from manifestctl.pod.mounts import Mounts
from manifestctl.store.managed_file import FileMetadata
from manifestctl.writing.helpers import receive, start_helper
from manifestctl.writing.rehearsal.images import remove_leftovers
from manifestctl.writing.rehearsal.model import (
    CheckSetup,
    Files,
    Rehearsal,
    RehearsalLimits,
    RehearsalSetup,
    reader,
    skipped,
)
from manifestctl.writing.rehearsal.monitor import available_memory
from manifestctl.writing.safeguards.scratch_store import with_scratch_store

SETUP_SECONDS = 30
LIMITS = RehearsalLimits()


def rehearse(
    kubelet: Kubelet,
    pod: Json,
    files: Files,
    others: Sequence[Json],
    tell: Callable[[str], None] = lambda _: None,
    limits: RehearsalLimits = LIMITS,
    metadata: Mapping[str, FileMetadata] | None = None,
    checks: CheckSetup | None = None,
) -> Rehearsal:
    """Runs `pod` with `files` in place. `others` are the node's other pods, and the one that `pod` replaces."""
    if os.geteuid() != 0:
        return skipped("it needs root")
    if pod["spec"].get("runtimeClassName") or pod["spec"].get("hostUsers") is False:
        return skipped("it asks for a sandbox that runc or crun alone does not give it")
    files = {os.path.realpath(path): content for path, content in files.items()}
    metadata = {os.path.realpath(path): one for path, one in (metadata or {}).items()}
    data = data_directories([pod, *others], files)
    pod, *others = with_scratch_store([pod, *others], kubelet)
    stand_ins, doubts = stand_ins_for(pod, others)
    followers = followers_of(pod, others) if checks and not checks.no_sample else []
    every = [isolated(one, files, is_stand_in=one is not pod) for one in (*stand_ins, pod, *followers)]
    pods, own = [one.pod for one in every], len(stand_ins)
    files |= {os.path.realpath(path): content for one in every for path, content in one.files.items()}
    doubts += [doubt for one in every for doubt in one.doubts]
    memory = (max((one.memory_bytes for one in components_of(each)), default=Component.memory_bytes) for each in pods)
    needed = limits.reserve + sum(memory)
    if (available := available_memory()) < needed:
        return skipped(f"the node is short of memory: {available >> 20} MiB are available, of {needed >> 20} needed")
    address = node_address(kubelet)
    setup = RehearsalSetup(kubelet, address, pods[own], tuple(pods[:own]), files, metadata, data, tuple(doubts), limits)
    setup = setup._replace(followers=tuple(pods[own + 1 :]), checks=checks)
    result: Rehearsal = run_isolated("writing.rehearsal", setup, setup, len(pods) + 2 * bool(checks), tell)
    return result


def run_isolated(package: str, job: object, setup: RehearsalSetup, stages: int, tell: Callable[[str], None]) -> Any:
    """Returns the answer of the package's process, or a skipped Rehearsal. Each stage has the time of `setup`."""
    try:
        child = start_helper(package)
    except OSError as error:
        return skipped(f"its process did not start: {describe(error)}")
    # The process ends when its input closes, so it cannot outlive us. Leaving the block waits for that end.
    with child:
        requests, answers = cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout)
        # The process keeps its own time. This is for one that hangs in a system call, or was stopped.
        timer = threading.Timer(SETUP_SECONDS + setup.limits.seconds * stages, child.kill)
        timer.daemon = True
        timer.start()
        try:
            with suppress(BrokenPipeError):
                requests.write(pickle.dumps((job, setup.limits)))
                requests.flush()
            while isinstance(answer := receive(answers), str):
                tell(answer)
        finally:
            timer.cancel()
    if answer is not None:
        return answer
    remove_leftovers(setup.kubelet)
    return skipped("its process was ended before it had a result")


def stand_ins_for(pod: Json, others: Sequence[Json]) -> tuple[list[Json], list[str]]:
    """Returns the node's pods of which scratch copies start first, in order, and a doubt about one that it lacks."""
    for client in components_of(pod, read_bytes):
        if (needed := client.needs) and not needed.of(pod):
            servers = [server for other in others if (server := needed.of(other, read_bytes))]
            if not servers:
                return [], [f"{needed.program} is no static pod of this node, so nothing can stand in for it"]
            chosen = max(servers, key=client.connects_to).pod
            earlier, doubts = stand_ins_for(chosen, others)
            return [*earlier, chosen], doubts
    return [], []


def followers_of(pod: Json, others: Sequence[Json]) -> list[Json]:
    """Returns the node's pod through which the cluster uses this one, if this one only keeps its data."""
    keepers = [one for one in components_of(pod, read_bytes) if one.data_marks]
    clients = (client for other in others for client in components_of(other, read_bytes))
    return [client.pod for client in clients if any(map(client.connects_to, keepers))][:1]


def isolated(pod: Json, files: Files, is_stand_in: bool = False) -> Isolated:
    """Returns the pod as it can run without the rest of its cluster."""
    result = Isolated(pod)
    for kind in COMPONENTS.values():
        if component := kind.of(result.pod, reader(files)):
            step = component.isolated(is_stand_in)
            result = Isolated(step.pod, {**result.files, **step.files}, [*result.doubts, *step.doubts])
    return result


def data_directories(pods: Sequence[Json], files: Files) -> frozenset[str]:
    """Returns the host's directories that hold the data of a component, by its settings or by their layout."""
    found = {path for kind in COMPONENTS.values() for path in kind.usual_data}
    for pod in pods:
        for _, container in containers_of(pod):
            found.update(filter(_holds_data, _sources(Mounts(pod, container))))
        for component in components_of(pod, reader(files)):
            if component.data_marks:
                found.update(component.data_directories or _data_below(component.mounts))
    return frozenset(map(os.path.realpath, found))


def _sources(mounts: Mounts) -> list[str]:
    return [mount.source for mount in mounts.all() if mount.source]


def _holds_data(directory: str) -> bool:
    return any(os.path.isdir(f"{directory}/{mark}") for kind in COMPONENTS.values() for mark in kind.data_marks)


def _data_below(mounts: Mounts) -> Iterator[str]:
    """Looks one level into each mount, for a directory that a script or a default names."""
    for source in _sources(mounts):
        if not _holds_data(source):
            with suppress(OSError):
                yield from filter(_holds_data, (f"{source}/{name}" for name in os.listdir(source)))
