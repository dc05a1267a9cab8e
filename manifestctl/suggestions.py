"""Finds the known word that a mistyped one was probably meant to be."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

# The time of a comparison grows with the square of the length.
LONGEST = 100


def nearest(word: str, known: Iterable[str], least_likeness: float = 0.75) -> str | None:
    """Returns the most similar of the known words, whatever the case, or None if none is similar enough."""
    by_letters = {name[:LONGEST].lower(): name for name in known}
    matches = get_close_matches(word[:LONGEST].lower(), by_letters, 1, least_likeness)
    return by_letters[matches[0]] if matches else None


def likeness(word: str, other: str) -> float:
    """Rates two words from 0, for nothing in common, to 1, for the same letters."""
    return SequenceMatcher(None, word[:LONGEST].lower(), other[:LONGEST].lower()).ratio()
