"""Checks requests and limits."""

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.quantity import (
    BASICS,
    MILLI,
    Amounts,
    Quantity,
    is_huge_pages,
    parse_quantity,
    resource_amount,
)
from manifestctl.kubelet.validation.checks import struct
from manifestctl.kubelet.validation.formats import is_key
from manifestctl.kubelet.validation.resource_claims import container_claims
from manifestctl.kubelet.validation.review import Review

STANDARD = (*BASICS, "ephemeral-storage")


def _is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def _is_resource(name: str) -> bool:
    if _is_extended(name):
        return is_key(name) and is_key(f"requests.{name}") and not name.startswith("requests.")
    return is_key(name) and ("/" in name or is_huge_pages(name))


def _is_whole(amount: Quantity) -> bool:
    return amount.as_int64(MILLI) % 1000 == 0


def _fills_pages(name: str, amount: Quantity) -> bool:
    page = parse_quantity(name.removeprefix("hugepages-"))
    if page is None or page.digits <= 0 or not _is_whole(page) or not page.as_int64(0):
        return False
    return amount.as_int64(0) % page.as_int64(0) == 0


def _amount(name: str, amount: Quantity, field: FieldPath, review: Review) -> None:
    if name not in STANDARD and not _is_resource(name):
        meant = review.nearest(name, STANDARD)
        message = f"{quoted(name)} is no resource: use {', '.join(STANDARD)}, hugepages-SIZE or example.com/device"
        review.reject("invalid-value", field, message, meant and f"write {meant}", at_key=True)
    elif amount.digits < 0:
        review.invalid(field, "must not be negative")
    elif _is_extended(name) and not _is_whole(amount):
        review.invalid(field, "counts devices, so it must be a whole number")
    elif is_huge_pages(name) and not _fills_pages(name, amount):
        review.invalid(field, "must be a whole number of pages, of a size such as 2Mi or 1Gi")


def _request(name: str, request: Quantity, limit: Quantity | None, field: FieldPath, review: Review) -> None:
    if _is_extended(name) or is_huge_pages(name):
        if limit is None or limit.nanos != request.nanos:
            review.conflict(field, "needs a limit of the same amount", "give the amount under limits alone")
    elif limit is not None and request.nanos > limit.nanos:
        review.conflict(field, "is more than its limit", "lower the request or raise the limit")


def check_amounts(limits: Amounts, requests: Amounts, field: FieldPath, review: Review) -> None:
    for name, limit in limits.items():
        _amount(name, limit, (*field, "limits", name), review)
    for name, request in requests.items():
        # A request that equals its limit may be only a default, and has no fault of its own.
        if request != limits.get(name):
            _amount(name, request, (*field, "requests", name), review)
            _request(name, request, limits.get(name), (*field, "requests", name), review)
    _pages_need_basics(limits | requests, field, review)


def _pages_need_basics(amounts: Amounts, field: FieldPath, review: Review) -> None:
    if amounts.keys().isdisjoint(BASICS) and any(map(is_huge_pages, amounts)):
        review.conflict(field, "asks for huge pages, but for neither cpu nor memory", "add an amount of either")


def _read(texts: dict[str, str]) -> Amounts:
    return {name: resource_amount(text) for name, text in texts.items()}


def _container_amounts(resources: Json, field: FieldPath, review: Review) -> None:
    check_amounts(_read(resources.get("limits", {})), _read(resources.get("requests", {})), field, review)


def overhead(texts: dict[str, str], field: FieldPath, review: Review) -> None:
    amounts = _read(texts)
    for name, amount in amounts.items():
        _amount(name, amount, (*field, name), review)
    _pages_need_basics(amounts, field, review)


RESOURCES = struct(_container_amounts, claims=container_claims)
