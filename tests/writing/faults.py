"""Runs manifestctl with one fault at the Nth call that can change a file: a kill, or an error from the system.

python -m tests.writing.faults N KILL|ENOSPC|EIO ARGUMENT...

FAULT_WITHIN may name the only functions whose calls count, separated by commas.
"""

import errno
import os
import signal
import sys
import traceback

import filelock  # noqa: F401 (its import tries calls of its own, which are not steps of a write)

from manifestctl import __main__
from manifestctl.cli import apply, disable, enable, history, main, tidy  # noqa: F401 (loaded once, for every fork)

CALLS = {"open", "write", "flush", "fsync", "replace", "unlink", "mkdir", "chmod", "fchmod", "chown", "setxattr"}
CALLS |= {"symlink", "utime", "flock", "rename", "link"}
WITHIN = set(filter(None, os.environ.get("FAULT_WITHIN", "").split(",")))
NOT_REACHED = 99


def run_with_fault(step, fault, arguments, entry=__main__.main):
    """The exit code, or NOT_REACHED where the command ended in fewer steps."""
    left = step

    def watch(frame, event, function):
        nonlocal left
        if event == "c_call" and _is_step(function) and _counts(frame):
            left -= 1
            if left == 0 and fault == "KILL":
                os.kill(os.getpid(), signal.SIGKILL)
            if left == 0:
                raise OSError(getattr(errno, fault), os.strerror(getattr(errno, fault)))

    sys.argv = ["manifestctl", *map(str, arguments)]
    sys.setprofile(watch)
    try:
        entry()
    except SystemExit as ending:
        return NOT_REACHED if left > 0 else int(ending.code)
    finally:
        sys.setprofile(None)


def _counts(frame):
    if WITHIN:
        return any(one.f_code.co_name in WITHIN for one, _ in traceback.walk_stack(frame))
    return "manifestctl.node" not in frame.f_globals["__name__"]


def _is_step(function):
    owner = type(function.__self__).__name__
    is_system = owner in ("BufferedWriter", "BufferedRandom") or function.__module__ in ("posix", "fcntl")
    return is_system and function.__name__ in CALLS


def forked_with_fault(step, fault, arguments, output, entry=__main__.main):
    """The same in a child, which is much quicker than a new interpreter. Its messages go to the file `output`."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    code = 98
    try:
        sys.stdout = sys.stderr = output.open("w", buffering=1)
        code = run_with_fault(step, fault, arguments, entry)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


if __name__ == "__main__":
    sys.exit(run_with_fault(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
