"""Finds probes that cannot succeed, given where and how the flags make the program listen."""

from collections.abc import Iterator
from typing import NamedTuple

from manifestctl.components import forms
from manifestctl.components.addresses import EVERYWHERE, Listener, is_loopback
from manifestctl.components.kubeadm import CLUSTER_INFO, PODS
from manifestctl.findings import AddFlag, ChangeProbe, FieldPath, Finding, Json, Remedy
from manifestctl.pod.command_line import FALSE
from manifestctl.rules.control_plane.inspection import Inspection

# The first patch of each old etcd that serves /livez and /readyz.
ETCD_LIVEZ = {(3, 4): 29, (3, 5): 11}
# The first release that takes an anonymous block without a feature gate.
ANONYMOUS_BLOCK = (1, 32)
USE_RBAC = "use --authorization-mode=Node,RBAC, or tcpSocket probes"
# The flags that can put a program out of a probe's reach, by the probe's field.
PROBED_FLAGS = {
    "host": ("bind-address", "listen-metrics-urls"),
    "port": ("secure-port", "listen-metrics-urls"),
    "path": ("anonymous-auth", "authorization-mode"),
}


class ProbeFault(NamedTuple):
    """Why a probe cannot succeed. `key` is the probe's field that is wrong."""

    key: str
    problem: str
    fix: str
    remedy: Remedy | None = None


def probes(inspection: Inspection) -> Iterator[Finding]:
    """Probes that share a fault share a finding."""
    line, listeners = inspection.line, inspection.listeners
    found: dict[ProbeFault, list[FieldPath]] = {}
    for name in ("startupProbe", "livenessProbe", "readinessProbe") if listeners else ():
        probe = line.container.get(name, {})
        for kind in ("httpGet", "tcpSocket"):
            if (action := probe.get(kind)) and (
                fault := _fault(inspection, action, listeners, is_http=kind == "httpGet")
            ):
                found.setdefault(fault, []).append((*line.field, name, kind, fault.key))
    for fault, fields in found.items():
        names = [str(field[3]) for field in fields]
        message = f"{', '.join(names[:-2] + [' and '.join(names[-2:])])} cannot succeed: {fault.problem}"
        effect = f"{inspection.program} starts, and the kubelet then kills it again and again"
        finding = Finding("probe-mismatch", "error", message, fields[0], fault.fix, effect)
        if names == ["readinessProbe"]:
            finding = finding._replace(severity="warning", effect="the pod never becomes ready")
        yield finding._replace(remedy=fault.remedy, flags=PROBED_FLAGS.get(fault.key, ()))


def _fault(inspection: Inspection, action: Json, listeners: list[Listener], is_http: bool) -> ProbeFault | None:
    port, host = port_number(inspection.line.container, action.get("port")), action.get("host", "")
    at_port = [listener for listener in listeners if listener.port == port]
    if port is None or (not at_port and _may_be_another_server(inspection, port, host)):
        return None
    if not at_port:
        return _wrong_port(inspection, action["port"], port, listeners[0])
    reached = [listener for listener in at_port if _reaches(host, listener.host)]
    if not reached:
        problem = f"{inspection.program} listens on {at_port[0].host}, not on {host or 'the address of the pod'}"
        return ProbeFault(
            "host", problem, f"set the host to {at_port[0].host}, or listen on 0.0.0.0", ChangeProbe("host")
        )
    scheme = action.get("scheme", "HTTP").lower()
    if is_http and all(listener.scheme != scheme for listener in reached):
        served = reached[0].scheme.upper()
        problem = f"port {port} speaks {served}, not {scheme.upper()}"
        return ProbeFault("scheme", problem, f"set the scheme to {served}", ChangeProbe("scheme"))
    return _refusal(inspection, action, reached[0]) if is_http else None


def port_number(container: Json, port: object) -> int | None:
    for entry in container.get("ports", ()):
        if isinstance(port, str) and entry.get("name") == port:
            port = entry.get("containerPort")
    return port if isinstance(port, int) else None


def _may_be_another_server(inspection: Inspection, port: int, host: str) -> bool:
    """A sidecar may answer for the program, and so may a load balancer at another address."""
    has_sidecar = len(inspection.subject.containers) > 1 and port != PODS[inspection.program].probe_port
    advertised = inspection.line.value("advertise-address")
    return has_sidecar or (advertised is not None and host not in ("", advertised) and not is_loopback(host))


def _wrong_port(inspection: Inspection, written: object, port: int, listener: Listener) -> ProbeFault:
    if listener.port == 0:
        return ProbeFault("port", f"--{listener.flag}=0 turns the server off", "remove the flag, or the probes")
    if inspection.program == "etcd" and not inspection.line.value("listen-metrics-urls"):
        flag = AddFlag("listen-metrics-urls", f"http://127.0.0.1:{port}")
        return ProbeFault("port", f"etcd does not listen on port {port}", f"add --{flag.name}={flag.value}", flag)
    problem = f"{inspection.program} listens on port {listener.port} (--{listener.flag}), not on {port}"
    place = f"the containerPort named {written}" if isinstance(written, str) else "the port of each probe"
    return ProbeFault("port", problem, f"set {place} to {listener.port}", ChangeProbe("port"))


def _reaches(host: str, bound: str) -> bool:
    """Whether the probe's host reaches the listener. Of names, only loopback can be told from the rest."""
    host, bound = "127.0.0.1" if host == "0.0.0.0" else host, bound.strip()
    if bound in EVERYWHERE or host == bound:
        return True
    if forms.ip_version(host) == 4 and forms.ip_version(bound):
        return False
    is_name = host not in ("", "localhost") and not forms.ip_version(host)
    return is_name or is_loopback(host) == is_loopback(bound)


def _refusal(inspection: Inspection, action: Json, listener: Listener) -> ProbeFault | None:
    """Finds why a server that the probe reaches would turn it away."""
    line, path = inspection.line, action.get("path", "/").partition("?")[0]
    if inspection.program == "etcd":
        return _etcd_refusal(inspection, path, listener)
    for header in action.get("httpHeaders", ()):
        if header.get("name", "").lower() == "authorization":
            return None
    if line.value("anonymous-auth") in FALSE:
        return ProbeFault("path", "with --anonymous-auth=false the answer is 401", _anonymous_fix(inspection))
    if (anonymous := inspection.configs.get("authentication-config", {}).get("anonymous")) is not None:
        allowed = [(condition or {}).get("path") for condition in anonymous.get("conditions") or ()]
        if not anonymous.get("enabled") or (allowed and path not in allowed):
            problem = f"the authentication config lets no anonymous request in at {path}, so the answer is 401"
            return ProbeFault("path", problem, f"in its anonymous block, set enabled: true and a condition for {path}")
    modes = inspection.component.items("authorization-mode") or ()
    if "AlwaysAllow" in modes:
        return ProbeFault("path", "the mode AlwaysAllow turns anonymous requests off, so the answer is 401", USE_RBAC)
    authorizers = inspection.configs.get("authorization-config", {}).get("authorizers", ())
    if authorizers and {authorizer["type"] for authorizer in authorizers} <= {"Node", "AlwaysDeny"}:
        problem = "no authorizer lets an anonymous request in, so the answer is 403"
        return ProbeFault("path", problem, "add RBAC to the authorization config, or use tcpSocket probes")
    if modes and {*modes} <= {"Node", "AlwaysDeny"}:
        return ProbeFault("path", "no authorization mode lets an anonymous request in, so the answer is 403", USE_RBAC)
    return None


def _anonymous_fix(inspection: Inspection) -> str:
    """The API server exits where the flag stands beside an anonymous block, so the flag has to go."""
    if inspection.program != "kube-apiserver" or () < inspection.table.version < ANONYMOUS_BLOCK:
        return "remove --anonymous-auth, or use tcpSocket probes"
    return (
        "remove --anonymous-auth, and allow only the probes' paths in the anonymous block of an "
        f"--authentication-config, with {CLUSTER_INFO} for kubeadm join; or use tcpSocket probes"
    )


def _etcd_refusal(inspection: Inspection, path: str, listener: Listener) -> ProbeFault | None:
    build = inspection.line.build
    if (
        listener.scheme == "https"
        and listener.flag != "listen-peer-urls"
        and inspection.component.is_on("client-cert-auth")
    ):
        return ProbeFault(
            "port", f"port {listener.port} wants a client certificate", "probe an http URL of --listen-metrics-urls"
        )
    if build and path in ("/livez", "/readyz") and build.patch < ETCD_LIVEZ.get(build.version, 0):
        problem = f"{inspection.label} has neither /livez nor /readyz"
        return ProbeFault("path", problem, "set the paths to /health", ChangeProbe("path"))
    return None
