"""Parses amounts such as 250m and 1Gi, and adds up those of a pod's containers.

The uid depends on how Go holds an amount, so equal ones can still differ.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from manifestctl.findings import Json
from manifestctl.kubelet.releases import Release

QUANTITY = r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?"
# Go trims the JSON text, in which tabs and line breaks are still escapes.
PADDING = " \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
BASICS = ("cpu", "memory")
NANO, MILLI = -9, -3
LARGEST = 2**63 - 1
# Digits and powers of ten past this many are cut off, which keeps arithmetic cheap.
PRECISION = 400


class Quantity(NamedTuple):
    """An amount, held as `digits` times ten to the `power`.

    `family` is that of the suffix. `spelling` is the text where Go takes it for canonical and keeps it, and
    `is_wide` says that Go has moved to arbitrary precision.
    """

    digits: int = 0
    power: int = 0
    family: str = ""
    spelling: str = ""
    is_wide: bool = False

    @property
    def nanos(self) -> int:
        return _rescaled(self.digits, self.power - NANO)

    def rounded(self) -> "Quantity":
        """Rounds up to a thousandth, as the kubelet does with every amount of a resource."""
        if self.power >= MILLI and not self.is_wide:
            return self
        return self._replace(digits=_rescaled(self.digits, self.power - MILLI), power=MILLI, spelling="")

    def plus(self, other: "Quantity") -> "Quantity":
        family = self.family if self.digits else other.family
        is_wide = self.is_wide or other.is_wide
        if not (is_wide or (self.digits and other.digits)):
            return (other if other.digits else self)._replace(family=family, spelling="")
        power = max(min(self.power, other.power), NANO)
        digits = _rescaled(self.digits, self.power - power) + _rescaled(other.digits, other.power - power)
        return Quantity(digits, power, family, is_wide=is_wide or abs(digits) > LARGEST)

    def as_int64(self, power: int) -> int:
        """Returns the amount in units of ten to the `power`. Past 64 bits it wraps or becomes 0, as in Go."""
        exact = _rescaled(self.digits, self.power - power)
        if abs(exact) > LARGEST and not self.is_wide and self.power - power not in (1, 2, 3, 6, 9):
            return 0
        return _wrapped(exact, 64)

    @property
    def unit(self) -> str:
        """Returns Go's text for an amount of exactly one unit, such as 1m, 1 or 1Gi. Others get some other text."""
        if self.spelling:
            return self.spelling
        units = {10 ** (power - NANO): suffix for suffix, power in DECIMAL.items()}
        if self.family == "binary":
            units = {10**9: "", 10**12: "k", **{10**9 << bits: suffix for suffix, bits in BINARY.items()}}
        elif self.family == "exponent":
            units = {10**9: ""}
        return f"1{units[self.nanos]}" if self.nanos in units else ""


Amounts = dict[str, Quantity]


def is_huge_pages(resource: str) -> bool:
    return resource.startswith("hugepages-")


def is_quantity(text: str) -> bool:
    return parse_quantity(text) is not None


def amount(text: str) -> Quantity:
    """Parses a quantity of a decoded pod, in which a null has become the empty text."""
    return parse_quantity(text) or Quantity()


def resource_amount(text: str) -> Quantity:
    return amount(text).rounded()


@lru_cache(maxsize=256)
def parse_quantity(text: str) -> Quantity | None:
    if text == "0":
        return Quantity(family="decimal", spelling=text)
    if not text or not (match := re.fullmatch(QUANTITY, text)):
        return None
    sign, whole, fraction, suffix, exponent = match.groups("")
    power = _exponent(exponent) if exponent else DECIMAL.get(suffix, 0)
    if power is None:
        return None
    family = "exponent" if exponent else "binary" if suffix in BINARY else "decimal"
    digits, power, bits = (whole.lstrip("0") or "0") + fraction, power - len(fraction), BINARY.get(suffix, 0)
    if (not fraction and len(digits) + bits * 3 // 10 < 15) if bits else (len(digits) < 19 and power >= NANO):
        is_canonical = int(digits) % 8 if bits else power % 3 == 0 and digits[0] != "0" and digits[-3:] != "000"
        return Quantity(int(sign + digits) << bits, power, family, text if is_canonical else "")
    return _wide(sign, digits, power, bits, family) if whole or fraction else None


def _exponent(text: str) -> int | None:
    digits = text.lstrip("+-0")[:20] or "0"
    number = -int(digits) if text[0] == "-" else int(digits)
    return _wrapped(number, 32) if -LARGEST - 1 <= number <= LARGEST else None


def _wide(sign: str, digits: str, power: int, bits: int, family: str) -> Quantity:
    if not (digits := digits.lstrip("0")):
        return Quantity(0, power, family, is_wide=True)
    number = _rescaled(int(digits[:PRECISION]) << bits, power + len(digits[PRECISION:]) - NANO)
    number, power = (LARGEST, 0) if bits and number > LARGEST * 10**9 else (number, NANO)
    family = "decimal" if bits and number < 10**9 else family
    return Quantity(-number if sign == "-" else number, power, family, is_wide=True)


def _rescaled(digits: int, shift: int) -> int:
    """Multiplies `digits` by ten to the `shift`, and rounds away from zero."""
    if not digits or not shift:
        return digits
    factor: int = 10 ** min(abs(shift), 2 * PRECISION)
    if shift >= 0:
        return digits * factor
    return digits // factor if digits < 0 else -(-digits // factor)


def _wrapped(number: int, bits: int) -> int:
    half = 1 << bits - 1
    return (number + half) % (2 * half) - half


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
