"""Finds what the kubelet refuses in a pod that it could decode. Each module checks one topic."""

from collections.abc import Iterator

from manifestctl.findings import Finding, Json
from manifestctl.kubelet.releases import Release
from manifestctl.kubelet.validation.metadata import METADATA
from manifestctl.kubelet.validation.review import Enough, Review
from manifestctl.kubelet.validation.spec import SPEC


def pod_faults(pod: Json, release: Release, node_name: str) -> Iterator[Finding]:
    """Returns every reason for which the kubelet rejects a defaulted pod, up to MAX_FAULTS of them."""
    review = Review(pod, release, node_name)
    try:
        METADATA(pod["metadata"], ("metadata",), review)
        SPEC(pod["spec"], ("spec",), review)
    except Enough:
        pass
    return iter(review.faults)
