"""Reads from this node's API server when it last reloaded each config, and whether that worked."""

import re
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.node.components import api_server_address
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.kube_api.client import ApiUnreachable, api_get
from manifestctl.node.kube_api.kubeconfig import read_kubeconfig
from manifestctl.node.kube_api.users import admin_kubeconfigs

SECONDS = 15.0
# The flags whose reloads the server reports, by the word that its metrics use.
REPORTED = {
    "encryption": "encryption-provider-config",
    "authentication": "authentication-config",
    "authorization": "authorization-config",
}
METRIC = re.compile(
    rb"^apiserver_(\w+)_config_controller_automatic_reload_last_timestamp_seconds"
    rb'\{[^}\n]*status="(\w+)"[^}\n]*\} (\d[\d.]*(?:e\+\d+)?)$',
    re.MULTILINE,
)


class Reload(NamedTuple):
    time: float
    has_worked: bool


def last_reloads(pod: Json, kubelet: Kubelet) -> dict[str, Reload] | None:
    """Returns the last reload for each flag that has had one, or None where the metrics cannot be read."""
    address = api_server_address(pod)
    for kubeconfig in filter(None, map(read_kubeconfig, admin_kubeconfigs(kubelet) if address else ())):
        try:
            answer = api_get(kubeconfig, "/metrics", SECONDS, via=address)
        except ApiUnreachable:
            continue
        if answer.status == 200:
            found = sorted((float(time), word.decode(), status) for word, status, time in METRIC.findall(answer.body))
            return {
                REPORTED[word]: Reload(time, status == b"success") for time, word, status in found if word in REPORTED
            }
    return None
