"""Asks a kubelet's program for its version. A program that anyone but root could have replaced is not run."""

import os
import re
import subprocess

from manifestctl.node.proc import HostProcess

KUBELET_PROGRAMS = ("/usr/bin/kubelet", "/usr/local/bin/kubelet")


def running_version(process: HostProcess) -> str:
    """Asks the program through /proc, which still has it after an upgrade has replaced its file."""
    if process.program:
        return _ask_version(f"/proc/{process.pid}/exe")
    return installed_version(process.arguments[0], *KUBELET_PROGRAMS)


def installed_version(*programs: str) -> str:
    for program in filter(os.path.isabs, programs):
        try:
            status = os.stat(program)
        except OSError:
            continue
        if status.st_uid == 0 and not status.st_mode & (0o022 if status.st_gid else 0o002):
            return _ask_version(program)
    return ""


def _ask_version(program: str) -> str:
    try:
        answer = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return ""
    return version_in(os.fsdecode(answer.stdout))


def version_in(text: str) -> str:
    version = re.search(r"\bv1\.[0-9]{1,4}\.[0-9]+(?:[-+][\w.+-]+)?", text)
    return version[0] if version else ""
