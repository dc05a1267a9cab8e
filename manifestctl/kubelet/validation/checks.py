"""Builds the checks of single values from which the other modules are composed.

A check runs only where its key is present, so a small pod costs little however many rules there are.
"""

from collections.abc import Callable, Iterable
from typing import Any

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.validation.review import Check, Review, either, label


def anything(value: Any, field: FieldPath, review: Review) -> None:
    """Accepts every value."""


def struct(*across: Check, required: str = "", **fields: Check) -> Check:
    """`fields` check single keys, and `across` the mapping as a whole. `required` lists keys, split by spaces."""
    needed = required.split()

    def check(mapping: Json, field: FieldPath, review: Review) -> None:
        for key in needed:
            if key not in mapping or (not mapping[key] and mapping[key] == []):
                review.missing((*field, key))
        for key, value in mapping.items():
            if key in fields:
                fields[key](value, field + (key,), review)
        for rule in across:
            rule(mapping, field, review)

    return check


def each(item: Check = anything, *, unique: str = "", at_most: int = 0) -> Check:
    """Checks each item of a list. No two may have the same value under the key `unique`."""

    def check(items: list[Any], field: FieldPath, review: Review) -> None:
        for index, value in enumerate(items):
            item(value, field + (index,), review)
        if 0 < at_most < len(items):
            review.invalid(field, f"has {len(items)} items, but may have at most {at_most}")
        if unique and len(items) > 1 and len({value.get(unique) for value in items}) < len(items):
            distinct((((*field, index, unique), value.get(unique)) for index, value in enumerate(items)), review)

    return check


def distinct(values: Iterable[tuple[FieldPath, object]], review: Review) -> None:
    """Reports values that occur twice. Empty ones are left to other checks."""
    seen: dict[object, FieldPath] = {}
    for field, value in values:
        if value and (first := seen.setdefault(value, field)) != field:
            review.duplicate(field, quoted(value), first)


def every(*checks: Check) -> Check:
    def check(value: Any, field: FieldPath, review: Review) -> None:
        for rule in checks:
            rule(value, field, review)

    return check


def text(is_valid: Callable[[str], object], wanted: str, mend: Callable[[str], str] = str.strip) -> Check:
    """Checks a string. If `mend` makes a bad one valid, the result is offered as the fix."""

    def check(value: str, field: FieldPath, review: Review) -> None:
        if not is_valid(value):
            mended = mend(value) if len(value) < 300 else ""
            fix = f"write {quoted(mended, 300)}" if mended and is_valid(mended) else ""
            review.invalid(field, f"must be {wanted}, not {quoted(value)}", fix)

    return check


def one_of(*choices: str) -> Check:
    named = [choice for choice in choices if choice]

    def check(value: str, field: FieldPath, review: Review) -> None:
        if value not in choices:
            meant = named[0] if len(named) == 1 else review.nearest(value, named)
            review.invalid(field, f"must be {either(named)}, not {quoted(value)}", meant and f"write {meant}")

    return check


def between(least: int, most: int) -> Check:
    def check(value: int, field: FieldPath, review: Review) -> None:
        if not least <= value <= most:
            review.invalid(field, f"must be from {least} to {most}, not {value}")

    return check


def at_least(least: int) -> Check:
    def check(value: int, field: FieldPath, review: Review) -> None:
        if value < least:
            review.invalid(field, f"must be {least} or more, not {value}")

    return check


def forbidden(reason: str, fix: str = "", *, even_empty: bool = True) -> Check:
    def check(value: Any, field: FieldPath, review: Review) -> None:
        if value or even_empty:
            review.forbidden(field, reason, fix)

    return check


def choice(keys: Iterable[str], *, optional: bool = False) -> Check:
    """Requires exactly one of `keys`, or with `optional` at most one. An empty list does not count."""
    options = dict.fromkeys(keys)

    def check(mapping: Json, field: FieldPath, review: Review) -> None:
        given = [key for key in mapping if key in options and mapping[key] != []]
        if not given and not optional:
            review.reject(
                "required-field", field, f"{label(field)} needs one of {either(list(options))}", "add one of them"
            )
        for key in given[1:]:
            review.conflict((*field, key), f"cannot be used together with {given[0]}", "keep one of the two")

    return check


def only_with(key: str, other: str, *allowed: object) -> Check:
    """Allows `key` only while `other` has one of the `allowed` values."""

    def check(mapping: Json, field: FieldPath, review: Review) -> None:
        if key in mapping and mapping.get(other) not in allowed:
            wanted = f"{other}: {str(allowed[0]).lower() if isinstance(allowed[0], bool) else allowed[0]}"
            review.conflict((*field, key), f"works only with {wanted}", f"set {wanted}, or remove {key}")

    return check


def needs(key: str, when: str, value: object = None) -> Check:
    """Requires `key` while `when` has that `value`, or by default any that is not empty."""

    def check(mapping: Json, field: FieldPath, review: Review) -> None:
        if key not in mapping and (mapping.get(when) if value is None else mapping.get(when) == value):
            review.missing((*field, key), f"with {when}" if value is None else f"with {when}: {value}")

    return check


def when(key: str, cases: dict[Any, Check]) -> Check:
    """Picks the check of a mapping by its value under `key`."""

    def check(mapping: Json, field: FieldPath, review: Review) -> None:
        cases.get(mapping.get(key), anything)(mapping, field, review)

    return check


def by_release(trait: str, having: Check, lacking: Check = anything) -> Check:
    def check(value: Any, field: FieldPath, review: Review) -> None:
        (having if review.release.has(trait) else lacking)(value, field, review)

    return check
