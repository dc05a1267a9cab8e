"""Finds what a pod's security context asks for and its node cannot give: a user other than root, and profiles."""

import json
import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from manifestctl.findings import FieldPath, Finding, Json, quoted, start_failure
from manifestctl.kubelet.validation.security import APPARMOR_PREFIX
from manifestctl.pod.containers import containers_of
from manifestctl.rules.host import FileKind, Host

APPARMOR_SWITCH = "/sys/module/apparmor/parameters/enabled"
APPARMOR_PROFILES = "/sys/kernel/security/apparmor/profiles"
NOT_CREATED = "the container is never created, so there is no log"


class Setting(NamedTuple):
    field: FieldPath
    value: Any


def users(pod: Json, host: Host) -> Iterator[Finding]:
    for field, container in containers_of(pod):
        demand, user = (_own(field, container, key) or _shared(pod, key) for key in ("runAsNonRoot", "runAsUser"))
        if not (demand and demand.value):
            continue
        start = f"runAsNonRoot is true for the container {container['name']}, but"
        fix = "set runAsUser to a number other than 0, or take runAsNonRoot out"
        if user and user.value == 0:
            yield start_failure("runs-as-root", f"{start} runAsUser is 0", user.field, fix, NOT_CREATED)
        elif not user and (fault := _image_fault(host.image_user(container["image"]))):
            finding = start_failure("runs-as-root", f"{start} {fault}", demand.field, fix, NOT_CREATED)
            if container.get("imagePullPolicy") == "Always" and "@" not in container["image"]:
                effect = "the container is never created, unless the pull brings an image with another user"
                finding = Finding(finding.rule, "warning", finding.message, finding.field, fix, effect)
            yield finding


def _image_fault(user: int | str | None) -> str:
    if isinstance(user, str):
        return f"its image has the user {quoted(user)}, and the kubelet trusts only a number"
    return "its image runs as root" if user == 0 else ""


def profiles(pod: Json, kubelet_root: str, host: Host) -> Iterator[Finding]:
    """Reports each field once, however many containers it is for."""
    found = (*_seccomp(pod, kubelet_root, host), *_apparmor(pod, host))
    yield from {finding.field: finding for finding in found}.values()


def _seccomp(pod: Json, kubelet_root: str, host: Host) -> Iterator[Finding]:
    for field, container in containers_of(pod):
        profile = _own(field, container, "seccompProfile") or _shared(pod, "seccompProfile")
        if profile and profile.value.get("type") == "Localhost" and not _is_privileged(container):
            path = posixpath.join(kubelet_root, "seccomp", profile.value.get("localhostProfile", ""))
            if fault := _file_fault(path, host):
                fix = "put the profile there, or correct localhostProfile"
                yield _unusable(f"the seccomp profile {path} {fault}", profile, fix)


def _file_fault(path: str, host: Host) -> str:
    if (kind := host.status(path).kind) not in (FileKind.FILE, FileKind.UNKNOWN):
        return f"is {kind}"
    try:
        if (content := host.read(path)) is not None:
            json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return "is not JSON"
    return ""


def _apparmor(pod: Json, host: Host) -> Iterator[Finding]:
    shared = _shared(pod, "appArmorProfile")
    chosen = [
        (container, _own(field, container, "appArmorProfile") or _annotated(pod, container) or shared)
        for field, container in containers_of(pod)
    ]
    asked = [one for one in (shared, *(one for _, one in chosen)) if one and one.value.get("type") != "Unconfined"]
    if asked and _lacks_apparmor(host):
        message = "the pod asks for an AppArmor profile, but AppArmor is not enabled on this node"
        yield _unusable(message, asked[0], "take the profile out, or enable AppArmor")
    elif asked and (listing := host.read(APPARMOR_PROFILES)) is not None:
        loaded = {line.rpartition(" (")[0] for line in listing.decode(errors="replace").splitlines()}
        for container, profile in chosen:
            # CRI-O gives a privileged container no profile.
            if not profile or profile.value.get("type") != "Localhost" or _is_privileged(container):
                continue
            if (name := profile.value.get("localhostProfile", "").removeprefix("localhost/")) not in loaded:
                message = f"the AppArmor profile {quoted(name)} is not loaded on this node"
                yield _unusable(message, profile, "load it with apparmor_parser, or correct its name")


def _lacks_apparmor(host: Host) -> bool:
    if host.status(APPARMOR_SWITCH).kind is FileKind.ABSENT:
        # Without /sys, nothing is known.
        return host.status("/sys/kernel").kind is FileKind.DIRECTORY
    return (host.read(APPARMOR_SWITCH) or b"").startswith(b"N")


def _annotated(pod: Json, container: Json) -> Setting | None:
    """Returns a container's AppArmor annotation in the form of the field."""
    key = APPARMOR_PREFIX + container["name"]
    if not (text := pod["metadata"].get("annotations", {}).get(key)):
        return None
    kind = {"unconfined": "Unconfined", "runtime/default": "RuntimeDefault"}.get(text, "Localhost")
    return Setting(("metadata", "annotations", key), {"type": kind, "localhostProfile": text})


def _unusable(message: str, profile: Setting, fix: str) -> Finding:
    return start_failure("security-profile", message, profile.field, fix, NOT_CREATED)


def _own(field: FieldPath, holder: Json, key: str) -> Setting | None:
    context = holder.get("securityContext", {})
    return Setting((*field, "securityContext", key), context[key]) if key in context else None


def _shared(pod: Json, key: str) -> Setting | None:
    return _own(("spec",), pod["spec"], key)


def _is_privileged(container: Json) -> bool:
    return bool(container.get("securityContext", {}).get("privileged"))
