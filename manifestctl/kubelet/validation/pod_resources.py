"""Checks the requests and limits of the pod as a whole."""

from manifestctl.findings import FieldPath, Json
from manifestctl.kubelet.quantity import (
    BASICS,
    Amounts,
    container_totals,
    is_huge_pages,
    pod_resources,
    resource_amount,
)
from manifestctl.kubelet.validation.checks import forbidden, struct
from manifestctl.kubelet.validation.resources import check_amounts
from manifestctl.kubelet.validation.review import Review


def _amounts(resources: Json, field: FieldPath, review: Review) -> None:
    sides = pod_resources(review.spec, review.release)
    limits, requests = sides.get("limits", {}), sides.get("requests", {})
    check_amounts(limits, requests, field, review)
    for side, amounts in sides.items():
        for name in amounts:
            if name not in BASICS and not is_huge_pages(name):
                review.forbidden((*field, side, name), "for a whole pod", "move it to a container")
    _covers_containers(requests, "requests", field, review)
    _covers_containers({name: limits[name] for name in filter(is_huge_pages, limits)}, "limits", field, review)
    _caps_each_container(limits, review)


def _covers_containers(amounts: Amounts, side: str, field: FieldPath, review: Review) -> None:
    for name, total in container_totals(review.spec, side, resource_amount).items():
        if name in amounts and total.nanos > amounts[name].nanos:
            review.conflict((*field, side, name), f"is less than the containers' {side} add up to", "raise it")


def _caps_each_container(limits: Amounts, review: Review) -> None:
    for index, container in enumerate(review.spec.get("containers", ())):
        for name, text in container.get("resources", {}).get("limits", {}).items():
            if name in limits and resource_amount(text).nanos > limits[name].nanos:
                field = ("spec", "containers", index, "resources", "limits", name)
                review.conflict(field, "is more than the pod's limit", "lower it, or raise spec.resources.limits")


def _not_on_windows(resources: Json, field: FieldPath, review: Review) -> None:
    if review.spec.get("os", {}).get("name") == "windows":
        review.forbidden(field, "where os.name is windows")


POD_RESOURCES = struct(_amounts, _not_on_windows, claims=forbidden("for a whole pod", "move it to a container"))
