"""The look that all figures share. They are made without pyplot, so no global state is touched."""

import io
import math
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import EngFormatter, Formatter, MaxNLocator

from niic.state import Matrix
from niic.stats.digits import rounded

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED)
GREY = "0.45"
SIZE = 9  # points

# A name is shown as it was typed, whatever dollar signs and underscores it holds.
TEXT: dict[str, Any] = {"fontsize": SIZE, "parse_math": False, "usetex": False}


class Quantity(NamedTuple):
    name: str
    values: Matrix  # (chains, n)
    label: str | None = None  # the user's own mathtext
    unit: str | None = None
    peaks: Sequence[dict[str, Any]] = ()  # as in the summary, if there are several

    def words(self, unit: bool = True) -> str:
        """Return the label, or else the name, and the unit, as mathtext in which only the label is active."""
        return ((self.label and _drawable(self.label)) or escaped(self.name)) + (
            f" ({escaped(self.unit)})" if unit and self.unit else ""
        )


class PlainDigits(Formatter):
    """Ticks in full, with no offset to add: a period as 4.766, and a date as 2457582.93."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.15g}"

    def format_ticks(self, values: list[float]) -> list[str]:
        step = float(f"{abs(values[1] - values[0]):.3g}") if len(values) > 1 else None
        digits = 2 if step and f"{step:.1e}"[2] != "0" else 1  # steps of 2.5 need another figure
        numbers = (rounded(value, step, digits) for value in values)
        return [
            re.sub(r"(.+)e\+?(-?)0?(\d+)", r"$\1{\\times}10^{\2\3}$", each).replace("-", "−")
            for each in numbers
        ]


class Picture(Figure):
    """A figure that a notebook shows although pyplot does not know it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=100)
        return image.getvalue()


def blank(width: float, height: float, layout: Any = "constrained") -> Figure:
    figure = Picture(figsize=(width, height), layout=layout)
    FigureCanvasAgg(figure)
    return figure


def panels(
    count: int, width: float, height: float, columns: int, gap: float = 0.45, left: float = 0.65
) -> tuple[Figure, list[Axes]]:
    """Return `count` styled axes of about this size in inches, in rows of `columns`, `gap` apart.

    `left` is the room that the numbers and the label beside a panel need.
    """
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width += left - 0.65
    if count <= 6:
        figure = blank(columns * width + 0.2, rows * height + 0.4)
        places = figure.add_gridspec(rows, columns)
    else:
        # Measuring every label would double the time.
        across, down = columns * width + 0.2, rows * height + 0.75 - gap
        figure = blank(across, down, layout="none")
        places = figure.add_gridspec(rows, columns, wspace=left / (width - left), hspace=gap / (height - gap))
        places.update(
            left=(left + 0.05) / across, right=1 - 0.15 / across, bottom=0.45 / down, top=1 - 0.3 / down
        )
    return figure, [styled(figure.add_subplot(places[k])) for k in range(count)]


def styled(axes: Axes) -> Axes:
    axes.tick_params(direction="in", labelsize=SIZE - 1, length=3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(PlainDigits())
    return axes


def _drawable(label: str) -> str | None:
    """A stored label may hold a paper's own macro, which must not cost the figure."""
    try:
        MathTextParser("path").parse(label)
    except ValueError:
        warnings.warn(f"Matplotlib cannot draw the label {label}, so the name is used.", stacklevel=2)
        return None
    return label


def escaped(words: str) -> str:
    return words.replace("$", r"\$")


def length(mathtext: str) -> int:
    """Return about how many characters wide this is when it is drawn."""
    seen = re.sub(r"_\{-.*?\}|[$_^{}]", "", re.sub(r"\\[a-zA-Z]+", "x", mathtext))
    return max(map(len, seen.splitlines()), default=0)


def fitting(mathtext: str, inches: float) -> dict[str, Any]:
    """Return the options that draw this in type small enough to fit."""
    size = float(np.clip(120 * inches / max(length(mathtext), 1), 4.5, SIZE))
    return TEXT | {"fontsize": size, "parse_math": True}


def counts(axes: Axes) -> None:
    """Write the numbers along x as 200k or 1.5M."""
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def legend(owner: Axes | Figure, entries: dict[str, Any], **options: Any) -> None:
    options = {"frameon": False, "fontsize": SIZE - 1} | options
    box = owner.legend(list(entries.values()), [""] * len(entries), **options)
    for label, name in zip(box.get_texts(), entries):
        label.set(text=name, parse_math=False, usetex=False)


def save(figure: Figure, path: Path) -> None:
    # Journals refuse the Type 3 fonts that are the default.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(path, dpi=min(200, 3000 / max(figure.get_size_inches())))
