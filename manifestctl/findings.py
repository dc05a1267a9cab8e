"""Values shared by every layer: what was found, where, and how bad it is."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from manifestctl.enums import StrEnum

Json = dict[str, Any]
FieldPath = tuple[str | int, ...]
Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
Verdict = Literal["accepted", "rejected", "shadowed", "ignored"]


class Provenance:
    """The texts that a finding may quote, so that their secrets can be hidden wherever it is shown.

    The first is the file, in which the place's `source` starts at `offset`. It plays no part in comparing findings.
    """

    def __init__(self, texts: tuple[str, ...] = (), offset: int = 0) -> None:
        self.texts, self.offset = texts, offset

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Provenance)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "Provenance()"


class Place(NamedTuple):
    """A stretch of one line, counted in characters from 1. `source` lacks a long line's first `skipped` ones.

    `carets` is set once secrets are hidden in `source`, which moves the stretch in it.
    """

    line: int
    column: int
    width: int = 1
    source: str = ""
    skipped: int = 0
    carets: tuple[int, int] | None = None
    provenance: Provenance = Provenance()

    @property
    def marked(self) -> tuple[int, int]:
        """The start and end of the stretch in `source`."""
        start = self.column - 1 - self.skipped
        return self.carets or (start, start + self.width)

    def quoting(self, *texts: str) -> "Place":
        """Returns the place for a finding that may also quote other texts, such as one that a wrapper has encoded."""
        own = self.provenance
        return self._replace(provenance=Provenance(tuple(dict.fromkeys((*own.texts, *texts))), own.offset))


class Consequence(StrEnum):
    """What a fault does to its pod, as far as a decision depends on that."""

    REJECTED = "the kubelet refuses the file"
    NO_START = "a new container does not start, or exits before it serves"
    OTHER = "anything else"


class Certainty(StrEnum):
    """Whether a finding holds for sure, and else what could disprove it."""

    SURE = "sure"
    UNKNOWN_BUILD = "the program's release or build is not known well enough"
    UNKNOWN_RELEASE = "nothing says which release a config is for"
    UNSEEN = "a file, flag or patch cannot be seen"


class AddFlag(NamedTuple):
    """`name` has no dashes. Without a `value`, the user has to choose one."""

    name: str
    value: str = ""


class AddMount(NamedTuple):
    source: str
    target: str
    is_read_only: bool


class AddHostAlias(NamedTuple):
    hostname: str


class AddCertificateName(NamedTuple):
    host: str


class ChangeProbe(NamedTuple):
    key: str


class SetVolumeType(NamedTuple):
    type: str


class Respell(NamedTuple):
    """`name` is the known one that was probably meant. A flag's has no dashes."""

    name: str


Remedy = AddFlag | AddMount | AddHostAlias | AddCertificateName | ChangeProbe | SetVolumeType | Respell


# The rule that says what `--discover` has recognised and not read.
NOT_CHECKED = "not-checked"


class Finding(NamedTuple):
    """One fault or piece of advice.

    `message`, `fix`, `effect` and `unless` are for people. Code decides by `consequence`, `certainty`, `remedy`, which
    is the fix as a value, and `flags`, which names the flags that may have caused it, the likeliest first.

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
    consequence: Consequence = Consequence.OTHER
    certainty: Certainty = Certainty.SURE
    unless: str = ""
    remedy: Remedy | None = None
    flags: tuple[str, ...] = ()
    at_key: bool = False
    # The last step of `field` is no word, so it may be a secret that a slip has made a key.
    has_odd_key: bool = False
    place: Place | None = None
    path: str = ""

    @property
    def rejects(self) -> bool:
        return self.consequence is Consequence.REJECTED

    @property
    def prevents_start(self) -> bool:
        """Whether it is an error at which a new container does not start, or exits before it serves."""
        return self.severity == "error" and self.consequence is not Consequence.OTHER

    @property
    def full_effect(self) -> str:
        """The effect as it is shown, with its condition."""
        return f"{self.effect}, unless {self.unless}" if self.effect and self.unless else self.effect

    def doubted(self, unless: str, certainty: Certainty = Certainty.UNSEEN) -> "Finding":
        """Turns an error into a warning that holds `unless` something is so."""
        if self.severity != "error":
            return self
        consequence = Consequence.NO_START if self.rejects else self.consequence
        return self._replace(severity="warning", consequence=consequence, certainty=certainty, unless=unless)

    def confirmed(self) -> "Finding":
        """Turns a doubted finding back into an error."""
        return self._replace(severity="error", certainty=Certainty.SURE, unless="")

    def starts_but(self, effect: str) -> "Finding":
        """Returns the finding for a case in which the container does start, with this effect."""
        return self._replace(consequence=Consequence.OTHER, effect=effect)


def rejection(
    rule: str, message: str, field: FieldPath = (), fix: str = "", *, at_key: bool = False, place: Place | None = None
) -> Finding:
    """Makes the error for which the kubelet refuses the whole file. Nothing can silence or force it."""
    return Finding(rule, "error", message, field, fix, "", Consequence.REJECTED, at_key=at_key, place=place)


def start_failure(rule: str, message: str, field: FieldPath, fix: str, effect: str) -> Finding:
    """Makes an error at which a new container does not start."""
    return Finding(rule, "error", message, field, fix, effect, Consequence.NO_START)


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
