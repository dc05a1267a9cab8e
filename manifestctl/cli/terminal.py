"""The operator at a terminal: sees plans and progress, and answers questions."""

import io
import os
import select
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from manifestctl.findings import Json
from manifestctl.output.changes import plan_lines
from manifestctl.output.console import Console
from manifestctl.output.style import safe
from manifestctl.writing.model import Plan, Transaction, Workspace

ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


class Terminal:
    """With JSON, standard output is kept for the result, and everything else goes to standard error."""

    def __init__(self, workspace: Workspace, console: Console, is_json: bool) -> None:
        self.workspace, self.is_json, self._console = workspace, is_json, console
        self.gate, self.style = console.gate, console.error_style if is_json else console.style
        self.begun: list[Transaction] = []
        self.lost_output: OSError | None = None
        self._shown: float | None = None

    @property
    def can_answer(self) -> bool:
        with suppress(OSError), _open_terminal():
            return True
        return False

    def show(self, plan: Plan) -> None:
        self.learn(plan)
        if not (self.is_json and (self.workspace.options.yes or self.workspace.options.dry_run)):
            self.write(plan_lines(self.workspace, plan, self.style))
        self._shown = time.monotonic()

    def learn(self, plan: Plan) -> None:
        """Tells the gate of the plan's contents, which need not be on disk when a log or a message quotes them."""
        changes = (plan.main, *plan.transaction.changes)
        self.gate.learn(lambda: [(not one.is_manifest, side) for one in changes for side in (one.before, one.after)])

    def tell(self, progress: str) -> None:
        clock = "" if self._shown is None else self.style(f"{time.monotonic() - self._shown:4.0f} s  ", "dim")
        self.write([clock + self.style(progress)])

    def begin(self, transaction: Transaction) -> None:
        self.begun.append(transaction)

    def write(self, lines: Iterable[str]) -> None:
        with self._surviving(is_result=not self.is_json):
            (self._console.tell if self.is_json else self._console.print)(lines)

    def write_json(self, result: Json) -> None:
        with self._surviving(is_result=True):
            self._console.print_json(result)

    @contextmanager
    def _surviving(self, is_result: bool) -> Iterator[None]:
        """A terminal that has gone must not stop a write halfway, so the failure waits for the command's end."""
        try:
            yield
        except OSError as error:
            if is_result:
                self.lost_output = error

    def ask(self, question: str, default: bool = False, seconds: float | None = None) -> bool | None:
        answer = ask_on_terminal(self.gate.text(question), default, seconds)
        if seconds is None and self._shown is not None:
            self._shown = time.monotonic()
        return answer


def ask_on_terminal(question: str, default: bool = False, seconds: float | None = None) -> bool | None:
    """Uses the controlling terminal, since standard input may be the manifest. Returns None without one."""
    try:
        with _open_terminal() as terminal:
            return _prompt(terminal, f"{safe(question)} [{'Y/n' if default else 'y/N'}] ", default, seconds)
    except OSError:
        return None


def _open_terminal() -> io.FileIO:
    return open(os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY), "r+b", buffering=0)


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
