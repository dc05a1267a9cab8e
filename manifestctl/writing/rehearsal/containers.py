"""Runs a pod's containers, with the variables, user and mounts that the kubelet would give them."""

import json
import os
import socket
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.health.matching import expand
from manifestctl.pod.containers import containers_of
from manifestctl.secrets.keys import without_keys
from manifestctl.writing.rehearsal.images import PROGRAM_FOLDERS, UnpackedImage
from manifestctl.writing.rehearsal.model import CannotRehearse, RehearsalSetup
from manifestctl.writing.rehearsal.namespaces import SCRATCH
from manifestctl.writing.rehearsal.oci_runtime import OciRuntime
from manifestctl.writing.rehearsal.volumes import PodVolumes, new_directory, overlay

LOG_BYTES = 256 << 10
# With systemd's NOTIFY_SOCKET, the runtime would hand a socket of the host to the container.
RUNTIME_ENVIRONMENT = {"PATH": PROGRAM_FOLDERS, "TMPDIR": str(SCRATCH)}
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
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class NodeParts(NamedTuple):
    """What the node's runtime provides. `services` are the variables that the kubelet gives every container."""

    runtime: OciRuntime
    images: Mapping[str, UnpackedImage]
    services: Mapping[str, str]


class ScratchContainer:
    """Starts when it is made, and ends with the rehearsal."""

    def __init__(
        self,
        pod: Json,
        spec: Json,
        volumes: PodVolumes,
        parts: NodeParts,
        setup: RehearsalSetup,
        further_binds: Sequence[tuple[Path, str, bool]] = (),
    ) -> None:
        self.spec, self.name, self._home = spec, str(spec["name"]), new_directory()
        image, root = parts.images[spec["image"]], self._home / "root"
        root.mkdir()
        overlay(image.layers, root)
        variables = variables_of(pod, spec, setup, parts.services)
        process = {"args": arguments_of(spec, variables, image.config), "env": environment_of(variables, image.config)}
        config = bundle_config(pod, spec, image, root, process, [*volumes.binds(spec, variables), *further_binds])
        (self._home / "config.json").write_text(json.dumps(config))
        self.runtime = parts.runtime
        self._command = [self.runtime.path, *self.runtime.options, f"--root={self._home}/state"]
        command = [*self._command, f"--log={self._home}/runtime.log", "--log-format=json", "run", "rehearsal"]
        with open(self._home / "log", "wb") as log:
            self._process = subprocess.Popen(
                command, cwd=self._home, env=RUNTIME_ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def has_started(self) -> bool:
        state = self._home / "state/rehearsal"
        return (state / self.runtime.state_file).exists() and not (state / "exec.fifo").exists()

    @property
    def log_size(self) -> int:
        return (self._home / "log").stat().st_size

    def log(self, start: int | None = None) -> list[str]:
        """Returns the lines from the byte `start` on, or else the last ones."""
        with open(self._home / "log", "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - LOG_BYTES) if start is None else start)
            return without_keys(file.read().decode(errors="replace")).splitlines()

    def start_error(self) -> str:
        """Returns why the runtime could not start the program, or an empty string."""
        path = self._home / "runtime.log"
        entries = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        return next((str(entry["msg"]) for entry in entries if entry["level"] in ("error", "fatal")), "")

    def execute(self, _container_id: str, command: Sequence[str], seconds: int) -> tuple[int, bytes]:
        """Runs a probe's command, as `Runtime.execute` does in a live container."""
        try:
            done = subprocess.run(
                [*self._command, "exec", "rehearsal", *command],
                env=RUNTIME_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return 1, b"timed out"
        return done.returncode, done.stdout


def bundle_config(
    pod: Json, spec: Json, image: UnpackedImage, root: Path, process: Json, binds: Iterable[tuple[Path, str, bool]]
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
            "cwd": spec.get("workingDir") or image.config.get("WorkingDir") or "/",
            "user": image.user(security),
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


def variables_of(pod: Json, spec: Json, setup: RehearsalSetup, services: Mapping[str, str]) -> dict[str, str]:
    """Returns what `$(NAME)` can refer to. `services` are the variables that point to the cluster's API."""
    if spec.get("envFrom"):
        raise CannotRehearse("only the kubelet knows the variables of its envFrom")
    variables = dict(services)
    for entry in spec.get("env", ()):
        if "valueFrom" in entry:
            variables[entry["name"]] = _referred_value(entry, pod, setup)
        else:
            variables[entry["name"]] = expand(entry.get("value", ""), variables)
    return variables


def environment_of(variables: Mapping[str, str], image: Json) -> list[str]:
    inherited = dict(entry.partition("=")[::2] for entry in image.get("Env") or ())
    merged = {"PATH": DEFAULT_PATH, "HOSTNAME": socket.gethostname(), **inherited, **variables}
    return [f"{name}={value}" for name, value in merged.items()]


def arguments_of(spec: Json, variables: Mapping[str, str], image: Json) -> list[str]:
    command, arguments = ([expand(word, variables) for word in spec.get(key, ())] for key in ("command", "args"))
    if command:
        return command + arguments
    return [*(image.get("Entrypoint") or ()), *(arguments or image.get("Cmd") or ())]


def _referred_value(entry: Json, pod: Json, setup: RehearsalSetup) -> str:
    metadata, node = pod["metadata"], setup.kubelet.node_name
    path = entry["valueFrom"].get("fieldRef", {}).get("fieldPath", "")
    group, _, key = path.removeprefix("metadata.").partition("['")
    if key:
        return str(metadata.get(group, {}).get(key.removesuffix("']"), ""))
    values = {
        "metadata.name": f"{metadata['name']}-{node}",
        "metadata.namespace": metadata.get("namespace") or "default",
        "metadata.uid": metadata.get("uid") or "0" * 32,
        "spec.nodeName": node,
        "spec.serviceAccountName": "",
        **dict.fromkeys(("status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"), setup.address),
    }
    if path not in values:
        raise CannotRehearse(f"only the kubelet knows the value of its variable {entry['name']}")
    return str(values[path])
