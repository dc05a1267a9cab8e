"""Holds the rehearsal against what the real programs made of recorded config files. Needs root.

    python -m tests.benchmarks.rehearsal_cases [CONFIGS.jsonl]

A case has `name`, `component` and `real`, and may have `set`, `unset`, and either `files` or `file`, a path beside
CONFIGS.jsonl. No static check runs. The live API server is polled throughout, and no live container may restart.
"""

import json
import os
import sys
from collections import Counter
from pathlib import Path

from tests.lab import control_plane, machine
from tests.support import CASES
from tests.writing.rehearsal.stage import EXTRA, component, live_containers, rehearse

TARGET = 0.97
RELEASE = machine.NEWEST.rpartition(".")[0]


def rehearse_case(node, case, folder):
    texts = {"config.yaml": (folder / case["file"]).read_text()} if "file" in case else case.get("files", {})
    manifest = component(node, case["component"], *case.get("set", ()), unset=case.get("unset", ()), mounts=[EXTRA])
    return rehearse(node, manifest, {f"{EXTRA}/{name}": text for name, text in texts.items()})


def sweep(node, path):
    """Prints the figures, and returns whether they meet the targets."""
    counts = Counter()
    cases = [case for case in map(json.loads, path.read_text().splitlines()) if RELEASE in case["real"]]
    with control_plane.traffic(node) as traffic:
        before, earlier = live_containers(node), len(traffic.polls())
        for case in cases:
            verdict, seen = case["real"][RELEASE]["verdict"], rehearse_case(node, case, path.parent)
            counts[verdict, seen["result"]] += 1
            print(f"{verdict:11} {seen['result']:7} {seen['seconds']:5} s {case['name']}: {seen['reason']}", flush=True)
        polls = [passed for _, passed in traffic.polls()[earlier:]]
    restarted = before - live_containers(node)
    for (verdict, result), count in sorted(counts.items()):
        print(f"{verdict:11} {result:7} {count}")
    refused = counts["exits", "failed"] / sum(count for key, count in counts.items() if key[0] == "exits")
    print(
        f"refused {refused:.1%} of those that exit (target: {TARGET:.0%}), and {counts['ready', 'failed']} ready ones"
    )
    print(f"{polls.count(False)} of {len(polls)} polls of /readyz failed; {len(restarted)} live containers restarted")
    return refused >= TARGET and not counts["ready", "failed"] and all(polls) and not restarted


def main(path=CASES / "configs.jsonl"):
    if reason := machine.unavailable():
        sys.exit(reason)
    os.environ["NODE_SECONDS"] = "7200"
    with machine.started() as node:
        node.call("control-plane")
        sys.exit(not sweep(node, Path(path)))


if __name__ == "__main__":
    main(*sys.argv[1:])
