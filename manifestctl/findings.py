"""Values shared by every layer: what was found, where, and how bad it is."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
FieldPath = tuple[str | int, ...]
Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
# Every rule words the effect of such an error with one of these.
NO_START = ("exits at start", "no container starts", "container cannot start", "container never starts")
Verdict = Literal["accepted", "rejected", "shadowed", "ignored"]


class Place(NamedTuple):
    """A stretch of one line, counted in characters from 1. `source` lacks a long line's first `skipped` ones."""

    line: int
    column: int
    width: int = 1
    source: str = ""
    skipped: int = 0


class Finding(NamedTuple):
    """One fault or piece of advice.

    A check names the `field`, and the place is looked up afterwards: that of the value, that of the key with
    `at_key`, and that of the nearest ancestor where the field is absent. `path` is set where the finding lies in
    another file than the manifest; `field` and `place` are then that file's.
    """

    rule: str
    severity: Severity
    message: str
    field: FieldPath = ()
    fix: str = ""
    effect: str = ""
    at_key: bool = False
    rejects: bool = False
    place: Place | None = None
    path: str = ""

    @property
    def prevents_start(self) -> bool:
        """Whether it is an error at which a new container does not start, or exits at once."""
        return self.severity == "error" and any(phrase in self.effect for phrase in NO_START)


def rejection(
    rule: str, message: str, field: FieldPath = (), fix: str = "", *, at_key: bool = False, place: Place | None = None
) -> Finding:
    """A reason for which the kubelet refuses the whole file. Nothing can silence or force it."""
    return Finding(rule, "error", message, field, fix, at_key=at_key, rejects=True, place=place)


def position(finding: Finding) -> tuple[str, tuple[object, ...]]:
    """Sorts findings by file, the manifest first, and then by line."""
    return finding.path, finding.place or (0, 0)


def dotted(field: FieldPath) -> str:
    """`("spec", "containers", 0, "name")` as `spec.containers[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in field).removeprefix(".")


def quoted(value: object, limit: int = 60) -> str:
    """A value from a manifest, short enough for a message."""
    text = str(value)
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def fails(findings: Iterable[Finding], strict: bool = False) -> bool:
    return any(finding.severity == "error" or (strict and finding.severity == "warning") for finding in findings)
