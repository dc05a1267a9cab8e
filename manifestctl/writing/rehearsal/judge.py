"""Decides whether a pod that did not come up has failed, or whether the rehearsal cannot tell."""

import re
import signal
import time
from collections.abc import Collection, Sequence

from manifestctl.components.programs import COMPONENTS
from manifestctl.findings import Json
from manifestctl.node import proc
from manifestctl.node.logs.fatal_line import fatal_line
from manifestctl.node.probes.run import ProbeResult
from manifestctl.pod.command_line import read_command_line
from manifestctl.status.checks.model import CheckResult
from manifestctl.writing.rehearsal.containers import ScratchContainer
from manifestctl.writing.rehearsal.hidden import UNAUTHORIZED, Hidden
from manifestctl.writing.rehearsal.model import Rehearsal, skipped
from manifestctl.writing.rehearsal.monitor import Monitor
from manifestctl.writing.rehearsal.namespaces import listening_ports

# How long a pod must have been idle to count as waiting for something, and as stuck for good.
WAITING_SECONDS = 3.0
STUCK_SECONDS = 20.0
# The kubelet waits for readiness without end.
UNREADY_SECONDS = 40.0
SHOWN_LINES = 10
SHOWN_WIDTH = 500
# A control-plane program that gives one of these answers has finished starting, and will never give another.
FINAL_STATUSES = (400, 401, 404)
# Anyone may read these. Who may read another path is up to the stored roles.
PUBLIC_PATHS = ("/healthz", "/livez", "/readyz", "/version", "/version/")
NO_PROGRAM = re.compile(
    r"exec: |exec format error|no command specified|args must not be empty"
    r"|executable file .*not found|open executable|exec container process|is not (executable|a regular file)"
)
TIMEOUT = re.compile(
    r"timed out|deadline exceeded|(i/o|handshake) timeout|Client\.Timeout|Timeout: |leaderelection lost"
    r"|PostStartHook .* failed|unable to perform initial"
)
NO_DATA = re.compile(
    r'is forbidden: User|could not find the requested resource|no matches for kind|namespaces \\*"[^" ]+" not found'
)
# A control-plane program that ends with none of these has refused its own flags or files.
SURROUNDINGS = re.compile(
    rf"{TIMEOUT.pattern}|{UNAUTHORIZED.pattern}|{NO_DATA.pattern}"
    r"|dial |connection|unreachable|no route|lookup |not permitted|permission denied|is forbidden"
    r"|could not find the requested|no space left|cluster info|discovery|cloud provider",
    re.IGNORECASE,
)
NO_NETWORK = re.compile(
    r"network (is )?unreachable|no route to host|lookup \S+( on \S+)?: |name resolution|bad address|could not resolve"
    r"|no such (network )?(interface|device)|link not found",
    re.IGNORECASE,
)
DIAL = re.compile(r"dial (tcp[46]?|unix) (\S+): connect: ")
FILE_FAULT = re.compile(r"permission denied|not permitted|no such file", re.IGNORECASE)
BAD_CERTIFICATE = re.compile(r'(?:remote error: tls|x509): [^"\\]+')


def refused_connections() -> int:
    return _counter("Tcp", "AttemptFails")


class Judge:
    """`doubts` are the known ways in which the rehearsal is not like the node.

    `host_ports` have a listener on the node, and `refused_probes` counts the refused connections that were our own.
    """

    def __init__(self, monitor: Monitor, doubts: Sequence[str], hidden: Hidden, host_ports: frozenset[int]) -> None:
        self._monitor, self._doubts, self._hidden, self._host_ports = monitor, doubts, hidden, host_ports
        self.refused_probes = refused_connections()
        self._trouble, self._trouble_began = "", 0.0
        self._left_out = ""
        monitor.idle_seconds = 0.0

    @property
    def idle_seconds(self) -> float:
        return self._monitor.idle_seconds

    def exited(self, container: ScratchContainer) -> Rehearsal:
        code, log = container.exit_code or 0, container.log()
        if error := container.start_error():
            if NO_PROGRAM.search(error) and not (self._doubts or self._hidden.doubts(container.spec)):
                return Rehearsal(CheckResult.FAILED, f"the container {container.name} cannot start: {error}")
            return skipped(f"{container.runtime.name} cannot start it: {error}")
        if code < 0 or code == 128 + signal.SIGKILL:
            return skipped(f"the container {container.name} was killed, perhaps for want of memory")
        line = fatal_line(log)
        trouble = f"the container {container.name} exited with code {code}{line and f': {line}'}"
        if unseen := self._hidden.named_file(container.spec, line):
            return skipped(f"{unseen}; {trouble}")
        if _is_known(container) and line and not is_about_surroundings(line):
            return self._failed(trouble, container)
        if excuse := self._excuse(container):
            return skipped(f"{excuse}; {trouble}")
        if is_timeout(line) and (error := certificate_error(log)):
            return self._failed(f"{trouble}, after {error}", container)
        if is_timeout(line) and self.idle_seconds < WAITING_SECONDS:
            return skipped(f"the node may be too busy; {trouble}")
        return self._failed(trouble, container)

    def leaves_out(self, container: ScratchContainer, ended: Rehearsal) -> bool:
        """Tells whether the pod can be tried without an init container that has failed, and remembers that."""
        if ended.result is CheckResult.SKIPPED and self._hidden.is_dispensable(container.spec):
            self._left_out = f"it ran without its init container {container.name}"
            return True
        return False

    def stuck(self, container: ScratchContainer, trouble: str, failing: ProbeResult | None = None) -> Rehearsal | None:
        """Returns None while the container may yet come up. `failing` is the probe that does not pass, if any."""
        kind = failing.kind if failing else ""
        probe = container.spec.get(kind, {})
        if trouble != self._trouble:
            self._trouble, self._trouble_began = trouble, time.monotonic()
        # A token in a probe may be one that only the real cluster knows.
        headers = [header["name"].lower() for header in probe.get("httpGet", {}).get("httpHeaders", ())]
        if _is_known(container) and failing and failing.status in FINAL_STATUSES:
            if time.monotonic() - self._trouble_began < WAITING_SECONDS:
                return None
            if "authorization" in headers:
                return skipped(f"a scratch API server may not know the probe's credentials; {trouble}")
            return self._failed(trouble, container)
        if self.idle_seconds < WAITING_SECONDS:
            return None
        path = probe.get("httpGet", {}).get("path", "").partition("?")[0]
        is_forbidden = _is_known(container) and failing and failing.status == 403
        if is_forbidden and ("authorization" in headers or path not in PUBLIC_PATHS):
            return skipped(f"the probe may need a role that the scratch API server does not have; {trouble}")
        if excuse := self._excuse(container, failing):
            return skipped(f"{excuse}; {trouble}")
        if self.idle_seconds < (STUCK_SECONDS if _is_known(container) else _allowed_seconds(container.spec, kind)):
            return None
        error = certificate_error(log := container.log()) or fatal_line(log)
        return self._failed(f"{trouble}{error and f'; its log says: {error}'}", container)

    def _excuse(self, container: ScratchContainer, failing: ProbeResult | None = None) -> str | None:
        """Says how isolation may have caused the trouble, if it may."""
        # A probe's detail quotes the system's error, or the output of its command.
        lines = [*container.log(), *([failing.detail] if failing else [])]
        own_ports = {port.get("containerPort") for port in container.spec.get("ports", ())} | listening_ports()
        excuses = [missing_connection(lines, self._host_ports - own_ports), *self._doubts]
        excuses += [*self._hidden.doubts(container.spec), self._hidden.unknown_token(lines)]
        excuses.append(self._hidden.named_file(container.spec, failing.detail if failing else ""))
        # All that a container which was left out could have done for this one is to prepare the data's directory.
        if self._left_out and FILE_FAULT.search(fatal_line(container.log())):
            excuses.append(self._left_out)
        line = read_command_line((), container.spec)
        # One that stores the cluster's objects cannot lack any.
        kind = COMPONENTS.get(line.program) if line else None
        if not (kind and kind.needs and kind.needs.data_marks):
            excuses.append(missing_data(lines))
        # A program that we do not know, or whose log goes elsewhere, may not say what it has tried.
        is_unexplained = not _is_known(container) or not container.log_size
        if is_unexplained and (refused_connections() > self.refused_probes or _unroutable_packets()):
            excuses.append("it tried to use the network, which a rehearsal does not have")
        return next(filter(None, excuses), None)

    def _failed(self, trouble: str, container: ScratchContainer) -> Rehearsal:
        if shortage := self._monitor.shortage():
            return skipped(shortage)
        lines = tuple(line[:SHOWN_WIDTH] for line in container.log()[-SHOWN_LINES:])
        return Rehearsal(CheckResult.FAILED, trouble, lines)


def _is_known(container: ScratchContainer) -> bool:
    """Tells whether it runs a component, and no script around it."""
    line = read_command_line((), container.spec)
    return line is not None and line.program in COMPONENTS and not line.launch.script


def _allowed_seconds(spec: Json, kind: str) -> float:
    """A program that we do not know may sleep for as long as the kubelet lets it."""
    probe = spec.get(kind, {})
    seconds = probe.get("initialDelaySeconds", 0) + probe.get("failureThreshold", 3) * probe.get("periodSeconds", 10)
    return float(max(seconds, UNREADY_SECONDS if kind == "readinessProbe" else 0))


def _unroutable_packets() -> int:
    sixes = re.search(r"Ip6OutNoRoutes\s+(\d+)", proc.read("self", "net/snmp6"))
    return _counter("Ip", "OutNoRoutes") + _counter("Udp", "NoPorts") + (int(sixes[1]) if sixes else 0)


def _counter(protocol: str, name: str) -> int:
    rows = [row for row in proc.table("net/snmp") if row[0] == f"{protocol}:"]
    return int(dict(zip(*rows, strict=True))[name])


def is_timeout(line: str) -> bool:
    return bool(TIMEOUT.search(line))


def is_about_surroundings(line: str) -> bool:
    return bool(SURROUNDINGS.search(line))


def missing_connection(lines: Sequence[str], host_ports: Collection[int]) -> str:
    """Names what the pod tried to reach and may reach on the node. `host_ports` have a listener only there."""
    for line in reversed(lines):
        dial = DIAL.search(line)
        if dial and dial[1] == "unix":
            return f"it cannot reach the socket {dial[2]} from a rehearsal"
        if dial and (NO_NETWORK.search(line) or dial[2].rpartition(":")[2] in map(str, host_ports)):
            return f"it cannot reach {dial[2]} from a rehearsal"
        if NO_NETWORK.search(line):
            return "it needs the network, which a rehearsal does not have"
    return ""


def missing_data(lines: Sequence[str]) -> str:
    """A scratch API server has only the roles, resources and namespaces that Kubernetes comes with."""
    if any(map(NO_DATA.search, lines)):
        return "it needs a role or a resource that the scratch API server does not have"
    return ""


def certificate_error(lines: Sequence[str]) -> str:
    """A program retries a handshake that fails, and in the end reports only that time ran out."""
    errors = (BAD_CERTIFICATE.search(line) for line in reversed(lines))
    return next((error[0].strip() for error in errors if error), "")
