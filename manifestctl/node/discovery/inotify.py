"""Whether the kubelet still gets events from its directory. The kernel lists each inotify watch in /proc."""

import os
import re
import time

from manifestctl.node import proc
from manifestctl.node.discovery.kubelet import Kubelet

START_SECONDS = 30
ATTACH_SECONDS = 2


def is_watching(kubelet: Kubelet) -> bool | None:
    """None where we may not look, or the kubelet may still be setting its watch up."""
    try:
        status = os.stat(kubelet.directory)
    except OSError:
        return None
    if not (descriptors := proc.descriptors(kubelet.pid)) or not any(descriptors.values()):
        return None
    notifiers = [number for number, target in descriptors.items() if target == "anon_inode:inotify"]
    # Only inodes are compared: on btrfs and overlays, stat gives another device number than this list does.
    listed = "".join(proc.read(kubelet.pid, f"fdinfo/{number}") for number in notifiers)
    if f"{status.st_ino:x}" in re.findall(r"^inotify wd:\w+ ino:(\w+)", listed, re.MULTILINE):
        return True
    is_starting = time.time() - kubelet.started < START_SECONDS and not _has_started(kubelet)
    return None if is_starting or time.time() - status.st_ctime < ATTACH_SECONDS else False


def _has_started(kubelet: Kubelet) -> bool:
    """It makes this socket well after it has begun to watch."""
    try:
        return os.stat(f"{kubelet.root_dir}/pod-resources/kubelet.sock").st_mtime > kubelet.started
    except OSError:
        return False
