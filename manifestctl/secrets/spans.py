"""Says where in a text the secrets stand, and puts marks in their place."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from manifestctl.secrets import HIDDEN


class Suspicion(IntEnum):
    """How likely a hidden text is a secret, which decides how hard it is looked for in messages and logs."""

    # A word of a script, a comment or an unknown file.
    WORD = 0
    # The value of a flag, a variable or a key.
    VALUE = 1
    # Such a value under a name like `password`.
    CREDENTIAL = 2


class Secret(NamedTuple):
    """`text[start:end]` is not known to be harmless. It lies within one line."""

    start: int
    end: int
    suspicion: Suspicion = Suspicion.VALUE


def whole(text: str, at: int = 0, suspicion: Suspicion = Suspicion.VALUE) -> list[Secret]:
    """Takes all of a text for a secret, but for the space around it. As everywhere here, `at` is the text's offset."""
    bare = text.strip()
    start = at + text.find(bare)
    return [Secret(start, start + len(bare), suspicion)] if bare else []


def joined(text: str, secrets: Iterable[Secret]) -> list[Secret]:
    """Sorts the secrets, and makes one of those that overlap or have only spaces between them."""
    result: list[Secret] = []
    for secret in sorted(secrets):
        if result and not text[result[-1].end : secret.start].strip(" "):
            result[-1] = result[-1]._replace(end=max(result[-1].end, secret.end))
        else:
            result.append(secret)
    return result


def masked(text: str, secrets: Sequence[Secret], mark: Callable[[str], str] = lambda _: HIDDEN) -> str:
    parts, done = [], 0
    for start, end, _ in joined(text, secrets):
        parts += [text[done:start], mark(text[start:end])]
        done = end
    return "".join(parts) + text[done:]


class NumberedMarks:
    """Gives equal secrets equal marks, so that two versions of a file differ where their secrets do.

    The numbers are only a count, and tell nothing about the secret.
    """

    def __init__(self) -> None:
        self._numbers: dict[str | bytes, int] = {}

    def __call__(self, secret: str | bytes) -> str:
        return f"<hidden {self._numbers.setdefault(secret, len(self._numbers) + 1)}>"
