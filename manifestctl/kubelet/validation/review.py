"""Collects the faults of one pod, and words their messages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from manifestctl.findings import FieldPath, Finding, Json, dotted, rejection
from manifestctl.kubelet.releases import Release
from manifestctl.suggestions import nearest

MAX_FAULTS = 1000
# Guessing what was meant is slow, so it is done for the first faults and candidates only.
MAX_GUESSES, MAX_CANDIDATES = 20, 50
# For these a 0 is the same as leaving them out.
NUMBERS = ("containerPort", "port", "weight", "maxSkew")


class Enough(Exception):
    """Ends a validation that has found more faults than anyone would read."""


class Review:
    """`container` is the one being checked. `volumes` are by name, and `claims` are names."""

    __slots__ = ("annotations", "claims", "container", "faults", "full_name", "pod", "release", "spec", "volumes")

    def __init__(self, pod: Json, release: Release, node_name: str) -> None:
        self.pod, self.release = pod, release
        self.full_name = f"{pod['metadata'].get('name', '')}-{node_name.lower()}"
        self.spec: Json = pod["spec"]
        self.annotations: dict[str, str] = pod["metadata"].get("annotations", {})
        self.volumes: dict[str, Json] = {volume.get("name", ""): volume for volume in self.spec.get("volumes", ())}
        self.claims = {claim.get("name") for claim in self.spec.get("resourceClaims", ())}
        self.container: Json = {}
        self.faults: list[Finding] = []

    def containers(self) -> Iterator[tuple[FieldPath, Json]]:
        for group in ("containers", "initContainers"):
            for index, container in enumerate(self.spec.get(group, ())):
                yield ("spec", group, index), container

    def nearest(self, word: str, candidates: Iterable[str]) -> str:
        """Returns the candidate that was probably meant, or an empty string."""

        if len(self.faults) >= MAX_GUESSES:
            return ""
        known, start = [candidate[:63] for candidate in islice(candidates, MAX_CANDIDATES)], word[:63].lower()
        return nearest(start, known, 0.7) or next((it for it in known if start and it.lower().startswith(start)), "")

    def reject(self, rule: str, field: FieldPath, message: str, fix: str = "", at_key: bool = False) -> None:
        self.faults.append(rejection(rule, message, field, fix, at_key=at_key))
        if len(self.faults) >= MAX_FAULTS:
            raise Enough

    def invalid(self, field: FieldPath, complaint: str, fix: str = "") -> None:
        self.reject("invalid-value", field, f"{label(field)} {complaint}", fix)

    def missing(self, field: FieldPath, reason: str = "", fix: str = "") -> None:
        state = f"needed {reason}" if reason else "missing or 0" if field[-1] in NUMBERS else "missing or empty"
        self.reject("required-field", field, f"{label(field)} is {state}", fix or f"set {field[-1]}")

    def forbidden(self, field: FieldPath, reason: str, fix: str = "") -> None:
        message = f"{label(field)} is not allowed {reason}"
        self.reject("forbidden-field", field, message, fix or f"remove {field[-1]}", at_key=True)

    def conflict(self, field: FieldPath, complaint: str, fix: str = "") -> None:
        self.reject("conflicting-fields", field, f"{label(field)} {complaint}", fix)

    def duplicate(self, field: FieldPath, what: str, first: FieldPath) -> None:
        self.reject("duplicate-value", field, f"{what} is already used by {label(first)}", "change or remove one")


Check = Callable[[Any, FieldPath, Review], None]


def label(field: FieldPath) -> str:
    """Returns the end of a path, from its last but one key: `ports[0].name`."""
    keys = [position for position, step in enumerate(field) if isinstance(step, str)]
    return dotted(tuple(step[:100] if isinstance(step, str) else step for step in field[keys[-2:][0] :]))


def either(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"


def size(text: str) -> int:
    """Go measures text in bytes."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
