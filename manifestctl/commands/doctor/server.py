"""Whether the kubelet's API server answers, and is new enough for it."""

import re
from collections.abc import Iterator, Sequence

from manifestctl.commands.doctor.diagnosis import Diagnosis, diagnose
from manifestctl.components.api_server import ApiServer
from manifestctl.findings import Severity
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.kube_api.queries import ServerVersion, server_version
from manifestctl.status.pod_status import PodStatus

# Each connection through a load balancer may reach another server.
ASKED_TIMES = 3
SELECTS_BY_CLUSTER_IP = 31


def api_server(kubelet: Kubelet, pods: Sequence[PodStatus]) -> Iterator[Diagnosis]:
    server = server_version(kubelet)
    if server and server.trouble:
        message, evidence = "the kubelet's API server does not answer", f"{server.url}: {server.trouble}"
        yield diagnose(kubelet.kubeconfig, "api-server-unreachable", "warning", message, evidence)
    answers = [server, *(server_version(kubelet) for _ in range(1, ASKED_TIMES))] if server and server.version else []
    yield from _skew(kubelet, [answer for answer in answers if answer], pods)


def _skew(kubelet: Kubelet, answers: Sequence[ServerVersion], pods: Sequence[PodStatus]) -> Iterator[Diagnosis]:
    ours = _minor(kubelet.version)
    served = {f"{answer.url} answers as {answer.version}": _minor(answer.version) for answer in answers}
    older = {text: minor for text, minor in {**served, **dict(_images(pods))}.items() if 0 < minor < ours}
    if not older or not kubelet.kubeconfig:
        return
    oldest = min(older.values())
    rule = "api-server-too-old" if oldest < SELECTS_BY_CLUSTER_IP <= ours else "kubelet-newer-than-server"
    # The manifest's server may not be one that this kubelet reaches.
    is_spared = bool(served) and not older.keys() & served.keys()
    severity: Severity = "error" if rule == "api-server-too-old" and not is_spared else "warning"
    message = f"the kubelet is {kubelet.version}, and the API server only 1.{oldest}"
    yield diagnose(kubelet.kubeconfig, rule, severity, message, *{**served, **older})


def _images(pods: Sequence[PodStatus]) -> Iterator[tuple[str, int]]:
    for pod in pods:
        if (server := ApiServer.of(pod.spec or {})) and server.line.build:
            yield f"{pod.file} runs {server.line.container['image']}", server.line.build.version[1]


def _minor(version: str) -> int:
    match = re.match(r"v?1\.([0-9]{1,4})", version)
    return int(match[1]) if match else 0
