"""What the cluster checks cost, on an empty cluster and on one with 100,000 objects. Needs root.

    python -m tests.benchmarks.checks [RUNS]

Each figure is the median difference between a command as it is and the same with every check waived. The exit code is 1
where one misses its target.
"""

import itertools
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from manifestctl.node import proc
from manifestctl.node.etcd import EtcdClient
from manifestctl.node.rpc import Tls
from manifestctl.status.checks.catalog import CHECKS
from tests.lab import control_plane, machine
from tests.support import MANIFESTCTL, ROOT, wait_until
from tests.writing.tools import on_node

OBJECTS = 100_000
WAIVER = f"--ignore={','.join(CHECKS)}"
FLAGS = {"kube-apiserver": "--flag=event-ttl={}h", "etcd": "--flag=snapshot-count=1000{}"}
CHANGE_SECONDS, STATUS_SECONDS, MEMORY_RATIO = 3, 1, 1.2
numbers = itertools.count(2)


def fill():
    """Runs on the node. It writes to etcd itself, which is several times as quick as the API."""
    files = (Path(control_plane.ETCD_PKI, name).read_bytes() for name in ("ca.crt", "peer.key", "peer.crt"))

    def put(number):
        kind, space, name = ("Secret", "ConfigMap")[number % 2], f"team-{number % 101}", f"object-{number}"
        metadata = {"name": name, "namespace": space, "uid": f"uid-{number}"}
        value = {"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"key": "abcd" * 100}}
        etcd.put(f"/registry/{kind.lower()}s/{space}/{name}".encode(), json.dumps(value).encode())

    with EtcdClient(["https://127.0.0.1:2379"], [Tls(*files)]) as etcd, ThreadPoolExecutor(32) as pool:
        list(pool.map(put, range(OBJECTS)))


def rehearsal_bytes():
    """The memory of all processes in a rehearsal's namespace."""
    helpers = [pid for pid in proc.pids() if "manifestctl-rehearsal" in proc.read(pid, "cmdline")]
    statuses = {pid: dict(row.split(":", 1) for row in proc.read(pid, "status").splitlines()) for pid in proc.pids()}
    for pid, status in statuses.items():
        if int(status.get("PPid", 0)) in helpers and pid not in helpers:
            helpers.append(pid)
    return sum(int(statuses.get(pid, {}).get("RssAnon", "0").split()[0]) << 10 for pid in helpers)


def peak_memory(node):
    command = node.command(*MANIFESTCTL, "set", "kube-apiserver", "--flag=v=1", "--dry-run", "--rehearse")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        peak = 0
        while child.poll() is None:
            peak = max(peak, rehearsal_bytes())
            time.sleep(0.1)
    assert child.returncode == 0
    return peak


def timed(node, *arguments):
    """Leaves out the wait for the kubelet's rescan, which depends on the moment."""
    with subprocess.Popen(node.command(*MANIFESTCTL, *arguments), stdout=subprocess.PIPE, text=True) as child:
        lines = [(time.monotonic(), ""), *((time.monotonic(), line) for line in child.stdout), (time.monotonic(), "")]
    assert child.returncode == 0, lines
    return sum(end - start for (start, line), (end, _) in itertools.pairwise(lines) if "rescan pass" not in line)


def added(runs, run):
    return statistics.median(run() - run(WAIVER) for _ in range(runs))


def measure(node, runs):
    wait_until(lambda: on_node(node, "status")["exit"] == 0 or time.sleep(1), 300)
    seconds = {"status": added(3 * runs, lambda *waiver: timed(node, "status", *waiver))}
    for pod, flag in FLAGS.items():
        seconds[pod] = added(
            runs, lambda *waiver, pod=pod, flag=flag: timed(node, "set", pod, flag.format(next(numbers)), "-y", *waiver)
        )
    return seconds, statistics.median(peak_memory(node) for _ in range(runs))


def main(runs="3"):
    if reason := machine.unavailable():
        sys.exit(reason)
    with control_plane.started() as node:
        empty = measure(node, int(runs))
        node.run("env", "-C", ROOT, sys.executable, "-c", f"from {__spec__.name} import fill; fill()", check=True)
        full = measure(node, int(runs))
    for name, (seconds, memory) in (("empty", empty), (f"{OBJECTS:,} objects", full)):
        figures = ", ".join(f"{what} {value:+.1f} s" for what, value in seconds.items())
        print(f"{name}: {figures}; the rehearsal takes {memory / 2**20:.0f} MiB")
    is_slow = any(
        value > (STATUS_SECONDS if what == "status" else CHANGE_SECONDS)
        for seconds, _ in (empty, full)
        for what, value in seconds.items()
    )
    sys.exit(is_slow or full[1] > MEMORY_RATIO * empty[1])


if __name__ == "__main__":
    main(*sys.argv[1:])
