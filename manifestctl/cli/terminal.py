"""The operator at a terminal: sees plans and progress, and answers questions."""

import io
import json
import os
import select
import sys
import time
from collections.abc import Iterable
from typing import TextIO

from manifestctl.findings import Json
from manifestctl.output.changes import plan_lines
from manifestctl.output.style import Style, safe
from manifestctl.writing.model import Plan, Transaction, Workspace

ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


class Terminal:
    """With JSON, standard output is kept for the result, and everything else goes to standard error."""

    def __init__(self, workspace: Workspace, is_json: bool) -> None:
        self.workspace, self.is_json = workspace, is_json
        self.stream = sys.stderr if is_json else sys.stdout
        self.style = Style(self.stream)
        self.begun: list[Transaction] = []
        self.lost_output: OSError | None = None
        self._shown: float | None = None

    def show(self, plan: Plan) -> None:
        if not (self.is_json and (self.workspace.options.yes or self.workspace.options.dry_run)):
            self.write(plan_lines(self.workspace, plan, self.style))
        self._shown = time.monotonic()

    def tell(self, progress: str) -> None:
        clock = "" if self._shown is None else self.style(f"{time.monotonic() - self._shown:4.0f} s  ", "dim")
        self.write([clock + self.style(progress)])

    def begin(self, transaction: Transaction) -> None:
        self.begun.append(transaction)

    def write(self, lines: Iterable[str]) -> None:
        self._print("".join(f"{line}\n" for line in lines), self.stream)

    def write_json(self, result: Json) -> None:
        self._print(f"{json.dumps(result, indent=2)}\n", sys.stdout)

    def _print(self, text: str, stream: TextIO) -> None:
        """A terminal that has gone must not stop a write halfway, so the failure waits for the command's end."""
        try:
            print(text, end="", file=stream, flush=True)
        except OSError as error:
            if stream is sys.stdout:
                self.lost_output = error

    def ask(self, question: str, default: bool = False, seconds: float | None = None) -> bool | None:
        answer = ask_on_terminal(question, default, seconds)
        if seconds is None and self._shown is not None:
            self._shown = time.monotonic()
        return answer


def ask_on_terminal(question: str, default: bool = False, seconds: float | None = None) -> bool | None:
    """Uses the controlling terminal, since standard input may be the manifest. Returns None without one."""
    try:
        with open(os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY), "r+b", buffering=0) as terminal:
            return _prompt(terminal, f"{safe(question)} [{'Y/n' if default else 'y/N'}] ", default, seconds)
    except OSError:
        return None


def _prompt(terminal: io.FileIO, text: str, default: bool, seconds: float | None) -> bool | None:
    while True:
        terminal.write(text.encode(errors="replace"))
        has_input = select.select([terminal], [], [], seconds)[0]
        if not (line := terminal.readline() if has_input else b""):
            terminal.write(b"\n")
            return False if has_input else None
        answer = line.decode(errors="replace").strip().lower()
        if not answer or answer in ANSWERS:
            return ANSWERS.get(answer, default)
