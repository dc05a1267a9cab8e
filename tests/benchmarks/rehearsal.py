"""The time that a rehearsal adds to a good change of the API server. Needs root.

    python -m tests.benchmarks.rehearsal [RUNS]

It is the difference between the same dry run with and without `--rehearse`, on a lab node's control plane.
"""

import statistics
import sys
import time

from tests.lab import machine
from tests.writing.tools import on_node

TARGET_SECONDS = 15


def timed(node, option):
    began = time.monotonic()
    result = on_node(node, "set", "kube-apiserver", "--flag=event-ttl=2h", "--dry-run", option)
    return time.monotonic() - began, result["rehearsal"]


def measure(node, runs):
    added = []
    for _ in range(runs):
        (without, _), (seconds, rehearsal) = timed(node, "--no-rehearse"), timed(node, "--rehearse")
        assert rehearsal["result"] == "passed", rehearsal
        added.append(seconds - without)
    figures = f"median {statistics.median(added):.1f} s, from {min(added):.1f} to {max(added):.1f} s, {runs} runs"
    print(f"a rehearsal adds: {figures} (target: at most {TARGET_SECONDS} s)")


def main(runs="5"):
    if reason := machine.unavailable():
        sys.exit(reason)
    with machine.started() as node:
        node.call("control-plane")
        measure(node, int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
