"""Checks label selectors."""

from manifestctl.findings import FieldPath, Json, quoted
from manifestctl.kubelet.validation.checks import each, forbidden, needs, one_of, struct, when
from manifestctl.kubelet.validation.formats import KEY, LABEL_VALUE, labels
from manifestctl.kubelet.validation.review import Check, Review

SOME_VALUES = struct(required="values")
NO_VALUES = struct(values=forbidden("with an operator that only asks whether the key exists", even_empty=False))
OPERATORS = {"In": SOME_VALUES, "NotIn": SOME_VALUES, "Exists": NO_VALUES, "DoesNotExist": NO_VALUES}


def expressions(operators: dict[str, Check], value: Check, key: Check = KEY) -> Check:
    """`operators` says what each asks of the expression."""
    return each(
        struct(
            when("operator", operators),
            required="key operator",
            key=key,
            operator=one_of(*operators),
            values=each(value),
        )
    )


def label_keys(*, merged: bool) -> Check:
    """Checks the keys that extend a term's labelSelector.

    An API server may have `merged` them into it, so there a key clashes only where an expression repeats it.
    """

    def check(term: Json, field: FieldPath, review: Review) -> None:
        selector = term.get("labelSelector", {})
        used = set(selector.get("matchLabels", ()))
        repeated: set[str] = set()
        for expression in selector.get("matchExpressions", ()):
            (repeated if expression.get("key") in used else used).add(expression.get("key"))
        clashing = dict.fromkeys(repeated if merged else used, "labelSelector")
        clashing |= dict.fromkeys(term.get("mismatchLabelKeys", ()), "mismatchLabelKeys")
        for index, key in enumerate(term.get("matchLabelKeys", ())):
            if key in clashing:
                place = (*field, "matchLabelKeys", index)
                review.conflict(place, f"is {quoted(key)}, which {clashing[key]} also has", "keep it in one of the two")

    return struct(
        check,
        needs("labelSelector", "matchLabelKeys"),
        needs("labelSelector", "mismatchLabelKeys"),
        matchLabelKeys=each(KEY),
        mismatchLabelKeys=each(KEY),
    )


LABEL_SELECTOR = struct(matchLabels=labels, matchExpressions=expressions(OPERATORS, LABEL_VALUE))
