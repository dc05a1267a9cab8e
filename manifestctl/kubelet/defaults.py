"""What the kubelet fills in before it validates and hashes a pod."""

from manifestctl.findings import Json
from manifestctl.kubelet.releases import Release


def apply_defaults(pod: Json, release: Release) -> None:
    pod.setdefault("metadata", {})
    pod.setdefault("spec", {})
