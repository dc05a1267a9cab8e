"""Measures the real `watch` on kubeadm's four manifests: latency, idle cost, memory, and its state after many events.

Latency runs from just before the system call that makes a change to the arrival of the first line about it. The
events are paced, so that each is handled, and then come once more as fast as they can be made. Where a lab node
can start, idle cost and memory are also taken there, with the runtime's client loaded.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.commands.watch.watcher import Watcher, put, validated
from tests.lab import machine
from tests.support import CASES, MANIFESTCTL, pod, wait_until

STOCK = CASES / "kubeadm/1.34"
# The inotify events of one `churn`: two writes of create, modify and close, two halves of a rename, a chmod, a delete.
EVENTS_PER_ROUND = 10


def mebibytes(pid, key="VmRSS"):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[key].split()[0]) / 1024


def idle_percent(pid, seconds):
    def used():
        return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds * 100


def latencies(watcher, directory, count):
    """Changes a flag of the largest manifest, by a rename and by a write in place in turn."""
    target, staged = directory / "kube-apiserver.yaml", directory.parent / "staged"
    stock = target.read_text()
    for number in range(count):
        text = stock.replace("    - kube-apiserver\n", f"    - kube-apiserver\n    - --event-ttl={number + 1}m\n")
        staged.write_text(text)
        first, began = len(watcher.lines), time.monotonic()
        if number % 2:
            staged.rename(target)
        else:
            target.write_text(text)
        watcher.expect(first, file=target.name)
        yield (watcher.times[first] - began) * 1000


def churn(directory, number):
    (directory / f"{number}.tmp").write_text(pod(f"pod-{number}"))
    (directory / f"{number}.tmp").rename(directory / "churn.yaml")
    (directory / f"{number}.junk").write_text("[")
    (directory / f"{number}.junk").chmod(0o600)
    (directory / f"{number}.junk").unlink()


def keep_pace(watcher, directory, number):
    put(directory, "pace.yaml", pod(f"pace-{number}"))
    wait_until(lambda: f"default/pace-{number}" in watcher.lines[-1]["pods"], 300)
    del watcher.lines[:-1], watcher.times[:-1]


def memory_by_tenth(watcher, directory, rounds):
    for number in range(1, rounds + 1):
        churn(directory, number)
        if number % 25 == 0:
            keep_pace(watcher, directory, number)
        if number % (rounds // 10) == 0:
            yield mebibytes(watcher.process.pid)


def away_from_a_node(directory, options):
    shutil.copytree(STOCK, directory)
    rounds = options.events // EVENTS_PER_ROUND
    with Watcher("--dir", directory) as watcher:
        pid = watcher.process.pid
        print(f"idle: {idle_percent(pid, options.idle):.2f}% of a processor, {mebibytes(pid):.1f} MiB")
        times = list(latencies(watcher, directory, options.changes))
        median, high = statistics.median(times), statistics.quantiles(times, n=100)[98]
        print(f"latency of {len(times)} changes: median {median:.1f} ms, 99th percentile {high:.1f} ms")
        sizes = ", ".join(f"{size:.1f}" for size in memory_by_tenth(watcher, directory, rounds))
        print(f"MiB after each tenth of {options.events:,} paced events: {sizes}")
        for number in range(rounds):
            churn(directory, number)
        keep_pace(watcher, directory, 0)
        print(f"after as many unpaced ones: {mebibytes(pid):.1f} MiB, peak {mebibytes(pid, 'VmHWM'):.1f} MiB")
        watcher.stop()
    agrees = validated(directory).items() <= watcher.lines[-1].items()
    print(f"final state equals a fresh validate: {'yes' if agrees else 'NO'}")
    return agrees


def descendant(pid):
    while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        pid = int(children[0])
    return pid


def on_a_node(options):
    with machine.started() as node, Watcher(program=node.command(*MANIFESTCTL)) as watcher:
        node.put("web.yaml", pod())
        watcher.expect(change="observed", state="started")
        time.sleep(15)
        pid = descendant(watcher.process.pid)
        share = idle_percent(pid, options.idle)
        print(f"idle on a node: {share:.2f}% of a processor, peak {mebibytes(pid, 'VmHWM'):.1f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--changes", type=int, default=500, help="how many latencies to take")
    parser.add_argument("--idle", type=float, default=30, metavar="SECONDS")
    options = parser.parse_args()
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} processors")
    with tempfile.TemporaryDirectory() as folder:
        agrees = away_from_a_node(Path(folder, "manifests"), options)
    if not machine.unavailable():
        on_a_node(options)
    sys.exit(not agrees)


if __name__ == "__main__":
    main()
