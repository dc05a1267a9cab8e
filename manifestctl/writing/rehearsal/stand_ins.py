"""Chooses the node's pods of which a control-plane program needs scratch copies."""

import copy
import re
from collections.abc import Sequence

from manifestctl.findings import Json
from manifestctl.pod.command_line import programs_of

NEEDS = {"kube-apiserver": "etcd", "kube-scheduler": "kube-apiserver", "kube-controller-manager": "kube-apiserver"}
# A scratch API server has nothing to decrypt, and would wait for a KMS plugin that it cannot reach.
ENCRYPTION_FLAGS = ("encryption-provider-config", "encryption-provider-config-automatic-reload")


def stand_ins_for(pod: Json, others: Sequence[Json]) -> tuple[list[Json], list[str]]:
    """Returns the pods to start first, in order, and a doubt about one that the node does not have."""
    programs = programs_of(pod)
    needed = next((NEEDS[name] for name in programs if name in NEEDS and NEEDS[name] not in programs), None)
    if needed is None:
        return [], []
    candidates = [other for other in others if needed in programs_of(other)]
    if not candidates:
        return [], [f"{needed} is no static pod of this node, so nothing can stand in for it"]
    if needed == "etcd":
        wanted = _ports(pod, "kube-apiserver", "etcd-servers")
        return [max(candidates, key=lambda etcd: bool(wanted & _ports(etcd, "etcd", "listen-client-urls")))], []
    earlier, doubts = stand_ins_for(candidates[0], others)
    return [*earlier, _without_encryption(candidates[0])], doubts


def _ports(pod: Json, program: str, flag: str) -> set[str]:
    return set(re.findall(r":(\d+)(?=[,/]|$)", programs_of(pod)[program].value(flag) or ""))


def _without_encryption(pod: Json) -> Json:
    pod = copy.deepcopy(pod)
    line = programs_of(pod)["kube-apiserver"]
    flags = [] if line.launch.script else [flag for name in ENCRYPTION_FLAGS for flag in line.uses(name)]
    for *_, key, index in sorted({field for flag in flags for field in (flag.field, flag.value_field)}, reverse=True):
        del line.container[str(key)][index]
    return pod
