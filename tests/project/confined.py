"""Runs a command under the systemd unit's restrictions, on a lab node, where systemd cannot be process 1.

python confined.py UNIT COMMAND...

It applies ExecStartPre, the read-only file system with its ReadWritePaths, the capabilities, NoNewPrivileges, the
umask, and the filters of system calls and address families. It leaves out the limits that need cgroups.
"""

import ctypes
import errno
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

ALLOW, REFUSE, NOT_EQUAL = 0x7FFF0000, 0x00050000, 1
CLONE_NEWNS = 0x20000


class Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("operator", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def setting(name):
    return re.findall(rf"^{name}=(.*)", Path(sys.argv[1]).read_text(), re.MULTILINE)


def system_calls(names):
    for name in names:
        if name.startswith("@"):
            listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
            yield from system_calls(re.findall(r"^\s+([@\w-]+)$", listing, re.MULTILINE))
        else:
            yield name


def allowed_calls():
    allowed, denied = setting("SystemCallFilter")
    # setpriv drops the capabilities after the filter is loaded.
    return set(system_calls(allowed.split())) - set(system_calls(denied.lstrip("~").split())) | {"capset"}


def protect_files():
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    writable = [path.lstrip("-") for path in setting("ReadWritePaths")]
    for path in writable:
        subprocess.run(["mount", "--bind", path, path], check=True)
    for target in subprocess.check_output(["findmnt", "-rno", "TARGET"], text=True).split():
        if target not in writable and not target.startswith(("/dev", "/proc", "/sys")):
            subprocess.run(["mount", "-o", "remount,bind,ro", target], stderr=subprocess.DEVNULL)
    assert not os.access("/etc/kubernetes/manifests", os.W_OK)


def filter_calls(allowed):
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    calls, families = (ctypes.c_void_p(library.seccomp_init(action)) for action in (REFUSE | errno.EPERM, ALLOW))
    for name in allowed:
        library.seccomp_rule_add(calls, ALLOW, library.seccomp_syscall_resolve_name(name.encode()), 0)
    (family,) = setting("RestrictAddressFamilies")
    other = ctypes.byref(Comparison(0, NOT_EQUAL, getattr(socket, family)))
    number = library.seccomp_syscall_resolve_name(b"socket")
    assert library.seccomp_rule_add_array(families, REFUSE | errno.EAFNOSUPPORT, number, 1, other) == 0
    assert (library.seccomp_load(families), library.seccomp_load(calls)) == (0, 0)


if __name__ == "__main__":
    subprocess.run(shlex.split(setting("ExecStartPre")[0].lstrip("+")), check=True)
    protect_files()
    os.umask(int(setting("UMask")[0], 8))
    capabilities = (name.replace("cap_", "+") for name in setting("CapabilityBoundingSet")[0].lower().split())
    filter_calls(allowed_calls())
    os.execvp(
        "setpriv", ["setpriv", "--no-new-privs", "--bounding-set", ",".join(["-all", *capabilities]), *sys.argv[2:]]
    )
