"""The gap from a pod's old process to its new one, with `manifestctl apply` and with a plain `mv`. Needs root.

    python -m tests.benchmarks.swap [RUNS [RELEASE...]]

The two methods alternate on one lab node for each release, at random moments of the kubelet's 20 s rescan cycle. The
container itself notes when it starts and when it is told to end.
"""

import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.lab import machine
from tests.support import pod, wait_until

TARGET = 0.25
NOTE = "note() { read now _ </proc/uptime; echo $now >>/out/times; }"
VOLUME = """\
    volumeMounts: [{name: out, mountPath: /out}]
  volumes: [{name: out, hostPath: {path: /var/log, type: Directory}}]
"""


def edition(number):
    return pod(command=f"{NOTE}; trap 'note; exit' TERM; note; sleep {9000 + number}") + VOLUME


def measure(release, runs):
    gaps = {"manifestctl": [], "mv": []}
    chance = random.Random(release)
    with machine.started(release) as node:
        (record := node.folder / "log/times").touch()
        node.put("web.yaml", edition(0))
        wait_until(record.read_text)
        for number, method in enumerate([*gaps] * runs, 1):
            time.sleep(chance.uniform(2, 6))
            before = len(record.read_text().split())
            if method == "mv":
                node.put("web.yaml", edition(number))
            else:
                node.manifestctl("apply", "-f", "-", "-y", input=edition(number)).check_returncode()
            wait_until(lambda before=before: len(record.read_text().split()) >= before + 2)
            # From the first end to the last start, should a rescan have run the old pod once more in between.
            times = [float(word) for word in record.read_text().split()[before:]]
            gaps[method].append(times[-1] - times[0])
    return gaps


def main(runs="10", *releases):
    releases = releases or (machine.NEWEST, "1.29.4")
    if reason := next(filter(None, map(machine.unavailable, releases)), ""):
        sys.exit(reason)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(measure, releases, [int(runs)] * len(releases)))
    for release, gaps in zip(releases, results, strict=True):
        for method, seconds in gaps.items():
            figures = f"median {statistics.median(seconds):.1f} s, from {min(seconds):.1f} to {max(seconds):.1f} s"
            print(f"{release} {method:12} {figures}, {len(seconds)} runs")
        median, mean = (of(gaps["manifestctl"]) / of(gaps["mv"]) for of in (statistics.median, statistics.mean))
        print(f"{release} ratio        {median:.2f} of medians, {mean:.2f} of means (target: at most {TARGET})")


if __name__ == "__main__":
    main(*sys.argv[1:])
