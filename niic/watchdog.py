"""Ends a call of the model that never returns, once the run has been asked to stop.

Python handles a signal only between its own instructions, so it never would inside machine code. A thread of
this module learns of signals through `signal.set_wakeup_fd`, and looks at which calls are in progress.
"""

import contextlib
import ctypes
import itertools
import math
import os
import signal
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

POLL = 0.25  # seconds between two looks
PAUSE = 2.0  # a longer gap between them means that the process was suspended, which is no fault of a call
ECHO = 1.0  # seconds within which a repeat is the launcher passing on the same Ctrl-C
# Seconds for which a call may go on. Each is lengthened by SLACK times the longest call that has returned.
SILENT = 10.0  # before its point is shown
IMPATIENT = 2.0  # after a second Ctrl-C
TERMINATED = 10.0  # after SIGTERM, which Slurm follows with SIGKILL after 30
OVERDUE = 30.0  # after Max_seconds or SIGUSR1
SLACK = 10

_records: weakref.WeakValueDictionary[tuple[int, int], NDArray[np.float64]] = weakref.WeakValueDictionary()
_serial = itertools.count()


class CallTooLong(BaseException):
    """Raised inside a plain Python model, which shows its line and lets the run be saved."""

    def __str__(self) -> str:
        return "the call went on long after the run was to stop. Look for a loop that never ends."


def record(theta: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a count followed by a copy of theta, which is watched for as long as it is kept.

    This thread passes the copy to the model, and adds 1 to the count before and after each call.
    """
    import numpy as np  # here, since a spare MPI rank imports this module and needs no NumPy

    watched = _records[threading.get_ident(), next(_serial)] = np.concatenate([[0.0], theta])
    return watched


class Watchdog:
    def __init__(self) -> None:
        self.names: Sequence[str] = ()  # of the parameters
        self.relay: Callable[[int], None] = lambda number: None  # passes a signal on to worker processes
        self._ends: list[tuple[float, float, str, int]] = []  # from when, patience, why, exit status
        self._seen: dict[tuple[int, int, float], float] = {}  # when each call in progress was first seen
        self._longest, self._interrupted, self._shown = 0.0, math.inf, False
        self._looked = time.monotonic()

    def limit(self, max_seconds: float | None) -> None:
        if max_seconds:
            self._ends.append((time.monotonic() + max_seconds, OVERDUE, "Max_seconds has passed", 1))

    def run(self, signals: socket.socket, former: int) -> None:
        """Watch until the socket of signals is shut. `former` is where they went before, or -1."""
        signals.settimeout(POLL)
        while True:
            with contextlib.suppress(TimeoutError):
                if not (numbers := signals.recv(64)):
                    return
                with contextlib.suppress(OSError):
                    os.write(former, numbers)
                for number in numbers:
                    self._hear(number)
            self._look()

    def _hear(self, number: int) -> None:
        now = time.monotonic()
        if number == signal.SIGINT:
            self._interrupted = min(self._interrupted, now)
        if number == signal.SIGINT and now > self._interrupted + ECHO:
            self._ends.append((now, IMPATIENT, "Ctrl-C was pressed twice", 128 + number))
        elif number in (signal.SIGTERM, signal.SIGUSR1):
            patience = TERMINATED if number == signal.SIGTERM else OVERDUE
            self._ends.append((now, patience, f"{signal.Signals(number).name} has come", 128 + number))
        else:
            return
        self.relay(signal.SIGTERM if number == signal.SIGINT else number)

    def _look(self) -> None:
        now, calls = time.monotonic(), _in_progress()
        if now > self._looked + PAUSE:
            self._seen.clear()
        self._looked = now
        ended = [now - began for call, began in self._seen.items() if call not in calls]
        self._longest = max([self._longest, *(seconds - POLL for seconds in ended)])
        self._seen = {call: self._seen.get(call, now) for call in calls}
        slack = SLACK * self._longest
        for call, began in self._seen.items():
            for asked, patience, why, status in self._ends:
                if now > max(asked, began) + patience + slack:
                    self._end(call, f"{self._describe(calls[call], now - began)}, and {why}", status)
                    return
            if now > began + SILENT + slack and not self._shown:
                self._shown = True
                _say(f"{self._describe(calls[call], now - began)}. If it never ends, press Ctrl-C twice.")

    def _describe(self, theta: list[float], seconds: float) -> str:
        names = self.names if len(self.names) == len(theta) else [f"theta[{i}]" for i in range(len(theta))]
        point = ", ".join(f"{name} = {value!r}" for name, value in zip(names, theta))
        return f"One call of the model has run for {seconds:.0f} s, at {point}"

    def _end(self, call: tuple[int, int, float], reason: str, status: int) -> None:
        error = ctypes.py_object(CallTooLong)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(call[0]), error)
        time.sleep(4 * POLL)
        if call in _in_progress():
            _say(
                f"Error: {reason}. Machine code cannot be interrupted, so the process ends here. "
                "Any checkpoint is still whole. Look for a loop that never ends at that point."
            )
            os._exit(status)


def _in_progress() -> dict[tuple[int, int, float], list[float]]:
    """Return theta for each call, which is known by its thread, its record and its count."""
    found = {}
    for reference in _records.valuerefs():
        if (watched := reference()) is not None:
            count, *theta = watched.tolist()
            if count % 2:
                found[(*reference.key, count)] = theta
    return found


def _say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # a closed terminal must not keep the process alive
        print(f"\n{text}", file=sys.stderr, flush=True)


_running: list[Watchdog] = []


def current() -> Watchdog:
    """Return the watchdog of this thread's run, or an idle one if there is none."""
    return _running[0] if _running and threading.current_thread() is threading.main_thread() else Watchdog()


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Watch the calls that are made meanwhile. Only a run in the main thread may end the process."""
    if _running or threading.current_thread() is not threading.main_thread():
        yield
        return
    signals, written = socket.socketpair()
    with signals, written:
        written.setblocking(False)
        former = signal.set_wakeup_fd(written.fileno(), warn_on_full_buffer=False)
        _running.append(watchdog := Watchdog())
        thread = threading.Thread(target=watchdog.run, args=(signals, former), name="niic", daemon=True)
        try:
            thread.start()
            yield
        finally:
            _running.clear()
            signal.set_wakeup_fd(former)
            written.shutdown(socket.SHUT_WR)  # unlike closing, this works while a forked child has a copy
            thread.join()
