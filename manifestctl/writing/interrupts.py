"""Holds back Ctrl-C, a lost connection and SIGTERM while something must not be left half done."""

import signal
import threading
from collections.abc import Callable
from typing import Any


class Interrupts:
    """A signal that is still held at the end of the block is dropped: the work that it would have ended is over."""

    def __init__(self) -> None:
        self.caught: list[int] = []
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> "Interrupts":
        return self

    def __exit__(self, *_: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def hold(self, notify: Callable[[int], None] = lambda _: None) -> None:
        def catch(number: int, _frame: object) -> None:
            self.caught.append(number)
            notify(number)

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
                if signal.getsignal(number) != signal.SIG_IGN:
                    self._handlers[number] = signal.signal(number, catch)

    def admit(self) -> None:
        """Lets signals through again, beginning with the first that was held."""
        self.__exit__()
        if self.caught:
            signal.raise_signal(self.caught[0])
