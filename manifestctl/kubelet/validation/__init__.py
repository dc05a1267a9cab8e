"""What the kubelet refuses in a pod that it could decode, one module per topic."""

from collections.abc import Iterator

from manifestctl.findings import Finding, Json, rejection
from manifestctl.kubelet.releases import Release


def pod_faults(pod: Json, release: Release, node_name: str) -> Iterator[Finding]:
    """Every reason for which the kubelet rejects a defaulted pod."""
    if not pod["metadata"].get("name"):
        yield rejection("required-field", "the pod has no name", ("metadata", "name"), "add metadata.name")
    if not pod["spec"].get("containers"):
        yield rejection("required-field", "the pod has no container", ("spec", "containers"), "add spec.containers")
