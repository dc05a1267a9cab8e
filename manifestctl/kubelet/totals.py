"""Adds up the resources of a pod's containers, and derives the pod's own defaults from the sums."""

from collections.abc import Callable

from manifestctl.findings import Json
from manifestctl.kubelet.quantity import BASICS, Quantity, amount, is_huge_pages
from manifestctl.kubelet.releases import Release

Amounts = dict[str, Quantity]


def container_totals(spec: Json, side: str, read: Callable[[str], Quantity] = amount) -> Amounts:
    """Returns the peak: all containers and sidecars, or one init container and the sidecars before it."""
    totals: Amounts = {}
    sidecars: Amounts = {}
    peaks: Amounts = {}
    for container in spec.get("containers", ()):
        for name, own in _amounts(container, side, read).items():
            totals[name] = _sum(totals.get(name), own)
    for container in spec.get("initContainers", ()):
        for name, own in _amounts(container, side, read).items():
            if container.get("restartPolicy") == "Always":
                totals[name], sidecars[name] = _sum(totals.get(name), own), _sum(sidecars.get(name), own)
            else:
                _raise_to(peaks, name, own.plus(sidecars[name]) if name in sidecars else own)
    for name, peak in peaks.items():
        _raise_to(totals, name, peak)
    return totals


def pod_resources(spec: Json, release: Release) -> dict[str, Amounts]:
    """Returns the `limits` and `requests` of `spec.resources`, defaulted and rounded."""
    sides = {side: _amounts(spec, side, amount) for side in ("limits", "requests") if side in spec["resources"]}
    if release.has("pod-resource-defaults") and any(sides.values()):
        limits, requests = sides.get("limits", {}), sides.get("requests", {})
        pages = container_totals(spec, "limits").items()
        limits = {name: total for name, total in pages if is_huge_pages(name) and name not in requests} | limits
        if limits:
            needs = {name: total for name, total in container_totals(spec, "requests").items() if name in BASICS}
            inherited = {name: limit for name, limit in limits.items() if name in BASICS or is_huge_pages(name)}
            requests = inherited | needs | requests
            sides |= {"limits": limits, "requests": requests} if requests else {"limits": limits}
    return {side: {name: given.rounded() for name, given in amounts.items()} for side, amounts in sides.items()}


def _amounts(owner: Json, side: str, read: Callable[[str], Quantity]) -> Amounts:
    return {name: read(text) for name, text in owner.get("resources", {}).get(side, {}).items()}


def _sum(earlier: Quantity | None, more: Quantity) -> Quantity:
    return more if earlier is None else earlier.plus(more)


def _raise_to(amounts: Amounts, name: str, least: Quantity) -> None:
    if name not in amounts or least.nanos > amounts[name].nanos:
        amounts[name] = least
