"""Describes a container to runc."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from manifestctl.findings import Json
from manifestctl.node.discovery.settings import read_text
from manifestctl.pod.containers import containers_of
from manifestctl.writing.rehearsal.model import CannotRehearse

# What runtimes grant by default, except MKNOD: no cgroup keeps a rehearsal from the host's devices.
DEFAULT_CAPABILITIES = frozenset(
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID"  # noqa: SIM905
    " SYS_CHROOT".split()
)
# These reach no further than the rehearsal's own namespaces.
HARMLESS_CAPABILITIES = DEFAULT_CAPABILITIES | {"IPC_LOCK", "IPC_OWNER", "NET_ADMIN", "NET_BROADCAST"}
KERNEL_MOUNTS = (
    ("/proc", "proc", "nosuid noexec nodev"),
    ("/dev", "tmpfs", "nosuid mode=755 size=1m"),
    ("/dev/pts", "devpts", "nosuid noexec newinstance ptmxmode=0666"),
    ("/dev/shm", "tmpfs", "nosuid noexec nodev mode=1777 size=64m"),
    ("/sys", "sysfs", "nosuid noexec nodev ro"),
)
READ_ONLY_PATHS = ("/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger")
MASKED_PATHS = ("/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/scsi", "/sys/firmware")


def bundle_config(
    pod: Json, spec: Json, image: Json, root: Path, process: Json, binds: Iterable[tuple[Path, str, bool]]
) -> Json:
    """`process` has the arguments and the environment. The container shares the rehearsal's network."""
    security = {**pod["spec"].get("securityContext", {}), **spec.get("securityContext", {})}
    capabilities = sorted(f"CAP_{name}" for name in _capabilities(spec) & HARMLESS_CAPABILITIES)
    mounts = [(target, kind, kind, options.split()) for target, kind, options in KERNEL_MOUNTS]
    mounts += [(target, "bind", str(source), ["rbind", "ro" if is_ro else "rw"]) for source, target, is_ro in binds]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(root), "readonly": bool(security.get("readOnlyRootFilesystem"))},
        "process": {
            **process,
            "cwd": spec.get("workingDir") or image.get("WorkingDir") or "/",
            "user": _user(security, image.get("User") or "0", root),
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            "noNewPrivileges": security.get("allowPrivilegeEscalation") is False,
        },
        "mounts": [dict(zip(("destination", "type", "source", "options"), mount, strict=True)) for mount in mounts],
        "linux": {
            "namespaces": [{"type": "pid"}, {"type": "mount"}],
            "readonlyPaths": READ_ONLY_PATHS,
            "maskedPaths": MASKED_PATHS,
        },
    }


def withheld(pod: Json) -> Iterator[str]:
    """Yields what the pod asks for and a rehearsal does not give it."""
    yield from (f"it runs without {key}" for key in ("hostPID", "hostIPC") if pod["spec"].get(key))
    if pod["spec"].get("shareProcessNamespace"):
        yield "its containers do not see each other's processes"
    if pod["spec"].get("securityContext", {}).get("sysctls"):
        yield "it runs without its sysctls"
    for _, spec in containers_of(pod):
        if spec.get("securityContext", {}).get("privileged"):
            yield "it runs without privileges"
        if missing := _capabilities(spec) - HARMLESS_CAPABILITIES:
            yield f"it runs without the capability {min(missing)}"
        if spec.get("stdin") or spec.get("tty"):
            yield "it runs without an input or a terminal"
        if "postStart" in spec.get("lifecycle", {}):
            yield "it runs without its postStart hook"


def _capabilities(spec: Json) -> frozenset[str]:
    changes = spec.get("securityContext", {}).get("capabilities", {})
    added, dropped = ({name.upper().removeprefix("CAP_") for name in changes.get(key, ())} for key in ("add", "drop"))
    return (frozenset(added) if "ALL" in dropped else DEFAULT_CAPABILITIES | added) - dropped


def _user(security: Json, image_user: str, root: Path) -> Json:
    user, _, group = str(security.get("runAsUser", image_user)).partition(":")
    group = str(security.get("runAsGroup", group))
    accounts, groups = (
        [line.split(":") for line in read_text(f"{root}/etc/{name}").splitlines() if line.count(":") >= 3]
        for name in ("passwd", "group")
    )
    account = next((row for row in accounts if user in (row[0], row[2])), [user, "", user, "0"])
    group = next((row[2] for row in groups if row[0] == group), group or account[3])
    if not (account[2].isdecimal() and group.isdecimal()):
        raise CannotRehearse(f"its image does not have the user {image_user}")
    further = [int(row[2]) for row in groups if account[0] in row[3].split(",") and row[2].isdecimal()]
    further += [*security.get("supplementalGroups", ()), security.get("fsGroup", int(group))]
    return {"uid": int(account[2]), "gid": int(group), "additionalGids": further}
