"""The formats of text that the schemas name. Each check returns what is wrong, or None if the text fits."""

import binascii
import re
from base64 import b64decode
from collections.abc import Callable
from functools import partial

from manifestctl.components.forms import seconds
from manifestctl.rules.config_files import cel

CERTIFICATE = r"(?m)^-----BEGIN CERTIFICATE-----[ \t\r]*\n([A-Za-z0-9+/=\s]*)^-----END CERTIFICATE-----"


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


def whole_certificates(pem: str) -> list[bool]:
    """Says of each certificate whether it is whole. It starts with its own length, which shows if lines were lost."""
    blocks = [der for body in re.findall(CERTIFICATE, pem) if (der := decoded_base64("".join(body.split())))]
    return [der[:2] == b"\x30\x82" and int.from_bytes(der[2:4], "big") + 4 == len(der) for der in blocks]


def _certificates(text: str) -> str | None:
    found = whole_certificates(text)
    if not all(found):
        return "a certificate in it is damaged"
    return None if found else ""


FORMATS: dict[str, Callable[[str], str | None]] = {
    "base64": _base64,
    "go-duration": _duration,
    "pem-certificates": _certificates,
    "cel-claims-value": partial(cel.expression_fault, "claims", False),
    **{f"cel-{variable}-condition": partial(cel.expression_fault, variable, True) for variable in cel.FIELDS},
}
