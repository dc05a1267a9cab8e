"""Assigns each field of `spec` its check."""

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.references import api_references
from manifestctl.kubelet.validation.affinity import AFFINITY
from manifestctl.kubelet.validation.checks import between, by_release, each, forbidden, needs, one_of, struct
from manifestctl.kubelet.validation.containers import CONTAINERS, across_containers
from manifestctl.kubelet.validation.dns import DNS_CONFIG, HOST_ALIASES, HOSTNAME_OVERRIDE
from manifestctl.kubelet.validation.formats import KEY, LABEL, SUBDOMAIN, labels
from manifestctl.kubelet.validation.operating_systems import OS
from manifestctl.kubelet.validation.pod_resources import POD_RESOURCES
from manifestctl.kubelet.validation.resource_claims import POD_CLAIMS
from manifestctl.kubelet.validation.resources import overhead
from manifestctl.kubelet.validation.review import Review
from manifestctl.kubelet.validation.scheduling import (
    EVICTION_RESPONDERS,
    SCHEDULING_GROUP,
    SPREAD_CONSTRAINTS,
    TOLERATIONS,
    WORKLOAD,
)
from manifestctl.kubelet.validation.security import POD_SECURITY, host_users, share_process_namespace, windows_processes
from manifestctl.kubelet.validation.volumes import VOLUMES


def _former_account_field(name: str, field: FieldPath, review: Review) -> None:
    if "serviceAccountName" not in review.spec:
        SUBDOMAIN(name, field, review)


def _no_api_references(spec: Json, field: FieldPath, review: Review) -> None:
    for place, phrase in api_references(review.pod):
        message = f"a static pod cannot use {phrase}: the kubelet {review.release} refuses references to API objects"
        review.reject("api-reference", place, message, "remove the reference; mount data from the node with hostPath")


SPEC = struct(
    across_containers,
    windows_processes,
    needs("dnsConfig", "dnsPolicy", "None"),
    by_release("rejects-api-references", _no_api_references),
    required="containers",
    containers=CONTAINERS,
    initContainers=CONTAINERS,
    ephemeralContainers=forbidden("in a manifest: only kubectl debug adds these", even_empty=False),
    volumes=VOLUMES,
    restartPolicy=one_of("Always", "OnFailure", "Never"),
    activeDeadlineSeconds=between(1, 2**31 - 1),
    readinessGates=each(struct(required="conditionType", conditionType=KEY)),
    runtimeClassName=SUBDOMAIN,
    serviceAccountName=SUBDOMAIN,
    serviceAccount=_former_account_field,
    # Security
    securityContext=POD_SECURITY,
    hostUsers=host_users,
    shareProcessNamespace=share_process_namespace,
    os=OS,
    # Resources
    overhead=overhead,
    resources=by_release("pod-resources", POD_RESOURCES),
    resourceClaims=POD_CLAIMS,
    # Names and addresses
    hostname=LABEL,
    subdomain=LABEL,
    hostnameOverride=HOSTNAME_OVERRIDE,
    hostAliases=HOST_ALIASES,
    dnsPolicy=one_of("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
    dnsConfig=DNS_CONFIG,
    # Scheduling
    priorityClassName=SUBDOMAIN,
    preemptionPolicy=one_of("PreemptLowerPriority", "Never"),
    nodeSelector=labels,
    schedulingGates=forbidden("in a static pod, which is on its node already", even_empty=False),
    affinity=AFFINITY,
    tolerations=TOLERATIONS,
    topologySpreadConstraints=SPREAD_CONSTRAINTS,
    workloadRef=WORKLOAD,
    schedulingGroup=SCHEDULING_GROUP,
    evictionResponders=EVICTION_RESPONDERS,
)
