"""Reads what a release offers, from outside. The JSON files beside this one are promises to users.

They hold what the manual, the man pages and --help show, and stored state. Add to them, and change no entry.
"""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.commands.watch.watcher import Watcher, put
from tests.support import CASES, MANIFESTCTL, manifestctl, pod, wait_until

HERE = Path(__file__).parent
# Starts the program, and asks click for the commands at the moment when it would parse the arguments.
DESCRIBE_COMMANDS = """
import click, json, runpy
def describe(group, *_, **__):
    print(json.dumps(group.to_info_dict(click.Context(group, **group.context_settings)), default=str))
click.Group.main = describe
runpy.run_module("manifestctl", run_name="__main__")
"""


def promised(name):
    return json.loads((HERE / f"{name}.json").read_text())


def commands():
    """For each command, facts such as `--dir takes a value` and `--dir reads MANIFESTCTL_DIR`."""
    group = json.loads(subprocess.check_output([MANIFESTCTL[0], "-c", DESCRIBE_COMMANDS]))
    every = {"": group, **group["commands"]}
    return {name: [fact for each in command["params"] for fact in _facts(each)] for name, command in every.items()}


def _facts(parameter):
    if parameter["param_type_name"] == "argument":
        yield "takes an argument"
        if parameter["nargs"] == -1:
            yield "takes many arguments"
        return
    for name in (*parameter["opts"], *parameter["secondary_opts"]):
        yield f"{name} is a switch" if parameter["is_flag"] else f"{name} takes a value"
    name = parameter["opts"][-1]
    if parameter["multiple"]:
        yield f"{name} repeats"
    if parameter["envvar"]:
        yield f"{name} reads {parameter['envvar']}"
    yield from (f"{name} accepts {choice}" for choice in parameter["type"].get("choices", ()))


def keys(value, path=""):
    """Every key at any depth, and its type unless it is null: `pods[].file` and `pods[].file: str`."""
    found = set() if value is None else {f"{path}: {type(value).__name__.replace('float', 'int')}"}
    if isinstance(value, dict):
        for key, member in value.items():
            found |= {f"{path}.{key}", *keys(member, f"{path}.{key}")}
    if isinstance(value, list):
        found = found.union(*(keys(member, f"{path}[]") for member in value))
    return found


def restore(folder, release="1.0.0"):
    """Unpacks the directory and state that a release wrote on a node. They are one file, since git keeps no modes."""
    for name, entry in promised(f"state-{release}").items():
        if "text" in entry:
            (folder / name).write_text(entry["text"])
        else:
            (folder / name).mkdir()
        (folder / name).chmod(int(entry["mode"], 8))
    return folder / "manifests"


def run_offline(case, folder):
    """Runs a case's `before` commands and its `run` beside the restored state. Returns the exit code and the keys."""
    restore(folder)
    shutil.copytree(HERE / "inputs", folder / "inputs")
    shutil.copytree(CASES / "kubeadm/1.34", folder / "kubeadm")
    shutil.copy(HERE / "inputs/good.yaml", folder / "kubeadm/good.yaml")
    shutil.copy(HERE / "inputs/good.yaml", folder / "kubeadm/good.yaml~")
    (folder / "kubeadm/other.yaml").write_text("[")
    env = {"MANIFESTCTL_DIR": "manifests", "MANIFESTCTL_OUTPUT": "json", **case.get("env", {})}
    for line in (*case.get("before", ()), case["run"]):
        result = manifestctl(*shlex.split(line), env=env, cwd=folder)
    return result.returncode, keys(json.loads(result.stdout)) if result.stdout.startswith("{") else set()


def watch_keys(directory):
    """The keys of the first line, and of one that has differences and findings."""
    put(directory, "web.yaml", pod() + "    - --v=1\n")
    put(directory, "junk", "[")
    with Watcher("--dir", directory) as watcher:
        put(directory, "web.yaml", pod() + "    - --v=2\n    workingdir: /\n")
        return {"ready": keys(watcher.lines[0]), "modified": keys(watcher.expect(change="modified", when="now"))}


def run_on_node(node):
    """The exit code and the keys of the answers that need a kubelet."""
    crashing = pod().replace("trap exit TERM; sleep 1000 & wait", "echo the cause; exit 7")
    node.put("web.yaml", pod(command="echo hello; sleep 1000"))
    wait_until(lambda: node.running("web"))
    wait_until(lambda: node.manifestctl("logs", "web").stdout)
    steps = {
        "logs": ("logs web", ""),
        "rolled back": ("apply -f - -y", crashing),
        "status": ("status", ""),
        "doctor": ("doctor", ""),
        "failed": ("apply -f - -y --no-rollback", crashing),
        "status of a failed pod": ("status", ""),
        "doctor on a failed pod": ("doctor", ""),
    }
    answers = {}
    for name, (line, text) in steps.items():
        result = node.manifestctl(*line.split(), "-o", "json", input=text)
        answers[name] = result.returncode, keys(json.JSONDecoder().raw_decode(result.stdout)[0])
    return answers
