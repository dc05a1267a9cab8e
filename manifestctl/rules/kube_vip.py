"""Checks kube-vip, which gives a control plane its shared address, for what it needs as a static pod."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from manifestctl.components.addresses import canonical, split_address
from manifestctl.components.component import mapping_in
from manifestctl.components.forms import ip_version
from manifestctl.components.kubeconfig import current_context
from manifestctl.findings import AddHostAlias, FieldPath, Finding, Json, quoted, start_failure
from manifestctl.pod.command_line import FALSE, TRUE
from manifestctl.pod.launch import image_name
from manifestctl.pod.mounts import Mounts
from manifestctl.rules.subject import Subject

KUBECONFIG = "/etc/kubernetes/admin.conf"
HOME_KUBECONFIGS = ("/.kube/config", "/root/.kube/config")
# With one of these, kube-vip finds the API server in another way.
OTHER_KUBECONFIG = ("k8s_config_file", "KUBERNETES_SERVICE_HOST", "HOME", "config_file")
OTHER_ADDRESS = ("kubernetes_addr", "cp_detect", "k8s_config_file", "config_file")
SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
VERSION = re.compile(r":v?(\d{1,3})\.(\d{1,3})\.(\d{1,3})(?:@.*)?$")


class KubeVip(NamedTuple):
    """One container. `settings` are its variables, each with the field of its value."""

    field: FieldPath
    container: Json
    settings: dict[str, tuple[FieldPath, str]]

    def value(self, name: str) -> str:
        return self.settings[name][1] if name in self.settings else ""

    @property
    def version(self) -> tuple[int, ...]:
        """It is empty where the image's tag is no release."""
        return tuple(map(int, tag.groups())) if (tag := VERSION.search(self.container.get("image", ""))) else ()

    @property
    def is_plain(self) -> bool:
        """Whether it runs as `manager` and is set up by its variables alone."""
        words = [*self.container.get("command", ())[1:], *self.container.get("args", ())]
        return words == ["manager"] and "envFrom" not in self.container


def instances(pod: Json) -> Iterator[KubeVip]:
    for index, container in enumerate(pod["spec"].get("containers", ())):
        if image_name(container) in ("kube-vip", "kube-vip-iptables"):
            field: FieldPath = ("spec", "containers", index)
            entries = enumerate(container.get("env", ()))
            settings = {
                one.get("name", ""): ((*field, "env", at, "value"), one.get("value", "")) for at, one in entries
            }
            yield KubeVip(field, container, settings)


def faults(subject: Subject) -> Iterator[Finding]:
    for vip in instances(subject.pod):
        yield from _interfaces(subject, vip)
        if vip.is_plain:
            yield from _api_access(subject, vip)
            yield from _without_control_plane(subject, vip)
            yield from _dials_own_address(subject, vip)


def virtual_addresses(pod: Json) -> Iterator[tuple[FieldPath, str]]:
    """Yields the IP addresses that kube-vip holds for the API server."""
    for vip in instances(pod):
        field, written = vip.settings.get("address") or vip.settings.get("vip_address") or ((), "")
        if vip.value("cp_enable") in TRUE:
            yield from ((field, one) for one in map(canonical, written.split(",")) if ip_version(one))


def _interfaces(subject: Subject, vip: KubeVip) -> Iterator[Finding]:
    present = subject.host.interfaces() if subject.pod["spec"].get("hostNetwork") else None
    for name in ("vip_interface", "vip_servicesinterface"):
        value = vip.value(name)
        # In WireGuard mode, kube-vip makes the interface itself.
        if (
            present
            and value not in ("", "auto", *present)
            and "$" not in value
            and vip.value("vip_wireguard") not in TRUE
        ):
            message = f"{name} names {quoted(value)}, but this node's interfaces are {', '.join(sorted(present)[:12])}"
            fix = "name one of them, or remove the variable"
            yield start_failure("interface-absent", message, vip.settings[name][0], fix, "kube-vip exits at start")


def _api_access(subject: Subject, vip: KubeVip) -> Iterator[Finding]:
    mounts = Mounts(subject.pod, vip.container)
    if not mounts.covering(KUBECONFIG):
        if not any(map(mounts.covering, HOME_KUBECONFIGS)) and vip.settings.keys().isdisjoint(OTHER_KUBECONFIG):
            message = f"kube-vip has no kubeconfig at {KUBECONFIG}, and a static pod gets no service account token"
            fix = f"mount {KUBECONFIG} from the node"
            yield start_failure("kube-vip-access", message, vip.field, fix, "kube-vip exits at start")
        return
    aliases = {name for alias in subject.pod["spec"].get("hostAliases", ()) for name in alias.get("hostnames", ())}
    has_address = any(vip.value(name) not in ("", *FALSE) for name in OTHER_ADDRESS) or mounts.covering("/etc/hosts")
    if vip.value("cp_enable") not in TRUE or "kubernetes" in aliases or has_address:
        return
    # Under hostNetwork, the pod's /etc/hosts starts as a copy of the node's.
    if b"kubernetes" not in (subject.host.read("/etc/hosts") or b"").split():
        yield Finding(
            "kube-vip-access",
            "warning",
            "kube-vip calls the API server by the name kubernetes, and no entry of hostAliases maps that",
            vip.field,
            "add hostAliases: [{ip: 127.0.0.1, hostnames: [kubernetes]}]",
            "unless the node resolves the name, kube-vip never gets its lease, and the address stays down",
            remedy=AddHostAlias("kubernetes"),
        )


def _without_control_plane(subject: Subject, vip: KubeVip) -> Iterator[Finding]:
    if vip.value("cp_enable") not in ("", *FALSE) or "config_file" in vip.settings:
        return
    field, fix = (
        vip.settings.get("cp_enable", (vip.field,))[0],
        "set cp_enable to true, and cp_namespace to kube-system",
    )
    is_arp = vip.value("vip_arp") in TRUE and vip.value("bgp_enable") in ("", *FALSE)
    if (0, 3) < vip.version < (0, 5) and is_arp and not Mounts(subject.pod, vip.container).covering(SERVICE_ACCOUNT):
        message = (
            "without cp_enable, this kube-vip takes its namespace from a service account, and a static pod has none"
        )
        yield start_failure(
            "kube-vip-access", message, field, f"{fix}; or use v0.5.0 or later", "kube-vip exits at start"
        )
    elif (vip.value("address") or vip.value("vip_address")) and vip.value("svc_enable") in ("", *FALSE):
        message = "kube-vip is given an address, but neither cp_enable nor svc_enable"
        yield Finding("kube-vip-access", "warning", message, field, fix, "it does not hold the address")


def _dials_own_address(subject: Subject, vip: KubeVip) -> Iterator[Finding]:
    """v1.2.2 alone takes the server of its kubeconfig as it is, where the others put this node in its place."""
    if vip.version != (1, 2, 2) or vip.value("kubernetes_addr") or vip.value("cp_enable") not in TRUE:
        return
    path = Mounts(subject.pod, vip.container).host_path(vip.value("k8s_config_file") or KUBECONFIG)
    cluster = current_context(mapping_in(subject.host.read(path) if path else None) or {}).cluster
    server = split_address(str(cluster.settings.get("server"))) if cluster else None
    own = {canonical(one) for one in (vip.value("address") or vip.value("vip_address")).split(",")}
    if server and canonical(server[1]) in own:
        yield Finding(
            "kube-vip-access",
            "error",
            f"kube-vip v1.2.2 calls the API server at {server[1]}, the address that it is to hold itself",
            (*vip.field, "image"),
            "use v1.2.3, or set kubernetes_addr to this node's API server",
            "when the leader goes, no other can take its lease, and the address stays down",
        )
