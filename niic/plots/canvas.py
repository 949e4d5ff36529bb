"""The look that all figures share. They are made without pyplot, so no global state is touched."""

import io
import math
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from niic.state import Matrix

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
    count: int, width: float, height: float, columns: int, gap: float = 0.45
) -> tuple[Figure, list[Axes]]:
    """Return `count` styled axes of about this size in inches, in rows of `columns`, `gap` apart."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    if count <= 6:
        figure = blank(columns * width + 0.2, rows * height + 0.4)
        places = figure.add_gridspec(rows, columns)
    else:
        # Measuring every label would double the time, and `units` keeps them short.
        across, down = columns * width + 0.2, rows * height + 0.75 - gap
        figure = blank(across, down, layout="none")
        places = figure.add_gridspec(rows, columns, wspace=0.65 / (width - 0.65), hspace=gap / (height - gap))
        places.update(left=0.7 / across, right=1 - 0.15 / across, bottom=0.45 / down, top=1 - 0.3 / down)
    return figure, [styled(figure.add_subplot(places[k])) for k in range(count)]


def styled(axes: Axes) -> Axes:
    axes.tick_params(direction="in", labelsize=SIZE - 1, length=3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.get_offset_text().set_fontsize(SIZE - 2)
    return axes


def units(name: str, values: np.ndarray) -> tuple[float, float, str]:
    """Return an origin and a unit that keep the numbers on an axis short, and a label that states them."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return 0.0, 1.0, name
    origin, power = 0.0, math.floor(math.log10(high - low))
    if min(abs(low), abs(high)) > 300 * (high - low):
        origin = round(low - 0.5 * 10.0 ** (power + 1), -power - 1)
        name = f"{name} {'−' if origin > 0 else '+'} {abs(origin):.15g}"
    if -3 < power < 5:
        return origin, 1.0, name
    return origin, 10.0**power, f"({name}) / 1e{power}" if origin else f"{name} / 1e{power}"


def fitting(label: str, inches: float) -> dict[str, Any]:
    """Return the options of `TEXT`, in type small enough for the label to fit."""
    return TEXT | {"fontsize": float(np.clip(120 * inches / max(len(label), 1), 4.5, SIZE))}


def counts(axes: Axes) -> None:
    """Write the numbers along x as 200k or 1.5M."""
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def legend(owner: Axes | Figure, entries: dict[str, Any], **options: Any) -> None:
    box = owner.legend(
        list(entries.values()), [""] * len(entries), frameon=False, fontsize=SIZE - 1, **options
    )
    for label, name in zip(box.get_texts(), entries):
        label.set(text=name, parse_math=False, usetex=False)


def save(figure: Figure, path: Path) -> None:
    # Journals refuse the Type 3 fonts that are the default.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(path, dpi=min(200, 3000 / max(figure.get_size_inches())))
