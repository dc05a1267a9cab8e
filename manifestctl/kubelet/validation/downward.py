"""Checks the downward API, through which a pod reads its own fields."""

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.quantity import amount
from manifestctl.kubelet.validation.checks import by_release, one_of, struct
from manifestctl.kubelet.validation.formats import KEY
from manifestctl.kubelet.validation.review import Check, Review, either

IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")
MAPS = ("metadata.labels", "metadata.annotations")
PLACEMENT = ("spec.nodeName", "spec.serviceAccountName", "status.hostIP", "status.podIP", "status.podIPs")
FORMER_NAMES = {"spec.host": "spec.nodeName"}

SIDES = ("limits", "requests")
AMOUNTS = [f"{side}.{name}" for side in SIDES for name in ("cpu", "memory", "ephemeral-storage")]
HUGE_PAGES = tuple(f"{side}.hugepages-" for side in SIDES)
CPU_UNITS = ("1m", "1")
BYTE_UNITS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")


def _pod_field(*paths: str) -> Check:
    whole_field = one_of(*paths)

    def field_path(path: str, field: FieldPath, review: Review) -> None:
        name, bracket, key = path.removesuffix("']").partition("['")
        if bracket and name in MAPS and path.endswith("']"):
            KEY(key.lower() if name == "metadata.annotations" else key, field, review)
        else:
            whole_field(FORMER_NAMES.get(path, path), field, review)

    return struct(required="fieldPath", apiVersion=one_of("v1"), fieldPath=field_path)


def _resource(name: str, field: FieldPath, review: Review) -> None:
    if not name.startswith(HUGE_PAGES):
        one_of(*AMOUNTS)(name, field, review)


def _divisor(selector: Json, field: FieldPath, review: Review) -> None:
    divisor = amount(selector.get("divisor", ""))
    units = CPU_UNITS if selector.get("resource") in ("limits.cpu", "requests.cpu") else BYTE_UNITS
    if divisor.digits and divisor.unit not in units:
        review.invalid((*field, "divisor"), f"must be {either(units)} for this resource")


FILE_FIELD = _pod_field(*IDENTITY, *MAPS)
VARIABLE_FIELD = by_release(
    "host-ips-in-env", _pod_field(*IDENTITY, *PLACEMENT, "status.hostIPs"), _pod_field(*IDENTITY, *PLACEMENT)
)
CONTAINER_AMOUNT = struct(_divisor, required="resource", resource=_resource)
