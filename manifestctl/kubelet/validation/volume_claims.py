"""Checks volumes that name a PersistentVolumeClaim, or hold the template for one."""

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.quantity import amount
from manifestctl.kubelet.validation.checks import anything, each, one_of, struct
from manifestctl.kubelet.validation.formats import LABEL, SUBDOMAIN, is_subdomain, labels
from manifestctl.kubelet.validation.metadata import annotations
from manifestctl.kubelet.validation.review import Check, Review
from manifestctl.kubelet.validation.selectors import LABEL_SELECTOR

ACCESS_MODES = each(one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"))


def _unless_empty(inner: Check) -> Check:
    return lambda value, field, review: (inner if value else anything)(value, field, review)


def _not_generated(name: str, field: FieldPath, review: Review) -> None:
    suffix = name[len(review.full_name) :] if name.startswith(review.full_name) else ""
    if suffix.startswith("-") and "ephemeral" in review.volumes.get(suffix[1:], ()):
        review.conflict(field, "is the name of the claim that an ephemeral volume of this pod creates")


def _generated_name_fits(source: Json, field: FieldPath, review: Review) -> None:
    name = review.spec["volumes"][field[2]].get("name", "")
    if is_subdomain(review.full_name) and len(review.full_name) + 1 + len(name) > 253:
        message = f"would create a claim named after the pod and {quoted(name)}, which is over 253 characters"
        review.invalid(field, message, "shorten either name")


def _only_labels_and_annotations(metadata: Json, field: FieldPath, review: Review) -> None:
    for key in metadata:
        if key not in ("labels", "annotations"):
            review.forbidden((*field, key), "in a claim's template")


def _access_modes(modes: list[str], field: FieldPath, review: Review) -> None:
    ACCESS_MODES(modes, field, review)
    if "ReadWriteOncePod" in modes and len(set(modes)) > 1:
        review.conflict(field, "cannot hold another mode beside ReadWriteOncePod", "keep one of them")


def _storage(spec: Json, field: FieldPath, review: Review) -> None:
    if amount(spec.get("resources", {}).get("requests", {}).get("storage", "")).digits <= 0:
        review.missing((*field, "resources", "requests", "storage"), "and must be more than 0")


def _core_kind(source: Json, field: FieldPath, review: Review) -> None:
    if not source.get("apiGroup") and source.get("kind", "PersistentVolumeClaim") != "PersistentVolumeClaim":
        review.missing((*field, "apiGroup"), "for any kind but PersistentVolumeClaim")


def _sources_agree(spec: Json, field: FieldPath, review: Review) -> None:
    if "dataSource" in spec and "dataSourceRef" in spec:
        reference = {key: value for key, value in spec["dataSourceRef"].items() if value or key != "namespace"}
        if spec["dataSource"] != reference:
            review.conflict((*field, "dataSource"), "differs from dataSourceRef", "remove dataSource")


DATA_SOURCE = struct(
    _core_kind,
    required="kind name",
    apiGroup=_unless_empty(SUBDOMAIN),
    namespace=_unless_empty(LABEL),
)
TEMPLATE = struct(
    required="spec",
    metadata=struct(_only_labels_and_annotations, labels=labels, annotations=annotations),
    spec=struct(
        _storage,
        _sources_agree,
        required="accessModes",
        accessModes=_access_modes,
        selector=LABEL_SELECTOR,
        storageClassName=_unless_empty(SUBDOMAIN),
        volumeMode=one_of("Filesystem", "Block"),
        dataSource=DATA_SOURCE,
        dataSourceRef=DATA_SOURCE,
    ),
)
CLAIM = struct(required="claimName", claimName=_not_generated)
EPHEMERAL = struct(_generated_name_fits, required="volumeClaimTemplate", volumeClaimTemplate=TEMPLATE)
