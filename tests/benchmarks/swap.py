"""How long the API is away during a change, with `manifestctl apply` and with a plain `mv`. Needs root.

    python -m tests.benchmarks.swap [--runs N] [kube-apiserver] [etcd]

Each component gets a lab control plane of its own, and they run side by side. The two methods alternate, after
random pauses, while a client polls /readyz and writes. The exit code is 1 where a ratio misses its target, where
one of our changes costs a lease, or an acknowledged write is missing from etcd or from the audit log.
"""

import argparse
import json
import os
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.lab import control_plane, machine
from tests.support import wait_until

TARGETS = {"kube-apiserver": 0.2, "etcd": 0.12}
LEADERS = "kube-controller-manager", "kube-scheduler"
FLAGS = {"kube-apiserver": "--event-ttl={}h", "etcd": "--snapshot-count=1000{}"}


def change(node, traffic, component, method, number):
    """Makes one change, and returns the seconds for which the API was away."""
    text, since = control_plane.with_flag(node, component, FLAGS[component].format(number)), time.time()
    reported = ""
    if method == "mv":
        node.put(f"{component}.yaml", text)
        wait_until(lambda: traffic.has_failed(since) or time.sleep(0.5), 120)
    else:
        result = node.manifestctl("apply", "-f", "-", "-y", "-o", "json", input=text)
        assert result.returncode == 0, result.stdout + result.stderr
        reported = f", and it reported {json.loads(result.stdout)['outageSeconds']}"
    traffic.wait_until_steady(10)
    seconds = traffic.outage(since)
    print(f"{component} {method}: {seconds:.1f} s at load {os.getloadavg()[0]:.1f}{reported}", file=sys.stderr)
    return seconds


def leaders(node):
    """The containers of the programs that lead. One that `mv` has left waiting is restarted first."""
    for pod in json.loads(node.manifestctl("status", "-o", "json").stdout)["pods"]:
        if pod["state"] == "crashing":
            node.manifestctl("restart", pod["file"], "-y", "--no-rehearse")
    node.wait_until_well()
    pods = json.loads(node.manifestctl("status", "-o", "json").stdout)["pods"]
    return {pod["containers"][0]["id"] for pod in pods if pod["file"].startswith(LEADERS)}


def measure(component, runs):
    """Returns the lines of the report, and whether the targets were met."""
    outages = {"manifestctl": [], "mv": []}
    chance, target, leases = random.Random(component), TARGETS[component], 0
    # One pair of changes can take over five minutes on a loaded machine.
    with machine.started(seconds=600 * (runs + 1)) as node:
        node.call("control-plane")
        control_plane.enable_audit(node)
        with control_plane.traffic(node) as traffic:
            for number, method in enumerate([*outages] * runs, 2):
                before = leaders(node) if method == "manifestctl" else None
                time.sleep(chance.uniform(0, 10))
                outages[method].append(change(node, traffic, component, method, number))
                leases += len(before - leaders(node)) if before else 0
            writes, lost, unaudited = len(traffic.writes()), traffic.lost_writes(), traffic.unaudited_writes()
    lines = [
        f"{method:12} median {statistics.median(seconds):.1f} s, from {min(seconds):.1f} to {max(seconds):.1f} s"
        for method, seconds in outages.items()
    ]
    median, mean = (of(outages["manifestctl"]) / of(outages["mv"]) for of in (statistics.median, statistics.mean))
    lines.append(f"ratio        {median:.2f} of medians, {mean:.2f} of means, {runs} runs (target: {target})")
    lines.append(f"leases       {leases} lost in our {runs} changes")
    lines.append(f"writes       {writes} acknowledged, {len(lost)} lost, {len(unaudited)} not in the audit log")
    return [f"{component:14} {line}" for line in lines], median <= target and not (lost or unaudited or leases)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("components", nargs="*", metavar="COMPONENT", help=f"Default: {' and '.join(FLAGS)}.")
    parser.add_argument("--runs", type=int, default=5, help="Changes for each method. Default: 5.")
    given = parser.parse_args()
    if unknown := set(given.components) - set(FLAGS):
        parser.error(f"there is no benchmark for {', '.join(sorted(unknown))}")
    if reason := machine.unavailable():
        sys.exit(reason)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda component: measure(component, given.runs), given.components or FLAGS))
    print(*(line for lines, _ in results for line in lines), sep="\n")
    sys.exit(not all(is_met for _, is_met in results))


if __name__ == "__main__":
    main()
