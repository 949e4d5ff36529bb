"""Signals that ask a run to checkpoint and stop."""

import os
import signal
import threading
import time
from types import FrameType
from typing import Any

from niic.watchdog import ECHO

NAMES = ("SIGINT", "SIGTERM", "SIGUSR1")


_entered: list[Signals] = []  # those that have set handlers
_forking = threading.local()


class Signals:
    """While this is entered a signal is only noted, in `received`. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.received = 0
        self._time = 0.0
        self._former: dict[int, Any] = {}

    def __enter__(self) -> Signals:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in NAMES if hasattr(signal, name)):
                self._former[number] = signal.signal(number, self._note)
            _entered.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self in _entered:
            _entered.remove(self)
        for number, handler in self._former.items():
            # None stands for a handler that was set outside Python, which cannot be put back.
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            self.received, self._time = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._time + ECHO:
            raise KeyboardInterrupt


def _before_fork() -> None:
    # A signal that reached the child before its handlers were back would be lost.
    held = [number for signals in _entered for number in signals._former]
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, held)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    """Give the user's handlers to a process that the model forks, so that its pool can end it."""
    while _entered:
        _entered[-1].__exit__()
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
