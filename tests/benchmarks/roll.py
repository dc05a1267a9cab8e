"""How many requests fail while a change goes over three nodes. Needs root.

    python -m tests.benchmarks.roll [--runs N] [--no-retry] [--delay] [--method METHOD]... [kube-apiserver] [etcd]

The clients of tests/lab/traffic write through the load balancer. The exit code is 1 where manifestctl fails a request,
or an acknowledged write is missing afterwards.
"""

import argparse
import itertools
import sys
import time
from collections import Counter

from tests.lab import three_nodes
from tests.lab.control_plane import kubectl, with_flag
from tests.support import wait_until

FLAGS = {"kube-apiserver": "event-ttl={}s", "etcd": "snapshot-count={}"}
METHODS = ("in-turn", "at-once", "mv")
DELAY = "--flag=shutdown-delay-duration=10s", "--flag=shutdown-watch-termination-grace-period=1s"
numbers = itertools.count(10_000 + int(time.time()) % 10_000)


def by_hand(node, component, flag):
    """Waits until the new pod serves, and then for 10 s, as the guard does."""

    def serves():
        is_new = node.run("pgrep", "-f", f"^{component} .*--{flag}").returncode == 0
        return is_new and kubectl(node, three_nodes.own_server(node), "get", "--raw=/readyz").returncode == 0

    node.put(f"{component}.yaml", with_flag(node, component, f"--{flag}"))
    wait_until(lambda: serves() or time.sleep(1), 600)
    time.sleep(10)


def roll(cluster, component, method):
    flag = FLAGS[component].format(next(numbers))
    if method == "mv":
        for node in cluster.nodes:
            by_hand(node, component, flag)
        return
    results = (cluster.in_turn if method == "in-turn" else cluster.at_once)("set", component, f"--flag={flag}", "-y")
    assert [result["outcome"] for result in results] == ["healthy"] * 3, results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("components", nargs="*", metavar="COMPONENT", help=f"Default: {' and '.join(FLAGS)}.")
    parser.add_argument("--runs", type=int, default=1, help="Rolls for each method. Default: 1.")
    parser.add_argument("--method", action="append", choices=METHODS, help="Default: all.")
    parser.add_argument("--no-retry", action="store_true", help="The balancer tries no second server.")
    parser.add_argument("--delay", action="store_true", help="The servers first get the flags that the plan advises.")
    given, has_failed = parser.parse_args(), False
    with three_nodes.started(retries=int(not given.no_retry)) as cluster:
        if given.delay:
            cluster.wait_until_well()
            cluster.in_turn("set", "kube-apiserver", *DELAY, "-y", "--no-rehearse", "--drain=1")
        rolls = itertools.product(range(given.runs), given.components or FLAGS, given.method or METHODS)
        for _, component, method in rolls:
            cluster.wait_until_well()
            with cluster.traffic() as lines:
                began = time.monotonic()
                roll(cluster, component, method)
                seconds = time.monotonic() - began
            failed = Counter(f"{client} {result}" for _, client, result, *_ in lines if result != "ok")
            lost = cluster.lost_writes(lines)
            figures = f"{failed.total()} of {len(lines)} failed, {len(lost)} lost, {seconds:.0f} s"
            print(f"{component:14} {method:8} {figures} {dict(failed) or ''}", flush=True)
            has_failed |= bool(lost or (failed and method != "mv"))
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
