"""The formats of text that the schemas name. Each check returns what is wrong, or None if the text fits."""

import binascii
import re
from base64 import b64decode
from collections.abc import Callable

from manifestctl.rules.control_plane.forms import seconds

CERTIFICATE = r"(?m)^-----BEGIN CERTIFICATE-----[ \t\r]*\n([A-Za-z0-9+/=\s]*)^-----END CERTIFICATE-----"
CEL_TOKEN = (
    r"(?s)(?P<skip>\s+|//[^\n]*)"
    r"""|(?P<value>[bB]?[rR](?P<raw>'''|\"\"\"|'|").*?(?P=raw)"""
    r"""|[bB]?(?P<quote>'''|\"\"\"|'|")(?:\\.|[^\\])*?(?P=quote)|`[^`]*`|(?!in\b)\w+)"""
    r"|(?P<operator>in\b|&&|\|\||[=!<>]=|[-+*/%<>?:.,!])|(?P<open>[(\[{])|(?P<close>[)\]}])|."
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}


def decoded_base64(text: str) -> bytes | None:
    """Go skips line ends, and nothing else."""
    letters = text.replace("\n", "").replace("\r", "")
    try:
        return None if len(letters) % 4 else b64decode(letters, validate=True)
    except (binascii.Error, ValueError):
        return None


def _base64(text: str) -> str | None:
    return "" if decoded_base64(text) is None else None


def _duration(text: str) -> str | None:
    return "" if seconds(text) is None else None


def _certificates(text: str) -> str | None:
    """A certificate starts with its own length, which shows whether lines were lost."""
    blocks = [der for body in re.findall(CERTIFICATE, text) if (der := decoded_base64("".join(body.split())))]
    if any(der[:2] != b"\x30\x82" or int.from_bytes(der[2:4], "big") + 4 != len(der) for der in blocks):
        return "a certificate in it is damaged"
    return None if blocks else ""


def _expression(text: str) -> str | None:
    """Finds slips in quotes, brackets and operators. Names and types are left to the program's own compiler."""
    closers, last = [], "operator"
    for token in re.finditer(CEL_TOKEN, text):
        kind, where = token.lastgroup, f"at character {token.start() + 1}"
        if kind is None:
            return f"the quote {where} is not closed" if token[0] in "'\"" else f"the sign {where} is no operator"
        if kind == "open":
            closers.append(CLOSERS[token[0]])
        elif kind == "close" and (not closers or closers.pop() != token[0]):
            return f"the bracket {where} closes nothing"
        elif kind == "value" and last in ("value", "close"):
            return f"an operator is missing {where}"
        if kind != "skip":
            last = kind
    if closers:
        return f'a "{closers[-1]}" is missing'
    return "a value is missing at its end" if last == "operator" else None


FORMATS: dict[str, Callable[[str], str | None]] = {
    "base64": _base64,
    "go-duration": _duration,
    "pem-certificates": _certificates,
    "cel": _expression,
}
