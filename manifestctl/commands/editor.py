"""Runs the user's editor, without a shell."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.writing.interrupts import Interrupts

VARIABLES = ("KUBE_EDITOR", "VISUAL", "EDITOR")
# These open a file at `+LINE`, and take over the terminal. Any other program might take that for a file name.
SCREEN_EDITORS = frozenset(
    {"vi", "vim", "nvim", "nano", "pico", "emacs", "micro", "joe", "mcedit", "kak", "sensible-editor"}
)


class Editor:
    def __init__(self) -> None:
        variable = next((name for name in VARIABLES if os.environ.get(name, "").strip()), "")
        setting = os.environ[variable] if variable else "vi"
        try:
            self.command = [setting] if shutil.which(setting) else shlex.split(setting)
        except ValueError as error:
            raise UsageError(f"{variable} cannot be read: {str(error).lower()}") from None
        if not (program := self.command and shutil.which(self.command[0])):
            source = f", which {variable} names" if variable else ""
            message = f"cannot find the editor {(self.command or [''])[0]!r}{source}"
            raise ManifestctlError(message, "set EDITOR to a program; sudo keeps it only if told: sudo EDITOR=nano ...")
        # Debian's `editor` is a link to one of them, and a user's own `editor` may be anything.
        names = (os.path.basename(path).partition(".")[0] for path in (program, os.path.realpath(program)))
        self._is_on_screen = not SCREEN_EDITORS.isdisjoint(names)
        # With options of its own it may be running a script.
        if self._is_on_screen and len(self.command) == 1 and not _has_terminal():
            hint = "use ssh -t, or change the file with manifestctl set or apply"
            raise ManifestctlError(f"there is no terminal for {self.command[0]}; nothing was changed", hint)

    def open(self, path: Path, line: int | None = None) -> None:
        """Raises where the editor fails, and KeyboardInterrupt where we were told to end."""
        command = [*self.command, *([f"+{line}"] if line and self._is_on_screen else []), str(path)]
        with ExitStack() as stack:
            interrupts = stack.enter_context(Interrupts())
            try:
                child = subprocess.Popen(command, **_streams(stack, self._is_on_screen))
            except OSError as error:
                raise ManifestctlError(f"cannot start the editor {command[0]}: {describe(error)}") from None
            # Ctrl-C belongs to the editor, which gets it from the terminal.
            interrupts.hold(lambda number: None if number == signal.SIGINT else child.send_signal(number))
            code = child.wait()
        if set(interrupts.caught) - {signal.SIGINT} or code == -signal.SIGINT:
            raise KeyboardInterrupt
        if code:
            ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise ManifestctlError(f"the editor {command[0]} {ending}; nothing was changed")


def _has_terminal() -> bool:
    with suppress(OSError):
        os.close(os.open("/dev/tty", os.O_RDWR))
        return True
    return os.isatty(0)


def _streams(stack: ExitStack, is_on_screen: bool) -> dict[str, Any]:
    """The terminal, even where our own output is redirected; and never the standard output that may carry JSON."""
    with suppress(OSError):
        terminal = os.open("/dev/tty", os.O_RDWR)
        stack.callback(os.close, terminal)
        return {"stdin": None if os.isatty(0) else terminal, "stdout": None if os.isatty(1) else terminal}
    # A screen editor would wait for keys on a pipe for ever.
    return {"stdout": sys.stderr, "stdin": subprocess.DEVNULL if is_on_screen and not os.isatty(0) else None}
