"""Checks the pod's name, namespace, labels and annotations."""

from manifestctl.findings import FieldPath
from manifestctl.kubelet.validation.annotations import special_annotations
from manifestctl.kubelet.validation.checks import at_least, struct
from manifestctl.kubelet.validation.formats import LABEL, NAME_PREFIX, SUBDOMAIN, bad_key, is_key, is_subdomain, labels
from manifestctl.kubelet.validation.ownership import FINALIZERS, MANAGED_FIELDS, OWNERS
from manifestctl.kubelet.validation.review import Review, size

MAX_ANNOTATION_BYTES = 256 * 1024
HASH_ANNOTATION = "kubernetes.io/config.hash"
SPECIAL_ANNOTATIONS = ("container.", "seccomp.", "scheduler.", "controller.")


def _name(name: str, field: FieldPath, review: Review) -> None:
    """The kubelet checks the name with the node's appended, so one that ends in a dash passes."""
    if is_subdomain(review.full_name):
        return
    suffix = review.full_name[len(name) :]
    if not is_subdomain(f"a{suffix}"):
        message = f'gets "{suffix}" appended, which a pod name cannot end in'
        review.invalid(field, message, "check the node's name")
    elif len(review.full_name) > 253:
        message = f'has {len(name)} characters, but only {253 - len(suffix)} fit, as the kubelet appends "{suffix}"'
        review.invalid(field, message, "shorten the name")
    else:
        SUBDOMAIN(name, field, review)


def annotations(mapping: dict[str, str], field: FieldPath, review: Review) -> None:
    total = 0
    for key, value in mapping.items():
        total += size(key) + size(value)
        if not is_key(key.lower()):
            bad_key(key, field, review)
    if total > MAX_ANNOTATION_BYTES:
        review.invalid(field, f"must fit in 256 KiB, but come to {total:,} bytes", "move large values into a file")


def _pod_annotations(mapping: dict[str, str], field: FieldPath, review: Review) -> None:
    uid = review.pod["metadata"].get("uid", "0" * 32)
    annotations(mapping | {HASH_ANNOTATION: uid}, field, review)
    if any(key.startswith(SPECIAL_ANNOTATIONS) for key in mapping):
        special_annotations(mapping, field, review)


def _uid(uid: str, field: FieldPath, review: Review) -> None:
    """Any text will do, but the kubelet copies it into an annotation."""
    if not review.annotations:
        annotations({HASH_ANNOTATION: uid}, field, review)


METADATA = struct(
    required="name",
    name=_name,
    generateName=NAME_PREFIX,
    namespace=LABEL,
    uid=_uid,
    generation=at_least(0),
    labels=labels,
    annotations=_pod_annotations,
    finalizers=FINALIZERS,
    ownerReferences=OWNERS,
    managedFields=MANAGED_FIELDS,
)
