"""Replays what a real kubelet was recorded to do (see tests/lab/traces) through the real `watch`."""

import json
import os
import shutil
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.commands.watch.watcher import Watcher, operations, shell
from tests.support import CASES, missing

SCENARIOS = json.loads((CASES / "traces.json").read_text())
# A replay mostly sleeps, so several run side by side.
GROUPS = [SCENARIOS[start : start + 6] for start in range(0, len(SCENARIOS), 6)]
# Seconds without a line that end a step. A stall of the machine changes what a step with pauses means, so a scenario
# that disagrees is played again, alone and more slowly.
SILENCE, LONGER_SILENCES = 0.8, (2.0, 4.0)
PROGRAMS = ("vim", "nano", "perl", "script", "python3")


def play(scenario, root, silence):
    """Each step's operations now and at the rescan, its pods, and whether `watch` was certain."""
    manifests, outside = root / "manifests", root / "outside"
    outside.mkdir()
    for name, text in scenario["start"].items():
        (manifests / name).parent.mkdir(parents=True, exist_ok=True)
        (manifests / name).write_text(text)
    path = manifests / scenario.get("static_pod_path", "")
    folder = path.parent if path.is_file() else path
    with Watcher("--dir", path, "-k", "1.34", "--node-name", "node1") as watcher:
        for step in scenario["steps"]:
            start = len(watcher.lines)
            shell(step["shell"], manifests, OUTSIDE=outside, HOME=outside)
            watcher.wait_for_silence(silence)
            lines, pods = watcher.lines[start:], watcher.lines[-1]["pods"]
            yield {
                "at_once": operations(lines, "now"),
                "after_rescan": operations(lines, "next-rescan"),
                "running_after": {pod: os.path.relpath(folder / file, manifests) for pod, file in pods.items()},
                "certain": all(line["certain"] for line in lines),
            }


def disagreements(scenario, silence=SILENCE):
    with tempfile.TemporaryDirectory() as root:
        played = list(play(scenario, Path(root), silence))
    found = []
    for number, (step, seen) in enumerate(zip(scenario["steps"], played, strict=True)):
        expected = step | {"certain": True}
        for key in ["running_after"] if step.get("racy") else seen:
            if seen[key] != expected[key]:
                found.append(f"{scenario['name']}[{number}] {key}: {seen[key]}, not {expected[key]}")
    return found


def need_programs(scenarios):
    scripts = " ".join(step["shell"] for scenario in scenarios for step in scenario["steps"])
    if absent := [name for name in PROGRAMS if f"{name} " in scripts and not shutil.which(name)]:
        missing(f"these traces need {', '.join(absent)}")
    if "chown " in scripts and os.geteuid():
        missing("these traces need root")


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group[0]["name"])
def test_watch_reports_what_the_kubelet_did(group):
    need_programs(group)
    with ThreadPoolExecutor(len(group)) as pool:
        results = list(pool.map(disagreements, group))
    for scenario, found in zip(group, results, strict=True):
        for silence in LONGER_SILENCES:
            if found:
                warnings.warn(f"played again: {found}", stacklevel=1)
                found = disagreements(scenario, silence)
        assert found == []
