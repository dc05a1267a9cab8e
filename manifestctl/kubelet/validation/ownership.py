"""Checks metadata that the API server writes, which arrives in a manifest saved from `kubectl get`."""

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.validation.checks import each, every, one_of, struct, text
from manifestctl.kubelet.validation.formats import is_key
from manifestctl.kubelet.validation.review import Review, label, size

BUILT_IN_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")


def _one_way_to_delete(finalizers: list[str], field: FieldPath, review: Review) -> None:
    if "orphan" in finalizers and "foregroundDeletion" in finalizers:
        review.conflict(field, "cannot hold both orphan and foregroundDeletion", "keep one of the two")


def _one_controller(owners: list[Json], field: FieldPath, review: Review) -> None:
    controllers = [(*field, index) for index, owner in enumerate(owners) if owner.get("controller")]
    for extra in controllers[1:]:
        review.conflict((*extra, "controller"), f"is true, but {label(controllers[0])} is the controller already")


def _not_an_event(owner: Json, field: FieldPath, review: Review) -> None:
    if owner.get("kind") == "Event" and owner.get("apiVersion") in ("v1", "/v1"):
        review.invalid((*field, "kind"), "is Event, which cannot own anything", "remove this owner")


FINALIZER = text(
    lambda name: name in BUILT_IN_FINALIZERS or ("/" in name and is_key(name)),
    "a name with a domain, such as example.com/cleanup",
)
FINALIZERS = every(each(FINALIZER), _one_way_to_delete)

OWNER = struct(
    _not_an_event,
    required="apiVersion kind name uid",
    apiVersion=text(lambda version: version.count("/") < 2 and not version.endswith("/"), "like v1 or apps/v1"),
)
OWNERS = every(each(OWNER), _one_controller)

MANAGED_FIELDS = each(
    struct(
        required="operation",
        operation=one_of("Apply", "Update"),
        fieldsType=one_of("FieldsV1"),
        manager=text(lambda name: size(name) <= 128 and name.isprintable(), "at most 128 printable characters"),
        subresource=text(lambda name: size(name) <= 256, "at most 256 characters"),
    )
)
