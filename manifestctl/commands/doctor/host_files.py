"""Diagnoses pods that run with outdated files, and a kube-vip whose kubeconfig has no rights yet."""

import os
from collections.abc import Iterator, Sequence

from manifestctl.commands.doctor.diagnosis import Diagnosis
from manifestctl.components.forms import is_digits
from manifestctl.findings import Finding
from manifestctl.node.kube_api.client import ApiUnreachable, api_get, read_kubeconfig
from manifestctl.pod.command_line import TRUE
from manifestctl.pod.mounts import Mounts
from manifestctl.rules import kube_vip
from manifestctl.status.pod_status import PodStatus

LEASE = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}"


def stale_files(directory: str, pods: Sequence[PodStatus]) -> Iterator[Diagnosis]:
    for pod in pods:
        if pod.stale and pod.file and pod.pod:
            message = f"{pod.pod} was started before {', '.join(pod.stale)} changed"
            fix = f"manifestctl restart {pod.pod.partition('/')[2]}"
            finding = Finding("stale-file", "warning", message, (), fix, "it goes on with the old content")
            yield Diagnosis(os.path.join(directory, pod.file), finding)


def kube_vip_rights(directory: str, pods: Sequence[PodStatus]) -> Iterator[Diagnosis]:
    """Asks this node's API server for kube-vip's lease, with kube-vip's own kubeconfig."""
    for pod in pods:
        for vip in kube_vip.instances(pod.spec) if pod.spec else ():
            path = Mounts(pod.spec or {}, vip.container).host_path(kube_vip.KUBECONFIG)
            if path and vip.is_plain and _is_forbidden(vip, path):
                finding = Finding(
                    "kube-vip-access",
                    "error",
                    f"the API server forbids the user of {path} to read kube-vip's lease",
                    fix="on the first node, mount super-admin.conf in its place until `kubeadm init` has ended",
                    effect="kube-vip never leads, so the shared address stays down",
                )
                yield Diagnosis(os.path.join(directory, pod.file or ""), finding)


def _is_forbidden(vip: kube_vip.KubeVip, path: str) -> bool:
    kubeconfig, port = read_kubeconfig(path), vip.value("port") or "6443"
    is_elected = vip.value("cp_enable") in TRUE and vip.value("vip_leaderelection") in TRUE
    if not (kubeconfig and kubeconfig.has_credentials and is_elected and is_digits(port) and int(port) < 65536):
        return False
    lease = LEASE.format(vip.value("cp_namespace") or "kube-system", vip.value("vip_leasename") or "plndr-cp-lock")
    try:
        return api_get(kubeconfig, lease, via=("127.0.0.1", int(port))).status == 403
    except ApiUnreachable:
        return False
