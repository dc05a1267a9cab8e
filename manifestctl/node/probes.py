"""Runs a manifest's own probes from the host, as the kubelet does: no proxy, and no check of certificates."""

import fcntl
import http.client
import socket
import ssl
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from manifestctl.errors import describe
from manifestctl.findings import Json
from manifestctl.node import processes
from manifestctl.node.kubelet import Kubelet
from manifestctl.node.matching import expand, literal_variables
from manifestctl.node.ports import listeners, port_owner
from manifestctl.node.rpc import CallFailed, Channel
from manifestctl.node.runtime import Container, Runtime, RuntimeUnavailable

KINDS = ("startupProbe", "livenessProbe", "readinessProbe")
REDIRECTS = (301, 302, 303, 307, 308)
SERVING = 1
SIOCGIFADDR = 0x8915


class ProbeResult(NamedTuple):
    """`passed` is None where we could not tell. `impostor` names another process that holds the probe's port."""

    kind: str
    passed: bool | None
    detail: str
    impostor: str = ""


def run_probes(spec: Json, container: Container, address: str, runtime: Runtime) -> list[ProbeResult]:
    """Runs each probe in `spec` once against the pod's `address`. An answer from another process is a failure."""
    return [_run(kind, spec, container, address, runtime) for kind in KINDS if kind in spec]


def pod_address(pod: Json, sandbox_id: str, runtime: Runtime, kubelet: Kubelet) -> str:
    """Returns the address that probes without a `host` use, or "" while the pod has none."""
    return node_address(kubelet) if pod["spec"].get("hostNetwork") else runtime.address(sandbox_id)


def node_address(kubelet: Kubelet) -> str:
    """Finds the node's address as the kubelet does: from --node-ip, the node's name, then the default route."""
    with suppress(ValueError):
        if not ip_address(kubelet.node_ip).is_unspecified:
            return kubelet.node_ip
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        with suppress(OSError, UnicodeError):
            if not (address := socket.gethostbyname(kubelet.node_name)).startswith("127."):
                handle.bind((address, 0))
                return address
        for route in map(str.split, processes.read("self", "net/route").splitlines()):
            if route[1] == "00000000":
                with suppress(OSError):
                    return socket.inet_ntoa(fcntl.ioctl(handle, SIOCGIFADDR, route[0].encode().ljust(40, b"\0"))[20:24])
    return "127.0.0.1"


def _run(kind: str, spec: Json, container: Container, address: str, runtime: Runtime) -> ProbeResult:
    probe = spec[kind]
    seconds = probe.get("timeoutSeconds") or 1
    if "exec" in probe:
        command = [expand(word, literal_variables(spec)) for word in probe["exec"].get("command", ())]
        return ProbeResult(kind, *_exec(command, container, runtime, seconds))
    handler = next(name for name in CHECKS if name in probe)
    action = probe[handler]
    host, port = action.get("host") or address, _port_number(action.get("port", 0), spec)
    if not port:
        return ProbeResult(kind, False, f"the container has no port named {action.get('port')}")
    if not host:
        return ProbeResult(kind, None, "the pod has no address yet")
    if container.pid and (host == address or _is_local(host)):
        owner = port_owner(container, port, host)
        if owner == "unknown":
            return ProbeResult(kind, None, "the container's process cannot be seen")
        if owner == "other" and (impostor := _impostor(container, port, host, runtime)):
            return ProbeResult(kind, False, f"port {port} is held by {impostor}, not by the pod", impostor)
    where = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        return ProbeResult(kind, *CHECKS[handler](action, where, seconds))
    except OSError as error:
        return ProbeResult(kind, False, f"{where}: {describe(error)}")
    except (http.client.HTTPException, ValueError, CallFailed) as error:
        return ProbeResult(kind, False, f"{where}: {error}")


def _impostor(container: Container, port: int, host: str, runtime: Runtime) -> str:
    """Names a process outside the pod that holds the port. Another container of the same pod may hold it."""
    pod = [container]
    with suppress(RuntimeUnavailable):
        pod += runtime.containers(container.sandbox_id)
    strangers = (one for one in listeners(port, host, pid=container.pid) if not any(map(one.belongs_to, pod)))
    return next((listener.describe() for listener in strangers), "")


def _is_local(host: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as handle:
            handle.bind((host, 0))
    except OSError:
        return False
    return True


def _port_number(port: int | str, spec: Json) -> int:
    named = {item.get("name"): item.get("containerPort", 0) for item in spec.get("ports", ())}
    return int(named.get(port, port if str(port).isdigit() else 0))


def _exec(command: list[str], container: Container, runtime: Runtime, seconds: int) -> tuple[bool | None, str]:
    try:
        code, output = runtime.execute(container.id, command, seconds)
    except RuntimeUnavailable as error:
        return None if error.code == "UNAVAILABLE" else False, str(error)
    last_line = output.decode(errors="replace").strip().rpartition("\n")[2][:200]
    return code == 0, f"the command exited with {code}" + (f": {last_line}" if code and last_line else "")


def _tcp(_action: Json, where: str, seconds: float) -> tuple[bool, str]:
    target = urlsplit(f"//{where}")
    socket.create_connection((target.hostname, target.port or 0), seconds).close()
    return True, f"{where} takes connections"


def _grpc(action: Json, where: str, seconds: float) -> tuple[bool, str]:
    with closing(Channel(where)) as channel:
        service = action.get("service", "")
        answer = channel.call("/grpc.health.v1.Health/Check", "HealthQuery", "HealthAnswer", seconds, service=service)
    return answer.status == SERVING, f"{where} is {'' if answer.status == SERVING else 'not '}serving"


def _http(action: Json, where: str, seconds: float) -> tuple[bool, str]:
    url = f"{action.get('scheme', 'HTTP').lower()}://{where}/{action.get('path', '').removeprefix('/')}"
    given = {header["name"].title(): header.get("value", "") for header in action.get("httpHeaders", ())}
    headers = {"User-Agent": "kube-probe/manifestctl", "Accept": "*/*", **given}
    for _ in range(10):
        status, location = _get(url, headers, seconds)
        following = urljoin(url, location)
        # A redirect to another host is not followed, and passes.
        if status not in REDIRECTS or not location or urlsplit(following).hostname != urlsplit(url).hostname:
            return 200 <= status < 400, f"{url} answers {status}"
        url = following
    return False, f"{url} redirects without end"


def _get(url: str, headers: dict[str, str], seconds: float) -> tuple[int, str]:
    target = urlsplit(url)
    if target.scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection: http.client.HTTPConnection = http.client.HTTPSConnection(
            target.netloc, timeout=seconds, context=context
        )
    else:
        connection = http.client.HTTPConnection(target.netloc, timeout=seconds)
    with closing(connection):
        path = quote(f"{target.path}?{target.query}".removesuffix("?"), safe="%/:?=&@!$'()*+,;[]")
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.getheader("Location", "")


CHECKS = {"httpGet": _http, "tcpSocket": _tcp, "grpc": _grpc}
