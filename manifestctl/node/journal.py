"""The recent log of this machine's kubelet: from its file if it has one, else from the journal."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from manifestctl.node import klog
from manifestctl.node.kubelet import Kubelet

MOST_BYTES = 8 << 20
MOST_LINES = 20_000
WAITING, WATCHING = b"Waiting for node sync before watching apiserver pods", b"Watching apiserver"
COMPLAINTS = re.compile(rb"Error syncing pod|MountVolume\.SetUp failed|Failed to admit pod|Pod admission denied")
REASON = re.compile(r'Error: (MountVolume.*)|(?:err|message|reason)="(.*?)"(?= \w+=[\"\[{]|$)')


def recent_log(kubelet: Kubelet, since: float, until: float | None = None) -> bytes:
    """The last entries after `since`, if any can be read. A file may give earlier and later ones too."""
    for path in filter(os.path.isfile, (kubelet.log_file, f"/proc/{kubelet.pid}/fd/2")):
        with suppress(OSError), open(path, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - MOST_BYTES, 0))
            return file.read(MOST_BYTES)
    span = [f"--since=@{int(since)}", *([f"--until=@{int(until)}"] if until else [])]
    # Without --reverse, some releases of systemd give the first lines after --since, and others the last.
    command = ["journalctl", "--quiet", "--output=cat", f"--unit={kubelet.unit}", "--reverse", f"--lines={MOST_LINES}"]
    try:
        answer = subprocess.run([*command, *span], stdin=subprocess.DEVNULL, capture_output=True, timeout=15)
    except (OSError, subprocess.SubprocessError):
        return b""
    return b"".join(reversed(answer.stdout.splitlines(keepends=True)))


def has_heard(kubelet: Kubelet) -> bool | None:
    """Whether the API server has answered since the kubelet started; until then it stops no pod.

    True for a kubelet without one, and None where the log does not tell.
    """
    if not kubelet.kubeconfig:
        return True
    for until in (kubelet.started + 300, None) if kubelet.pid else ():
        log = recent_log(kubelet, kubelet.started, until)
        waiting, watching = log.rfind(WAITING), log.rfind(WATCHING)
        if watching > waiting:
            return True
        if waiting >= 0 and until is None:
            return False
    return None


def kubelet_complaint(kubelet: Kubelet, pod: str, since: float) -> str:
    """The kubelet's last reason for not starting `pod`, which is `namespace/name`; empty where none is found."""
    namespace, _, name = pod.partition("/")
    name = f"{name}-{kubelet.node_name}"
    for entry in _entries_about(name, recent_log(kubelet, since)):
        if (klog.elapsed(klog.moment_of(since), entry.moment) or 0) < 0:
            break
        if f'pod="{namespace}/{name}"' in entry.text or f'pod "{name}"' in entry.text:
            reasons = [mount or other for mount, other in REASON.findall(entry.text)]
            return re.sub(r' \(UniqueName: .*\(UID: "[^"]*"\) ', "", max(reasons, key=len, default=entry.message))
    return ""


def _entries_about(name: str, log: bytes) -> Iterator[klog.KlogEntry]:
    """Complaints, newest first, without the one that only says that a mount is being waited for."""
    wanted = os.fsencode(name)
    for line in reversed(log.splitlines()):
        if wanted in line and COMPLAINTS.search(line) and b"unmounted volumes=" not in line:
            yield klog.parse(line.decode(errors="replace"))
