"""Shows that time and memory grow no faster than the input, from the usual size to ten and a hundred times it.

Each case runs the real program, which must give the expected exit code. It fails where ten times the input costs
over MOST times as much, after the cost of starting is taken off.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.benchmarks.validate import LAUNCHER
from tests.commands.watch.watcher import Watcher, put
from tests.support import CASES, MANIFESTCTL

MOST = 20
# A smaller difference in cost is noise.
NOISE_SECONDS, NOISE_MIB = 0.1, 2
# The cheapest of these runs counts, since other work can only add to a cost.
ROUNDS = 3
STOCK = (CASES / "kubeadm/1.34/kube-apiserver.yaml").read_text()
NAME = "kube-apiserver.yaml"


def manifest(flags=(), env=(), mounts=0, containers=0, form="block"):
    pod = yaml.safe_load(STOCK)
    main = pod["spec"]["containers"][0]
    main["command"] += flags
    main["env"] = [{"name": name, "value": value} for name, value in env]
    main["volumeMounts"] += [{"name": f"v{n}", "mountPath": f"/m/{n}"} for n in range(mounts)]
    pod["spec"]["volumes"] += [{"name": f"v{n}", "hostPath": {"path": f"/m/{n}"}} for n in range(mounts)]
    pod["spec"]["containers"] += [
        {"name": f"c{n}", "image": "a:1", "ports": [{"containerPort": 10000 + n}]} for n in range(containers)
    ]
    if form == "json":
        return json.dumps(pod)
    if form == "script":
        main["command"] = ["sh", "-c", "exec " + " ".join(main["command"])]
    return yaml.dump(pod, Dumper=yaml.CSafeDumper, width=10**9)


def each(template, count):
    return [template.format(n=n) for n in range(count)]


def gates(count):
    return "--feature-gates=" + ",".join(each("Gate{n}=true", count))


def variables(count, value="a"):
    return [(name, f"{value}{name}") for name in each("V{n}", count)]


# For a count, each gives the manifest, the arguments with the exit code, and perhaps a second version.
VALIDATE, APPLY = (["validate", "-o", "json"], 1), (["apply", "-f", "../new", "--dry-run"], 0)


def setting(*arguments):
    return ["set", NAME, "--dry-run", "--force", *arguments], 0


CASES_BY_NAME = {
    "validate: unknown feature gates": lambda n: (manifest([gates(n)]), VALIDATE),
    "validate: the same, in a script": lambda n: (manifest([gates(n)], form="script"), VALIDATE),
    "validate: --feature-gates repeated": lambda n: (manifest(each("--feature-gates=Gate{n}=true", n)), VALIDATE),
    "validate: unknown plugins": lambda n: (
        manifest(["--enable-admission-plugins=" + ",".join(each("Plugin{n}", n))]),
        VALIDATE,
    ),
    "validate: unknown flags": lambda n: (manifest(each("--flag{n}=1", n)), VALIDATE),
    "validate: the same, in one line of JSON": lambda n: (manifest(each("--flag{n}=1", n), form="json"), VALIDATE),
    "validate: one flag repeated": lambda n: (manifest(each("--v=x{n}", n)), VALIDATE),
    "validate: files and mounts": lambda n: (
        manifest([*each("--tls-sni-cert-key=/m/{n}/a.crt,/n/{n}/a.key", n)], mounts=n),
        VALIDATE,
    ),
    "validate: containers": lambda n: (manifest(["--flag"], containers=n), VALIDATE),
    "apply: a diff of variables": lambda n: (manifest(env=variables(n)), APPLY, manifest(env=variables(n, "b"))),
    "apply: variables reversed": lambda n: (manifest(env=variables(n)), APPLY, manifest(env=variables(n)[::-1])),
    "apply: mounts removed": lambda n: (manifest(mounts=n), APPLY, manifest()),
    "apply: old errors kept": lambda n: (manifest([gates(n)]), APPLY, manifest([gates(n), "--v=2"])),
    "set: unset a repeated flag": lambda n: (manifest(each("--v={n}", n)), setting("--unset-flag", "v")),
    "set: the same, in one line of JSON": lambda n: (
        manifest(each("--v={n}", n), form="json"),
        setting("--unset-flag", "v"),
    ),
    "set: set a repeated flag": lambda n: (manifest(each("--v={n}", n)), setting("--flag", "v=1")),
    "set: change an item in every use": lambda n: (
        manifest(each("--feature-gates=A=true,Gate{n}=true", n)),
        setting("--add-to-flag", "feature-gates=A=false"),
    ),
    "set: unset a repeated variable": lambda n: (manifest(env=[("A", "a")] * n), setting("--unset-env", "A")),
    "set: one more mount": lambda n: (manifest(mounts=n), setting("--mount", "/other")),
    "export-patches: flags and variables": lambda n: (
        manifest(each("--flag{n}=1", n), variables(n)),
        (["export-patches", "--base", "../new"], 0),
        manifest(),
    ),
    "watch: secret flags": lambda n: (manifest(each("--token{n}=a{n}", n)), None, manifest(each("--token{n}=b{n}", n))),
    "watch: variables": lambda n: (manifest(env=variables(n)), None, manifest(env=variables(n, "b"))),
}


def cost(text, command, new=""):
    """CPU seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        (directory := Path(folder, "manifests")).mkdir()
        put(directory, NAME, text)
        if command is None:
            return watch_cost(directory, new)
        Path(folder, "new").write_text(new)
        launcher = [sys.executable, "-IS", "-c", LAUNCHER, *MANIFESTCTL, *command[0], "--dir", directory]
        status, _, seconds, memory = subprocess.run(launcher, stdout=subprocess.PIPE, cwd=directory).stdout.split()
        assert command[1] in (int(status), int(status) >> 8), f"{command[0]} ended with status {status}"
        return float(seconds), float(memory)


def watch_cost(directory, new):
    with Watcher("--dir", directory) as watcher:
        put(directory, NAME, new)
        assert watcher.expect(file=NAME, when="now")["differences"]
        process = Path(f"/proc/{watcher.process.pid}")
        ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
        peak = int((process / "status").read_text().partition("VmHWM:")[2].split()[0])
    return ticks / os.sysconf("SC_CLK_TCK"), peak / 1024


def growth_of(costs, noise):
    """Linear growth gives 10, and quadratic 100."""
    return (costs[2] - costs[1]) / max(costs[1] - costs[0], noise)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--usual", type=int, default=130, help="the number of items at the usual size")
    parser.add_argument("only", nargs="?", default="", help="run only the cases with this in their name")
    options = parser.parse_args()
    counts = [options.usual * factor for factor in (1, 10, 100)]
    print(f"| Case | CPU seconds at {', '.join(map(str, counts))} | MiB | Growth of the last step |\n|---|---|---|---|")
    faster = []
    for name, case in CASES_BY_NAME.items():
        if options.only in name:
            costs = [min(cost(*case(count)) for _ in range(ROUNDS)) for count in counts]
            seconds, memory = zip(*costs, strict=True)
            growth = max(growth_of(seconds, NOISE_SECONDS), growth_of(memory, NOISE_MIB))
            cells = [", ".join(f"{s:.2f}" for s in seconds), ", ".join(f"{m:.0f}" for m in memory), f"{growth:.0f}"]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
            faster += [name] * (growth > MOST)
    sys.exit(f"faster than linear: {'; '.join(faster)}" if faster else 0)


if __name__ == "__main__":
    main()
