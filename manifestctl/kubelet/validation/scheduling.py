"""Checks tolerations, topology, and the groups that a pod is scheduled and evicted with."""

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.validation.checks import (
    at_least,
    between,
    by_release,
    distinct,
    each,
    every,
    one_of,
    only_with,
    struct,
    text,
)
from manifestctl.kubelet.validation.formats import KEY, LABEL, LABEL_VALUE, SUBDOMAIN, is_key
from manifestctl.kubelet.validation.review import Review
from manifestctl.kubelet.validation.selectors import LABEL_SELECTOR, label_keys


def _key_or_exists(toleration: Json, field: FieldPath, review: Review) -> None:
    if "key" not in toleration and toleration.get("operator") != "Exists":
        review.missing((*field, "key"), "unless operator is Exists", "set key, or operator: Exists for every taint")


def _distinct_constraints(constraints: list[Json], field: FieldPath, review: Review) -> None:
    pairs = (f"{item.get('topologyKey', '')}, {item.get('whenUnsatisfiable', '')}" for item in constraints)
    distinct((((*field, index), pair) for index, pair in enumerate(pairs)), review)


def _not_in_a_group(responders: list[Json], field: FieldPath, review: Review) -> None:
    if responders and "schedulingGroup" in review.spec:
        review.conflict(field, "cannot be used together with schedulingGroup", "keep one of the two")


TOLERATIONS = each(
    struct(
        _key_or_exists,
        only_with("value", "operator", "Equal", None),
        only_with("tolerationSeconds", "effect", "NoExecute"),
        key=KEY,
        operator=one_of("Equal", "Exists"),
        value=LABEL_VALUE,
        effect=one_of("NoSchedule", "PreferNoSchedule", "NoExecute"),
    )
)

NODE_POLICY = one_of("Honor", "Ignore")
SPREAD_CONSTRAINT = struct(
    only_with("minDomains", "whenUnsatisfiable", "DoNotSchedule"),
    by_release("merges-spread-label-keys", label_keys(merged=True), label_keys(merged=False)),
    required="maxSkew topologyKey whenUnsatisfiable",
    maxSkew=at_least(1),
    minDomains=at_least(1),
    whenUnsatisfiable=one_of("DoNotSchedule", "ScheduleAnyway"),
    nodeAffinityPolicy=NODE_POLICY,
    nodeTaintsPolicy=NODE_POLICY,
    labelSelector=LABEL_SELECTOR,
)
SPREAD_CONSTRAINTS = every(each(SPREAD_CONSTRAINT), _distinct_constraints)

WORKLOAD = struct(required="name podGroup", name=SUBDOMAIN, podGroup=LABEL, podGroupReplicaKey=LABEL)
SCHEDULING_GROUP = struct(required="podGroupName", podGroupName=SUBDOMAIN)
EVICTION_RESPONDER = struct(
    required="name priority",
    name=text(lambda name: "/" in name and is_key(name), "a name with a domain, such as example.com/drain"),
    priority=between(0, 100_000),
)
EVICTION_RESPONDERS = every(each(EVICTION_RESPONDER, unique="name", at_most=10), _not_in_a_group)
