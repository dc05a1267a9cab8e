"""Runs a pod's containers through runc."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.logs.container import without_keys
from manifestctl.writing.rehearsal.bundle import bundle_config
from manifestctl.writing.rehearsal.environment import arguments_of, environment_of, variables_of
from manifestctl.writing.rehearsal.host_copy import new_directory, overlay
from manifestctl.writing.rehearsal.images import PROGRAM_FOLDERS, UnpackedImage
from manifestctl.writing.rehearsal.model import RehearsalSetup
from manifestctl.writing.rehearsal.namespaces import SCRATCH
from manifestctl.writing.rehearsal.volumes import PodVolumes

LOG_BYTES = 256 << 10
# With systemd's NOTIFY_SOCKET, runc would hand a socket of the host to the container.
RUNC_ENVIRONMENT = {"PATH": PROGRAM_FOLDERS, "TMPDIR": str(SCRATCH)}


class NodeParts(NamedTuple):
    """What the node's runtime provides. `services` are the variables that the kubelet gives every container."""

    runc: str
    images: Mapping[str, UnpackedImage]
    services: Mapping[str, str]


class ScratchContainer:
    """Starts when it is made, and ends with the rehearsal."""

    def __init__(self, pod: Json, spec: Json, volumes: PodVolumes, parts: NodeParts, setup: RehearsalSetup) -> None:
        self.spec, self.name, self._home = spec, str(spec["name"]), new_directory()
        image, root = parts.images[spec["image"]], self._home / "root"
        root.mkdir()
        overlay(image.layers, root)
        variables = variables_of(pod, spec, setup, parts.services)
        process = {"args": arguments_of(spec, variables, image.config), "env": environment_of(variables, image.config)}
        config = bundle_config(pod, spec, image.config, root, process, volumes.binds(spec, variables))
        (self._home / "config.json").write_text(json.dumps(config))
        # Rootless mode lets runc go on without cgroups.
        self._runc = [parts.runc, "--rootless=true", f"--root={self._home}/state"]
        command = [*self._runc, f"--log={self._home}/runc.log", "--log-format=json", "run", "rehearsal"]
        with open(self._home / "log", "wb") as log:
            self._process = subprocess.Popen(
                command, cwd=self._home, env=RUNC_ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def has_started(self) -> bool:
        state = self._home / "state/rehearsal"
        return (state / "state.json").exists() and not (state / "exec.fifo").exists()

    @property
    def log_size(self) -> int:
        return (self._home / "log").stat().st_size

    def log(self, start: int | None = None) -> list[str]:
        """Returns the lines from the byte `start` on, or else the last ones."""
        with open(self._home / "log", "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - LOG_BYTES) if start is None else start)
            return without_keys(file.read().decode(errors="replace")).splitlines()

    def runc_error(self) -> str:
        """Returns why runc could not start the program, or an empty string."""
        path = self._home / "runc.log"
        entries = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        return next((str(entry["msg"]) for entry in entries if entry["level"] in ("error", "fatal")), "")

    def execute(self, _container_id: str, command: Sequence[str], seconds: int) -> tuple[int, bytes]:
        """Runs a probe's command, as `Runtime.execute` does in a live container."""
        try:
            done = subprocess.run(
                [*self._runc, "exec", "rehearsal", *command],
                env=RUNC_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return 1, b"timed out"
        return done.returncode, done.stdout
