"""Times `validate` beside kubeconform and kubernetes-validate, which it takes from PATH.

The programs take turns on the same distinct manifests, kubeadm's four in equal parts, and each must call them all
valid. kubeconform gets our schema as a local file, and the number of workers at which it is fastest.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from itertools import cycle, product
from operator import truediv
from pathlib import Path
from typing import NamedTuple

from tests.support import CASES, ROOT

RELEASE = "1.34"
RUNS = {4: 41, 2_000: 21, 10_000: 11}
# A child starts out with its parent's peak memory, so the parent is a bare interpreter.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(status, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


def measure(command):
    answer = subprocess.run([sys.executable, "-IS", "-c", LAUNCHER, *map(str, command)], stdout=subprocess.PIPE)
    status, *cost = answer.stdout.split()
    if int(status):
        sys.exit(f"{command[0]} did not call the files valid")
    return Cost(*map(float, cost))


def in_turns(commands, runs):
    costs = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            costs[name].append(measure(command))
    return costs


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def medians(commands, runs):
    return {name: median(each) for name, each in in_turns(commands, runs).items()}


def ratio(ours, theirs):
    """Taken round by round, since a shared machine's speed drifts."""
    return median(map(truediv, one, other) for one, other in zip(ours, cycle(theirs)))


def write_manifests(folder, count):
    """Each has a name and addresses of its own, so that they make one directory without a finding."""
    folder.mkdir()
    models = [path.read_text() for path in sorted((CASES / "kubeadm" / RELEASE).iterdir())]
    for number in range(count):
        address = f"10.{number // 250}.{number % 250}.1"
        text = re.sub(r"(?m)^  name: .*", rf"\g<0>-{number}", models[number % len(models)])
        text = text.replace("192.0.2.10", address).replace("/etc/kubernetes/", f"/etc/cluster-{number}/")
        text = text.replace("      protocol: TCP", f"      protocol: TCP\n      hostIP: {address}")
        (folder / f"pod-{number:05}.yaml").write_text(text)
    return folder


def kubeconform(program, folder):
    schema = ROOT / f"schemas/pod/{RELEASE}.json"
    counts = sorted({1, 2, 4, os.cpu_count() or 1})
    commands = {count: [program, "-strict", "-n", count, "-schema-location", schema, folder] for count in counts}
    costs = medians(commands, 3 if len(os.listdir(folder)) > 100 else 15)
    return commands[min(costs, key=lambda count: costs[count].wall)]


def compare(program, folder, runs):
    commands = {"manifestctl": [program, "validate", "--strict", "-k", RELEASE, folder]}
    commands["manifestctl -o json"] = [*commands["manifestctl"], "-o", "json"]
    if peer := shutil.which("kubeconform"):
        commands["kubeconform"] = kubeconform(peer, folder)
    slow = {}
    if peer := shutil.which("kubernetes-validate"):
        slow["kubernetes-validate"] = [peer, "--strict", "--quiet", "-k", RELEASE, *sorted(folder.iterdir())]
    # kubernetes-validate takes minutes on the large sets, so there it runs once.
    is_small = len(os.listdir(folder)) < 100
    costs = in_turns(commands | slow, runs) if is_small else in_turns(commands, runs) | in_turns(slow, 1)
    for name, each in costs.items():
        wall, cpu, mebibytes = median(each)
        print(f"  {name:20} {wall:8.3f} s wall {cpu:8.3f} s CPU {mebibytes:5.0f} MiB")
    for ours, peer in product(list(costs)[:2], list(costs)[2:]):
        wall, cpu, _ = ratio(costs[ours], costs[peer])
        print(f"  {ours} / {peer}: {wall:.3f} wall, {cpu:.3f} CPU", flush=True)


def growth(program, scratch):
    """One manifest with more and more variables, in the style of each of the three readers."""
    head = (
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: big\nspec:\n  containers:\n  - name: c\n    image: i\n    env:\n"
    )
    in_json = '{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": {"containers": '
    styles = {
        "block YAML": (head, "    - name: V%d\n      value: some-value\n", ""),
        "flow YAML": (head, "    - {name: V%d, value: some-value}\n", ""),
        "JSON": (
            in_json + '[{"name": "c", "image": "i", "env": [',
            '{"name": "V%d", "value": "x"},\n',
            '{"name": "Z"}]}]}}',
        ),
    }
    for style, (start, item, end) in styles.items():
        for count in (20_000, 200_000):
            path = scratch / "big.yaml"
            path.write_text(start + "".join(item % number for number in range(count)) + end)
            cost = medians({style: [program, "validate", "-o", "json", path]}, 3)[style]
            print(f"  {style:12} {path.stat().st_size / 2**20:4.1f} MiB: {cost.wall:6.2f} s, {cost.mebibytes:4.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=shutil.which("manifestctl"))
    parser.add_argument("--repository", help="also time --discover on this folder, such as a clone of kubespray")
    parser.add_argument("counts", nargs="*", type=int, default=list(RUNS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for count in arguments.counts:
            print(f"{count:,} files")
            compare(arguments.program, write_manifests(Path(scratch, str(count)), count), RUNS.get(count, 5))
        if arguments.repository:
            cost = medians({"": [arguments.program, "validate", "--discover", arguments.repository]}, 11)[""]
            print(f"--discover: {cost.wall:.2f} s wall, {cost.cpu:.2f} s CPU")
        print("One growing manifest")
        growth(arguments.program, Path(scratch))


if __name__ == "__main__":
    main()
