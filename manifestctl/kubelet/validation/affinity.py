"""Checks affinity to nodes and pods. No scheduler sees a static pod, but the kubelet still validates it."""

from manifestctl.kubelet.validation.checks import anything, between, by_release, each, one_of, struct
from manifestctl.kubelet.validation.formats import KEY, LABEL, LABEL_VALUE, SUBDOMAIN
from manifestctl.kubelet.validation.review import Check
from manifestctl.kubelet.validation.selectors import LABEL_SELECTOR, OPERATORS, expressions, label_keys

WEIGHT = between(1, 100)
ONE_VALUE = struct(required="values", values=each(at_most=1))


def _node_term(value: Check) -> Check:
    return struct(
        matchExpressions=expressions({**OPERATORS, "Gt": ONE_VALUE, "Lt": ONE_VALUE}, value),
        matchFields=expressions({"In": ONE_VALUE, "NotIn": ONE_VALUE}, SUBDOMAIN, key=one_of("metadata.name")),
    )


TO_NODES = struct(
    requiredDuringSchedulingIgnoredDuringExecution=struct(
        required="nodeSelectorTerms",
        nodeSelectorTerms=each(_node_term(by_release("checks-node-affinity-values", LABEL_VALUE))),
    ),
    preferredDuringSchedulingIgnoredDuringExecution=each(
        struct(required="weight", weight=WEIGHT, preference=_node_term(anything))
    ),
)
POD_TERM = struct(
    label_keys(merged=True),
    required="topologyKey",
    topologyKey=KEY,
    labelSelector=LABEL_SELECTOR,
    namespaceSelector=LABEL_SELECTOR,
    namespaces=each(LABEL),
)
TO_PODS = struct(
    requiredDuringSchedulingIgnoredDuringExecution=each(POD_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=each(
        struct(required="weight podAffinityTerm", weight=WEIGHT, podAffinityTerm=POD_TERM)
    ),
)
AFFINITY = struct(nodeAffinity=TO_NODES, podAffinity=TO_PODS, podAntiAffinity=TO_PODS)
