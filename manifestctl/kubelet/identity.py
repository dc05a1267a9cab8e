"""Decides whether two files are the same pod to the kubelet.

Its uid is a hash of the decoded pod as Go prints it. That print has no quotes, so the lists ["a b"] and
["a", "b"] give one uid, and so do [] and [""].
"""

import json
from typing import Any

from manifestctl.findings import Json
from manifestctl.kubelet.quantity import amount, pod_resources, resource_amount
from manifestctl.kubelet.releases import Release
from manifestctl.kubelet.schema import STRING, Shape, pod_shape
from manifestctl.kubelet.timestamps import instant

DISCARDED_ANNOTATIONS = frozenset(
    f"pod.{stage}.kubernetes.io/{name}"
    for stage in ("alpha", "beta")
    for name in ("init-containers", "init-container-statuses")
)
AS_WRITTEN = frozenset(("string", "integer", "boolean", "IntOrString"))
CANONICAL = json.JSONEncoder(sort_keys=True, check_circular=False)


def fingerprint(pod: Json, release: Release) -> str:
    """Returns a hash that two defaulted pods share exactly when they would get one uid under one file name."""
    # Loading OpenSSL takes milliseconds, and most runs of validate show no fingerprint.
    import hashlib

    essence = pod["metadata"].get("uid") or _printed(_converted(pod, release), pod_shape(release))
    return hashlib.sha256(CANONICAL.encode(essence).encode()).hexdigest()[:32]


def container_identities(pod: Json, release: Release) -> list[object]:
    """Returns what the kubelet compares to restart a container whose pod keeps its uid."""
    containers = pod["spec"].get("containers", ())
    if release.has("fixed-uid-ignores-command"):
        return [(one.get("name"), one.get("image")) for one in containers]
    shape = pod_shape(release).fields["spec"].fields["containers"].item
    return [(_printed(one, shape), one.get("command"), one.get("args")) for one in containers]


def _converted(pod: Json, release: Release) -> Json:
    """Converts the pod to the kubelet's internal form, which has one field where a manifest has two."""
    metadata, spec, status = dict(pod["metadata"]), dict(pod["spec"]), dict(pod.get("status", {}))
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = {key: text for key, text in annotations.items() if key not in DISCARDED_ANNOTATIONS}
    if account := spec.pop("serviceAccount", ""):
        spec.setdefault("serviceAccountName", account)
    if (address := status.pop("podIP", "")) and status.get("podIPs", [])[:1] != [{"ip": address}]:
        status["podIPs"] = [{"ip": address}]
    if "resources" in spec:
        spec["resources"] = spec["resources"] | pod_resources(spec, release)
    return {"metadata": metadata, "spec": spec, "status": status}


def _printed(value: Any, shape: Shape) -> Any:
    kind = shape.kind
    if kind == "struct":
        fields = shape.fields
        printed = value.copy()
        for key in value:
            if fields[key].kind not in AS_WRITTEN:
                printed[key] = _printed(value[key], fields[key])
        return printed
    if kind == "array":
        return " ".join(value) if shape.item is STRING else [_printed(item, shape.item) for item in value]
    if kind == "map" and shape.item is STRING:
        return " ".join(f"{key}:{value[key]}" for key in sorted(value))
    if kind == "map":
        return {key: resource_amount(item) if type(item) is str else item for key, item in value.items()}
    if kind == "Quantity":
        return amount(value)
    return instant(value) if kind == "Time" else value
