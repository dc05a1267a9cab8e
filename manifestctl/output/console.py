"""The one place that writes to standard output and standard error. All that it writes has passed the gate."""

import json
import os
import sys
from collections.abc import Iterable

from manifestctl.findings import Json
from manifestctl.output.style import Style
from manifestctl.secrets.gate import Gate


class Console:
    """`style` is for standard output, and `error_style` for standard error."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.style, self.error_style = Style(sys.stdout, gate), Style(sys.stderr, gate)

    def print(self, lines: Iterable[str], flush: bool = True) -> None:
        print(self._text(lines), end="", flush=flush)

    def print_json(self, value: Json, indent: int | None = 2, flush: bool = True) -> None:
        print(json_text(value, self.gate, indent), flush=flush)

    def print_report(self, lines: Iterable[str]) -> None:
        """Prints lines as they are: our manual, or a report whose parts passed the gate before they were escaped."""
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()

    def stream(self, event: Iterable[str] | Json) -> None:
        """Prints unbuffered, so that an event which nobody reads any more is not tried again."""
        text = f"{json_text(event, self.gate)}\n" if isinstance(event, dict) else self._text(event)
        data = text.encode(sys.stdout.encoding, "backslashreplace")
        try:
            while data:
                data = data[os.write(sys.stdout.fileno(), data) :]
        except BrokenPipeError:
            return

    def tell(self, lines: Iterable[str]) -> None:
        """Prints to standard error."""
        print(self._text(lines), end="", file=sys.stderr, flush=True)

    def complain(self, message: str, hint: str = "", details: Iterable[str] = ()) -> None:
        style = self.error_style
        below = (f"  {style(line)}" for line in (hint, *details) if line)
        self.tell([f"{style('manifestctl:', 'red')} {style(message)}", *below])

    def _text(self, lines: Iterable[str]) -> str:
        return "".join(f"{self.gate.text(line)}\n" for line in lines)


def json_text(value: Json, gate: Gate, indent: int | None = None) -> str:
    return json.dumps(gate.data(value), indent=indent, default=str)
