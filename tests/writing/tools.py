"""What the tests of the write path share."""

import json
import os
import shlex
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pexpect

from tests.support import MANIFESTCTL, manifestctl, pod, wait_until

ONE, TWO, THREE = (pod(command=f"sleep {seconds}") for seconds in (1001, 1002, 1003))
REJECTED = ONE.replace("name: main", "name: Main")
CRASHING = pod().replace("trap exit TERM; sleep 1000 & wait", "echo the cause; exit 7")


def state_of(directory):
    return directory.parent / ".manifestctl" / directory.name


def listing(directory):
    """Every name in the directory, hidden ones too, with its text."""
    return {path.name: path.read_text() for path in directory.iterdir()}


def answered(result):
    """The JSON of a run, with the exit code under `exit`."""
    assert result.stdout, result.stderr
    return {**json.loads(result.stdout), "exit": result.returncode}


def run(directory, *arguments, **options):
    return answered(manifestctl(*arguments, "--dir", directory, "-o", "json", **options))


def apply(directory, text, *arguments):
    return run(directory, "apply", "-f", "-", "-y", *arguments, input=text)


def on_node(node, *arguments, **options):
    return answered(node.manifestctl(*arguments, "-o", "json", **options))


def apply_on(node, text, *arguments):
    return on_node(node, "apply", "-f", "-", "-y", *arguments, input=text)


def outcomes(history):
    return [(revision["action"], revision["outcome"]) for revision in history["revisions"]]


def start_pod(node, text=ONE, name="web"):
    node.put(f"{name}.yaml", text)
    wait_until(lambda: node.running(name))


def has_process(node, command):
    return node.run("pgrep", "-fx", command).returncode == 0


def editor(folder, code):
    """An environment whose editor is this Python code. It has `path`, `text` and `save`, which saves by rename."""
    script = folder / "my editor.py"
    script.write_text(
        "import os, pathlib, signal, sys, time\n"
        "path = pathlib.Path(sys.argv[-1]); text = path.read_text()\n"
        "def save(text): new = path.with_name('new'); new.write_text(text); new.rename(path)\n" + code
    )
    return {"EDITOR": shlex.join([sys.executable, "-S", str(script)])}


@contextmanager
def terminal(*arguments, env=None, node=None, in_shell=False):
    """manifestctl under a pty. Ctrl-C ends a node's wrappers, and the terminal with them unless it is `in_shell`."""
    command = node.command(*MANIFESTCTL, *arguments) if node else [*MANIFESTCTL, *map(str, arguments)]
    if in_shell:
        command = ["sh", "-c", 'trap : INT; "$@"; read -r _', "sh", *command]
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "1", **(env or {})}
    child = pexpect.spawn(
        command[0],
        command[1:],
        env=environment,
        timeout=300,
        encoding="utf-8",
        codec_errors="replace",
        dimensions=(50, 150),
    )
    try:
        yield child
    finally:
        child.close(force=True)


def ended(child):
    """The exit code; the rest of the output is in `child.before`."""
    child.expect(pexpect.EOF)
    return child.wait()


def kill_terminal(child):
    """As a lost connection does, only without any warning."""
    os.killpg(child.pid, signal.SIGKILL)
    child.close(force=True)


def settled_history(node, name="web"):
    """The history, once no guard is at work."""
    wait_until(lambda: not any(Path(state_of(node.manifests), "guards").iterdir()), 600)
    wait_until(lambda: "pending" not in dict(outcomes(on_node(node, "history", name))).values())
    return outcomes(on_node(node, "history", name))


def restart_command(node):
    """The lab's script, of which the node has a copy once its kubelet has been stopped or restarted."""
    return "--kubelet-restart-command", shlex.join(map(str, [node.folder / "node", "_kubelet", node.folder, "restart"]))
