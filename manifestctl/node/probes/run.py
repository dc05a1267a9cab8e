"""Runs a manifest's own probes from the host, as the kubelet does: no proxy, and no check of certificates."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from manifestctl.components.addresses import join_address
from manifestctl.errors import describe
from manifestctl.findings import Json
from manifestctl.node.cri import Container, Runtime, RuntimeUnavailable
from manifestctl.node.discovery.address import is_local, node_address
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.health.matching import expand
from manifestctl.node.probes.connection import Deadline, connect, resolve
from manifestctl.node.probes.http import ProbeAnswer, probe_grpc, probe_http
from manifestctl.node.sockets import listeners, port_owner

KINDS = ("startupProbe", "livenessProbe", "readinessProbe")
# The kubelet ignores these fields of a probe unless their feature gate is on.
GATE_OF_FIELD = {"protocol": "H2CContainerProbe", "mode": "GRPCContainerProbeTLS"}


class ProbeResult(NamedTuple):
    """`passed` is None where we could not tell. `impostor` names another process that holds the probe's port.

    `status` is that of the HTTP answer, if one came.
    """

    kind: str
    passed: bool | None
    detail: str
    impostor: str = ""
    status: int | None = None


def run_probes(
    spec: Json, container: Container, address: str, runtime: Runtime, gates: Collection[str] = ()
) -> list[ProbeResult]:
    """Runs each probe in `spec` once against the pod's `address`. An answer from another process is a failure.

    `gates` are the feature gates that are switched on in the kubelet's settings.
    """
    kinds = [kind for kind in KINDS if kind in spec]
    # An API server without etcd lets each of kubeadm's three probes wait for 15 s.
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda kind: _run(kind, spec, container, address, runtime, gates), kinds))


def pod_address(pod: Json, sandbox_id: str, runtime: Runtime, kubelet: Kubelet) -> str:
    """Returns the address that probes without a `host` use, or "" while the pod has none."""
    if not pod["spec"].get("hostNetwork"):
        return runtime.address(sandbox_id)
    # A kubelet without an API server gives such a pod no address, and its probes then go to the loopback device.
    return node_address(kubelet) if kubelet.kubeconfig else "127.0.0.1"


def _run(
    kind: str, spec: Json, container: Container, address: str, runtime: Runtime, gates: Collection[str]
) -> ProbeResult:
    probe = spec[kind]
    seconds = probe.get("timeoutSeconds") or 1
    if "exec" in probe:
        return _exec(kind, spec, container, runtime, seconds)
    handler = next(name for name in CHECKS if name in probe)
    ignored = [field for field, gate in GATE_OF_FIELD.items() if gate not in gates]
    action = {field: value for field, value in probe[handler].items() if field not in ignored}
    host, port = action.get("host") or address, _port_number(action.get("port", 0), spec)
    if not port:
        return _not_run(kind, f"the container has no port named {action.get('port')}")
    if not host:
        return ProbeResult(kind, None, "the pod has no address yet")
    where = join_address(host, port)
    try:
        if container.pid and (host == address or any(map(is_local, resolve(host, Deadline(seconds))))):
            owner = port_owner(container, port, host)
            if owner == "unknown":
                return ProbeResult(kind, None, "the container's process cannot be seen")
            if owner == "other" and (impostor := _impostor(container, port, host, runtime)):
                return ProbeResult(kind, False, f"port {port} is held by {impostor}, not by the pod", impostor)
        passed, detail, status = CHECKS[handler](action, where, Deadline(seconds))
        return ProbeResult(kind, passed, detail, status=status)
    except TimeoutError:
        return ProbeResult(kind, False, f"{where}: timed out")
    except OSError as error:
        return ProbeResult(kind, False, f"{where}: {describe(error)}")
    except ValueError as error:
        return ProbeResult(kind, False, f"{where}: {error}")


def _not_run(kind: str, detail: str) -> ProbeResult:
    """The kubelet discards a probe that cannot be run. A container then stays alive, but never starts or is ready."""
    return ProbeResult(kind, None if kind == "livenessProbe" else False, detail)


def _impostor(container: Container, port: int, host: str, runtime: Runtime) -> str:
    """Names a process outside the pod that holds the port. Another container of the same pod may hold it."""
    pod = [container]
    with suppress(RuntimeUnavailable):
        pod += runtime.containers(container.sandbox_id)
    strangers = (one for one in listeners(port, host, pid=container.pid) if not any(map(one.belongs_to, pod)))
    return next((listener.describe() for listener in strangers), "")


def _port_number(port: int | str, spec: Json) -> int:
    named = {item.get("name"): item.get("containerPort", 0) for item in spec.get("ports", ())}
    return int(named.get(port, port if str(port).isdigit() else 0))


def _exec(kind: str, spec: Json, container: Container, runtime: Runtime, seconds: int) -> ProbeResult:
    # The kubelet fills in `value` as it is written, so a variable that has `valueFrom` is empty here.
    variables = {item["name"]: item.get("value", "") for item in spec.get("env", ())}
    command = [expand(word, variables) for word in spec[kind]["exec"].get("command", ())]
    try:
        code, output = runtime.execute(container.id, command, seconds)
    except RuntimeUnavailable as error:
        if error.code == "DEADLINE_EXCEEDED":
            return ProbeResult(kind, False, "the command timed out")
        if error.code == "UNAVAILABLE":
            return ProbeResult(kind, None, str(error))
        return _not_run(kind, str(error))
    last_line = output.decode(errors="replace").strip().rpartition("\n")[2][:200]
    said = f": {last_line}" if code and last_line else ""
    return ProbeResult(kind, code == 0, f"the command exited with {code}{said}")


def _probe_tcp(_action: Json, where: str, deadline: Deadline) -> ProbeAnswer:
    target = urlsplit(f"//{where}")
    with connect(target.hostname or "", target.port or 0, deadline):
        return ProbeAnswer(True, f"{where} takes connections")


CHECKS = {"httpGet": probe_http, "tcpSocket": _probe_tcp, "grpc": probe_grpc}
