"""The command's end of a rehearsal: prepares it, starts its process and waits for the result."""

import os
import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, cast

from manifestctl.errors import describe
from manifestctl.findings import Json
from manifestctl.node.discovery.address import node_address
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.pod.command_line import programs_of
from manifestctl.writing.guard.pipe import receive
from manifestctl.writing.helper_process import start_helper
from manifestctl.writing.rehearsal.etcd import as_only_member, data_directories
from manifestctl.writing.rehearsal.images import remove_leftovers
from manifestctl.writing.rehearsal.model import Files, Rehearsal, RehearsalLimits, RehearsalSetup, skipped
from manifestctl.writing.rehearsal.monitor import available_memory
from manifestctl.writing.rehearsal.stand_ins import stand_ins_for

API_SERVER_MEMORY = 384 << 20
OTHER_MEMORY = 96 << 20
SETUP_SECONDS = 30
LIMITS = RehearsalLimits()


def rehearse(
    kubelet: Kubelet,
    pod: Json,
    files: Files,
    others: Sequence[Json],
    tell: Callable[[str], None] = lambda _: None,
    limits: RehearsalLimits = LIMITS,
) -> Rehearsal:
    """Runs `pod` with `files` in place. `others` are the node's other pods, and the one that `pod` replaces."""
    if os.geteuid() != 0:
        return skipped("it needs root")
    if pod["spec"].get("runtimeClassName") or pod["spec"].get("hostUsers") is False:
        return skipped("it asks for a sandbox that runc alone does not give it")
    files = {os.path.realpath(path): content for path, content in files.items()}
    etcd_data = data_directories([pod, *others], files)
    stand_ins, doubts = stand_ins_for(pod, others)
    pods = [as_only_member(one, files, doubts) for one in (*stand_ins, pod)]
    needed = limits.reserve + sum(map(_expected_memory, pods))
    if (available := available_memory()) < needed:
        return skipped(f"the node is short of memory: {available >> 20} MiB are available, of {needed >> 20} needed")
    address = node_address(kubelet)
    setup = RehearsalSetup(kubelet, address, pods[-1], tuple(pods[:-1]), files, etcd_data, tuple(doubts), limits)
    try:
        return _run(setup, tell)
    except OSError as error:
        return skipped(f"its process did not start: {describe(error)}")


def _expected_memory(pod: Json) -> int:
    return API_SERVER_MEMORY if "kube-apiserver" in programs_of(pod) else OTHER_MEMORY


def _run(setup: RehearsalSetup, tell: Callable[[str], None]) -> Rehearsal:
    """The process ends when its input closes, so it cannot outlive us. Leaving the block waits for that end."""
    with start_helper("rehearsal") as child:
        requests, answers = cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout)
        # The process keeps its own time. This is for one that hangs in a system call, or was stopped.
        timer = threading.Timer(SETUP_SECONDS + setup.limits.seconds * (len(setup.stand_ins) + 1), child.kill)
        timer.daemon = True
        timer.start()
        try:
            with suppress(BrokenPipeError):
                requests.write(pickle.dumps(setup))
                requests.flush()
            while isinstance(answer := receive(answers), str):
                tell(answer)
        finally:
            timer.cancel()
    if isinstance(answer, Rehearsal):
        return answer
    remove_leftovers(setup.kubelet)
    return skipped("its process was ended before it had a result")
