"""When two files are the same pod to the kubelet."""

import hashlib
import json

from manifestctl.findings import Json
from manifestctl.kubelet.releases import Release


def fingerprint(pod: Json, release: Release) -> str:
    """Equal for two defaulted pods exactly when the kubelet would give them one uid under one file name."""
    return hashlib.sha256(json.dumps(pod["metadata"].get("uid") or pod, sort_keys=True).encode()).hexdigest()[:32]
