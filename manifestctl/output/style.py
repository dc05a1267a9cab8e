"""Colour, and the escapes that keep text from a file from steering the terminal."""

import os
import re
from typing import TextIO

from manifestctl.secrets.gate import Gate

CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "1;33", "cyan": "36"}
SEVERITY_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def safe(text: str) -> str:
    """One line in which control, invisible and direction-changing characters are spelt out."""
    if text.isprintable():
        return text
    return re.sub(r"[^ -~]", lambda match: match[0] if match[0].isprintable() else ascii(match[0])[1:-1], text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Style:
    """Calling it makes text safe, and paints it where the stream shows colour. `gate` is closed unless one is given."""

    def __init__(self, stream: TextIO | None = None, gate: Gate | None = None) -> None:
        self.gate = gate or Gate()
        is_terminal = stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
        is_wanted = is_terminal or (stream is not None and bool(os.environ.get("FORCE_COLOR")))
        self.has_colour = is_wanted and not os.environ.get("NO_COLOR")

    def __call__(self, text: str, colour: str = "") -> str:
        return f"\x1b[{CODES[colour]}m{safe(text)}\x1b[0m" if colour and self.has_colour else safe(text)
