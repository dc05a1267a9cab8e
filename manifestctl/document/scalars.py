"""Gives an unquoted word the value that it has for Go's YAML reader, and then in the kubelet's JSON."""

import math
import re

Scalar = str | int | float | bool | None


class Number(float):
    """A number that Go would not put into an integer field. `text` is its JSON form, which a quantity reads."""

    text: str

    def __new__(cls, text: str) -> "Number":
        number = super().__new__(cls, text)
        number.text = text
        return number


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.capitalize(), word.upper())]


WORDS: dict[str, Scalar] = {
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **dict.fromkeys([*_spellings("null"), "~", ""], None),
    **{f"{sign}.{word}": float(f"{sign}inf") for sign in ("", "+", "-") for word in _spellings("inf")},
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
NUMBER_STARTS = frozenset("+-.0123456789")
IN_NUMBERS = "+-._0123456789abcdefABCDEFxXoO"
INTEGER = r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0[0-7]*|[1-9][0-9]{0,19})|0b[-+][01]+"
FLOAT = r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
FRACTION = r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?"


def resolve(word: str) -> Scalar:
    """Returns the value as Go holds it: a float stays a float, which matters for keys and tags."""
    if word in WORDS:
        return WORDS[word]
    if word[0] not in NUMBER_STARTS or word.startswith("--"):
        return word
    if word.isdecimal() and word.isascii() and word[0] != "0" and len(word) < 19:
        return int(word)
    # Addresses, versions and amounts such as 250m, which would otherwise meet two patterns each.
    if word.count(".") > 1 or word.strip(IN_NUMBERS):
        return word
    digits = word.replace("_", "")
    if word[0] != "." and re.fullmatch(INTEGER, digits):
        number = _integer(digits)
        if -(2**63) <= number < (2**63 if digits[0] == "+" else 2**64):
            return number
    is_float = re.fullmatch(FRACTION, word) if word[0] == "." else re.fullmatch(FLOAT, digits)
    return float(digits) if is_float and math.isfinite(float(digits)) else word


def _integer(digits: str) -> int:
    if digits.startswith(("0b-", "0b+")):
        return int(digits[2:], 2)
    return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)


def as_json(value: Scalar) -> Scalar:
    """Converts a value as Go does for JSON, where a whole float such as 8080.0 becomes an integer."""
    if type(value) is not float or not math.isfinite(value):
        return value
    from decimal import Decimal

    if value and not 1e-6 <= abs(value) < 1e21:
        return Number(repr(value).replace("e-0", "e-"))
    exact = Decimal(repr(value))
    return int(exact) if value.is_integer() else Number(format(exact, "f"))


def as_key(value: Scalar) -> str | None:
    """Returns the JSON key that a YAML key becomes, or None where Go has no text for it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return _single_precision(value)
    return None if value is None or (isinstance(value, int) and value >= 2**63) else str(value)


def _single_precision(value: float) -> str:
    import struct
    from decimal import Decimal

    def rounded(number: float) -> float:
        try:
            return float(struct.unpack("<f", struct.pack("<f", number))[0])
        except OverflowError:
            return math.copysign(math.inf, number)

    if not math.isfinite(target := rounded(value)):
        return str(target).replace("inf", ".inf").replace("nan", ".nan")
    shortest = next(text for places in range(9) if rounded(float(text := f"{target:.{places}e}")) == target)
    return format(Decimal(shortest), "f") if -4 <= int(shortest.partition("e")[2]) < 6 else shortest
