"""Reads the recent log of this machine's kubelet: from its file if it has one, else from the journal."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.logs import klog

MOST_BYTES = 8 << 20
MOST_LINES = 20_000
WAITING, WATCHING = b"Waiting for node sync before watching apiserver pods", b"Watching apiserver"
REFUSALS = re.compile(rb"Failed to admit pod|Pod admission denied|Predicate failed on Pod|pod cannot be run")
COMPLAINTS = re.compile(rb"Error syncing pod|MountVolume\.SetUp failed|" + REFUSALS.pattern)
FAILED_HOOK = re.compile(rb"Failed to execute PostStartHook")
NOT_CREATED = re.compile(r"with CreateContainer(Config)?Error: (.*?)(?=, failed to \W*StartContainer|$)")
# The kubelet makes a container's config from the manifest, so only a fault elsewhere can pass.
PASSING = re.compile(
    r"rpc error|deadline exceeded|timed out|context canceled|not yet been read|host IP unknown|failed to sync"
)
# A runtime has many passing faults, such as a name that is still reserved. These are the pod's own.
LASTING = re.compile(
    r"apparmor|seccomp|load local profile|no command specified|no (users|groups) found|unable to find (user|group)"
    r"|not a shared( or slave)? mount|not a directory|failed to mkdir .*read-only file system"
    r"|executable file .*not found|exec: ",
    re.IGNORECASE,
)
CONTAINER_ID = re.compile(r'containerID="[-\w]+://(\w+)')
REASON = re.compile(r'Error: (MountVolume.*)|(?:err|message|reason)="(.*?)"(?= \w+=[\"\[{]|$)')


def recent_log(kubelet: Kubelet, since: float, until: float | None = None) -> bytes:
    """Returns the last entries after `since`, if any can be read. A file may give earlier and later ones too."""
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


def apiserver_source_ready(kubelet: Kubelet) -> bool | None:
    """Tells whether the API server has answered since the kubelet started; until then it stops no pod.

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
    """Returns the kubelet's last reason for not starting `pod`, which is `namespace/name`, or an empty string."""
    return next(map(_reason, _entries_about(kubelet, pod, since, COMPLAINTS)), "")


def rules_out_container(complaint: str) -> bool:
    """Tells whether a complaint says that a container cannot be created, for a reason that waiting will not mend."""
    faults = NOT_CREATED.findall(complaint)
    return any(not PASSING.search(text) if is_config else LASTING.search(text) for is_config, text in faults)


def logged_refusal(kubelet: Kubelet, pod: str, since: float) -> str:
    return next(map(_reason, _entries_about(kubelet, pod, since, REFUSALS)), "")


def failed_hooks(kubelet: Kubelet, pod: str, since: float) -> dict[str, str]:
    """Returns the error of each postStart hook that has failed, by its container's id."""
    entries = _entries_about(kubelet, pod, since, FAILED_HOOK)
    return {match[1]: _reason(entry) for entry in entries if (match := CONTAINER_ID.search(entry.text))}


def _reason(entry: klog.KlogEntry) -> str:
    reasons = [mount or other for mount, other in REASON.findall(entry.text)]
    reason = max(reasons, key=len, default=entry.message)
    return re.sub(r' \(UniqueName: .*\(UID: "[^"]*"\) ', "", reason).strip(": ")


def _entries_about(kubelet: Kubelet, pod: str, since: float, wording: re.Pattern[bytes]) -> Iterator[klog.KlogEntry]:
    """Yields the newest first, without those that only say that a mount is being waited for."""
    namespace, _, name = pod.partition("/")
    name = f"{name}-{kubelet.node_name}"
    wanted = os.fsencode(name)
    for line in reversed(_joined(recent_log(kubelet, since)).splitlines()):
        if wanted in line and wording.search(line) and b"unmounted volumes=" not in line:
            entry = klog.parse(line.decode(errors="replace"))
            if (klog.elapsed(klog.moment_of(since), entry.moment) or 0) < 0:
                return
            if f'pod="{namespace}/{name}"' in entry.text or f'pod "{name}"' in entry.text:
                yield entry


def _joined(log: bytes) -> bytes:
    """Puts on one line what klog writes between `=<` and `>`, such as a failed command's output."""
    return log.replace(b"=<\n\t", b'="').replace(b"\n\t", b" ").replace(b"\n >", b'"')
