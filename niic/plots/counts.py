"""How many blocks the data asks for, and where they lie."""

from typing import Any

import numpy as np

from niic.plots import canvas
from niic.plots.canvas import BLUE, GREY, TEXT, Figure, Quantity

BINS = 300
FLOOR = 1e-3  # of a draw's worth of blocks in a bin; below that only a few draws would show


def plot(counts: list[dict[str, Any]], name: Quantity, keys: Quantity, log: bool, note: str) -> Figure:
    """`keys` has a row for each draw, with NaN for each unused block."""
    figure = canvas.blank(7.0, 2.8)
    left, right = map(canvas.styled, figure.subplots(1, 2, width_ratios=[1, 2]))
    known = [each for each in counts if each["probability"] is not None]
    numbers, shares, errors = (
        [each[key] or 0 for each in known] for key in ("count", "probability", "error")
    )
    left.bar(numbers, shares, 0.7, yerr=errors, color=BLUE, error_kw={"elinewidth": 0.8, "ecolor": "k"})
    left.xaxis.set_major_locator(canvas.MaxNLocator(9, integer=True, min_n_ticks=1))
    left.set(xlim=(counts[0]["count"] - 0.6, counts[-1]["count"] + 0.6), ylim=(0, 1.02))
    left.set_xlabel(name.words(), **canvas.fitting(name.words(), 2))
    left.set_ylabel("probability", **TEXT)
    left.set_title(note, color=GREY, **TEXT)

    values = keys.values[~np.isnan(keys.values)]
    if values.size:
        edges = np.histogram_bin_edges(np.log(values) if log else values, BINS)
        edges = np.exp(edges) if log else edges
        heights = np.histogram(values, edges)[0] / len(keys.values)
        right.stairs(heights, edges, fill=True, color=BLUE, edgecolor=BLUE, linewidth=0.6, baseline=FLOOR)
    right.set(xscale="log" if log else "linear", yscale="log", ylim=(FLOOR, 2))
    right.set_xlabel(keys.words(), **canvas.fitting(keys.words(), 4))
    right.set_ylabel("expected number in each bin", **TEXT)
    return figure
