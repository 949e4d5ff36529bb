"""What a run says while it works. All of it is plain text, on standard error."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable
from typing import Any

LEAST_GAIN, COMPILING = 0.01, 10.0  # less progress within so many seconds may be a pause to compile
REDRAW = 0.2  # seconds between two drawings of the line on a terminal
FIRST_PAUSE, LONGEST_PAUSE = 2.0, 60.0  # between two lines of a log; the pause doubles
BAR = 16


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}" if seconds < 999 * size else f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def printable(text: str) -> str:
    """Keep a user's names and paths from acting as terminal controls."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def _write(text: str) -> None:
    # A closed pipe or a full log must not cost the run.
    with contextlib.suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)


class Display:
    """Notes are always shown. Progress, if wanted, is shown once the run has lasted `delay` seconds."""

    def __init__(self, progress: bool, delay: float = 0.0, plain: bool = False) -> None:
        self.progress, self.delay = progress, delay
        self._live = not plain and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._pause = REDRAW if self._live else FIRST_PAUSE
        self._began: float | None = None
        self._due = 0.0
        self._base: tuple[float, float] | None = None  # a time, and the fraction done by then
        self._width = 0  # of the line that is to be drawn over

    def note(self, text: str) -> None:
        self.clear()
        _write(printable(text) + "\n")

    def announce(self, text: str) -> None:
        if self.progress and not self.delay:
            self.note(text)

    def show(self, progress: Callable[[], Any]) -> None:
        """Draw what `progress` returns, a phase, a fraction and details, if it is time to."""
        now = time.monotonic()
        if not self.progress or now < self._due:
            return
        phase, fraction, detail = progress()
        if self._began is None:
            self._began = now
            if self.delay:
                self._due = now + self.delay
                return
        self._due = now + self._pause
        elapsed, head, tail = now - self._began, phase, ""
        if fraction is not None:
            bar = f" [{'#' * round(BAR * fraction):.<{BAR}}]" if self._live else ""
            head += f"{bar} {int(100 * fraction)}%"
            # The pace is taken from the second line on, since the first leg may have had to compile.
            if self._base and fraction > self._base[1]:
                seconds, gain = now - self._base[0], fraction - self._base[1]
                if gain > LEAST_GAIN or seconds > COMPILING:
                    tail = f", {duration(seconds / gain * (1 - fraction))} left"
            elif elapsed:
                self._base = now, fraction
        line = printable(f"{head}, {duration(elapsed)}{tail}: {detail}")
        if self._live:
            line = line[: shutil.get_terminal_size((160, 0)).columns - 1]
            _write("\r" + line.ljust(self._width))
            self._width = len(line)
        else:
            self.note(line)
            self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def clear(self) -> None:
        if self._width:
            _write("\r" + " " * self._width + "\r")
            self._width = 0
