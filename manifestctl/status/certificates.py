"""Finds the certificates of the node that have ended or end soon: the pods', the kubelet's and the administrators'."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from manifestctl.checking.file import FileReport
from manifestctl.checking.hosts import NodeHost
from manifestctl.components import pem
from manifestctl.components.addresses import split_address
from manifestctl.components.api_server import ApiServer
from manifestctl.components.component import Component
from manifestctl.components.controllers import Elected
from manifestctl.components.etcd import Etcd
from manifestctl.components.kubeconfig import current_context
from manifestctl.components.programs import components_of
from manifestctl.findings import AddCertificateName, FieldPath, Finding, Severity
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.files import read_bytes, read_mapping
from manifestctl.node.health.judge import UP, HealthState
from manifestctl.node.node import ADMIN_FILES
from manifestctl.rules.certificates.sources import read_connection
from manifestctl.rules.certificates.validity import WARNING_DAYS, date, kubeadm_name
from manifestctl.status.host_files import Expiry
from manifestctl.status.pod_status import Fault, PodStatus

EXPIRED, EXPIRING, KUBELET_EXPIRED = "certificate-expired", "certificate-expiring", "kubelet-certificate-expired"
KUBELET_STEP = "`manifestctl explain kubelet-certificate-expired` has the steps"
# A kubelet renews a certificate before this share of its period is left, however short the period is.
ROTATION_MARGIN = 0.1


class HeldCertificate(NamedTuple):
    """`path` is the file that holds it, at `field` if that is a kubeconfig."""

    path: str
    starts: float
    ends: float
    field: FieldPath = ()


def client_certificate(kubeconfig: str) -> HeldCertificate | None:
    """Returns the certificate of the kubeconfig's current user, which is embedded or in a file of the host."""
    if (connection := read_connection(kubeconfig, (), NodeHost())) and connection.certificate:
        return _first(*connection.certificate)
    user = current_context(read_mapping(kubeconfig) or {}).user
    if user and isinstance(name := user.settings.get("client-certificate"), str):
        path = os.path.join(os.path.dirname(kubeconfig), name)
        return _first(path, read_bytes(path))
    return None


def has_expired(kubeconfig: str, now: float) -> bool:
    return (held := client_certificate(kubeconfig)) is not None and held.ends < now


def _first(path: str, content: bytes | None, field: FieldPath = ()) -> HeldCertificate | None:
    certificate = next(iter(pem.certificates(content or b"")), None)
    return certificate and HeldCertificate(path, certificate.starts, certificate.ends, field)


def _stored(kubelet: Kubelet, use: str) -> HeldCertificate | None:
    path = os.path.join(kubelet.cert_dir, f"kubelet-{use}-current.pem")
    return _first(path, read_bytes(path)) if kubelet.cert_dir else None


def _serving(kubelet: Kubelet) -> HeldCertificate | None:
    """The self-signed kubelet.crt is left out: nothing verifies it, and most have expired without harm."""
    return _stored(kubelet, "server") if kubelet.requests_serving_certificate else None


def _administrators(kubelet: Kubelet) -> list[HeldCertificate]:
    paths = (os.path.join(os.path.dirname(kubelet.directory), name) for name in ADMIN_FILES if kubelet.directory)
    return list(filter(None, map(client_certificate, paths)))


def node_expiries(kubelet: Kubelet) -> list[Expiry]:
    """Lists the certificates that are in use on the node, though by no pod."""
    held = [client_certificate(kubelet.kubeconfig), _serving(kubelet), *_administrators(kubelet)]
    return [Expiry(one.ends, one.path) for one in held if one]


def certificate_faults(kubelet: Kubelet, reports: Iterable[FileReport], now: float) -> list[Fault]:
    """Names each certificate once, and makes one fault of all that one command renews."""
    of_pods = (one for report in reports for one in report.findings if one.rule in (EXPIRED, EXPIRING))
    by_place: dict[object, Finding] = {}
    for finding in sorted([*of_pods, *_of_administrators(kubelet, now)], key=lambda one: one.severity != "error"):
        by_place.setdefault((finding.path, finding.field), finding)
    faults = []
    for rule in (EXPIRED, EXPIRING):
        found = [finding for finding in by_place.values() if finding.rule == rule]
        together = [finding for finding in found if kubeadm_name(finding.path, finding.field)]
        if len(together) > 1:
            faults.append(_renewed_together(together, has_expired(kubelet.kubeconfig, now)))
        faults += [Fault(one, (), (one.path,)) for one in found if len(together) < 2 or one not in together]
    return [*faults, *map(Fault, _of_kubelet(kubelet, now))]


def _renewed_together(findings: Sequence[Finding], with_kubelet: bool) -> Fault:
    first = findings[0]
    when = "have expired" if first.rule == EXPIRED else f"expire within {WARNING_DAYS} days"
    # A kubelet that has started with an expired certificate stops no pod.
    between = " renew the kubelet's," if with_kubelet else ""
    fix = f"run `kubeadm certs renew all`,{between} then `manifestctl restart --stale`"
    if any(os.path.basename(finding.path) in ADMIN_FILES for finding in findings):
        fix += ", and replace any copy of admin.conf, such as ~/.kube/config"
    finding = Finding(first.rule, first.severity, f"{len(findings)} of kubeadm's certificates {when}", fix=fix)
    paths = tuple(one.path for one in findings)
    return Fault(finding._replace(path=os.path.commonpath(paths)), tuple(one.message for one in findings), paths)


def _ending(held: HeldCertificate, what: str, now: float, margin: float = WARNING_DAYS * 86400) -> Finding | None:
    if held.ends - now >= margin:
        return None
    rule, verb = (EXPIRED, "expired") if held.ends < now else (EXPIRING, "expires")
    return Finding(rule, "warning", f"{what} {held.path} {verb} on {date(held.ends)}", held.field, path=held.path)


def _of_administrators(kubelet: Kubelet, now: float) -> Iterator[Finding]:
    for held in _administrators(kubelet):
        if finding := _ending(held, "the client certificate in", now):
            name = kubeadm_name(held.path)
            fix = f"renew it with `kubeadm certs renew {name}`, and replace any copy of it" if name else "renew it"
            yield finding._replace(fix=fix, effect=_from_then(finding, "the API server refuses kubectl with it"))


def _from_then(finding: Finding, effect: str) -> str:
    return effect if finding.rule == EXPIRED else f"from then on {effect}"


def _of_kubelet(kubelet: Kubelet, now: float) -> Iterator[Finding]:
    def ending(held: HeldCertificate | None, use: str) -> Finding | None:
        margin = min(WARNING_DAYS * 86400, (held.ends - held.starts) * ROTATION_MARGIN) if held else 0
        return held and _ending(held, f"the kubelet's {use} certificate in", now, margin)

    if finding := ending(client_certificate(kubelet.kubeconfig), "client"):
        severity: Severity = "error" if finding.rule == EXPIRED else "warning"
        fix, effect = _kubelet_renewal(kubelet), "the API server refuses the kubelet, so the node turns NotReady"
        # A kubelet that rotates its certificate prefers its store, whatever the kubeconfig holds.
        if (stored := _stored(kubelet, "client")) and not ending(stored, "client"):
            severity, effect = "warning", "a kubelet with --bootstrap-kubeconfig may not start again"
            fix = f"in {kubelet.kubeconfig}, name {stored.path} as client-certificate and client-key instead"
        rule = KUBELET_EXPIRED if finding.rule == EXPIRED else EXPIRING
        yield finding._replace(rule=rule, severity=severity, fix=fix, effect=_from_then(finding, effect))
    if finding := ending(_serving(kubelet), "serving"):
        fix = "approve the kubelet's request: see `kubectl get csr`"
        yield finding._replace(fix=fix, effect=_from_then(finding, "kubectl logs and exec fail on this node"))


def _kubelet_renewal(kubelet: Kubelet) -> str:
    restart = f"`{shlex.join(kubelet.restart_command)}`"
    if kubelet.distribution != "kubeadm":
        return f"have {kubelet.distribution} issue a new one, then run {restart}"
    command = f"kubeadm kubeconfig user --org system:nodes --client-name system:node:{kubelet.node_name} --config FILE"
    return (
        f"`kubeadm certs renew` does not cover it. Replace {kubelet.kubeconfig} with the output of `{command}`,"
        f" and run {restart} once the API server answers. {KUBELET_STEP}"
    )


def with_certificate_faults(
    pods: Sequence[PodStatus], reports: Sequence[FileReport], faults: Sequence[Fault], now: float
) -> list[PodStatus]:
    """Gives each control-plane pod that is down the fault of a certificate that it cannot work without."""
    members = [member for pod in pods if (member := Etcd.of(pod.spec or {}, read_bytes))]
    # These do not get as far as their certificates.
    broken = {report.name for report in reports if any(finding.prevents_start for finding in report.findings)}

    def causes(component: Component) -> Iterator[Fault]:
        expired = {held.path for held in _needed(component, members) if held and held.ends < now}
        yield from (one for one in faults if one.finding.rule == EXPIRED and not expired.isdisjoint(one.paths))
        if isinstance(component, Elected) and (master := split_address(component.setting("master") or "")):
            errors = (one for report in reports for one in report.findings if one.severity == "error")
            yield from (
                Fault(one)
                for one in errors
                if isinstance(one.remedy, AddCertificateName) and one.remedy.host == master[1]
            )

    def explained(pod: PodStatus) -> PodStatus:
        if pod.fault or pod.file in broken or pod.state in (*UP, HealthState.UNKNOWN, HealthState.PENDING):
            return pod
        found = (fault for component in components_of(pod.spec or {}, read_bytes) for fault in causes(component))
        return pod._replace(fault=next(found, None))

    return list(map(explained, pods))


def _needed(component: Component, members: Sequence[Etcd]) -> list[HeldCertificate | None]:
    def named(owner: Component, flag: str) -> HeldCertificate | None:
        return _first(owner.host_path(flag), owner.file(flag))

    if isinstance(component, Elected):
        return [client_certificate(component.host_path("kubeconfig"))]
    if isinstance(component, ApiServer):
        served = [named(member, "cert-file") for member in members if component.uses_only(member)]
        return [named(component, "tls-cert-file"), named(component, "etcd-certfile"), *served]
    has_peers = isinstance(component, Etcd) and len(component.initial_members) > 1
    return [named(component, "peer-cert-file")] if has_peers else []
