"""Starts the processes that work for a command: the guard and the rehearsal."""

import subprocess
import sys

# The search path is handed on, since a self-contained build finds its packages only through it.
BOOT = "import sys; sys.path[:] = sys.argv[2:]; from manifestctl.writing.{name}.process import main; main()"


def start_helper(name: str) -> "subprocess.Popen[bytes]":
    """Runs `main` of `writing/NAME/process.py` in a session of its own, with pipes for its input and output.

    It is a new interpreter, because gRPC does not survive a fork.
    """
    return subprocess.Popen(
        [sys.executable, "-I", "-c", BOOT.format(name=name), f"manifestctl-{name}", *filter(None, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
