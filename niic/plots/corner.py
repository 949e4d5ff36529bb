"""The corner plot."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from niic.plots import canvas
from niic.plots.canvas import BLUE, GREEN, Figure, Quantity

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from ArviZ, which corner loads
    import corner

LEVELS = (0.683, 0.954)  # of the mass inside the contours


def plot(quantities: list[Quantity], truths: Sequence[float | None], options: dict[str, Any]) -> Figure:
    origins, units, labels = zip(*(canvas.units(q.label or q.name, q.values) for q in quantities))
    values = (np.column_stack([q.values.ravel() for q in quantities]) - origins) / units
    ranges = [
        (low, high) if low < high else (low - 1, high + 1) for low, high in zip(values.min(0), values.max(0))
    ]
    side = 1.7 * len(quantities) + 1.2
    figure = canvas.blank(side, side, layout="none")
    style = {"color": BLUE, "truth_color": GREEN, "levels": LEVELS, "range": ranges, "quiet": True} | options
    marks = (np.array(truths, dtype=float) - origins) / units
    alone = len(quantities) == 1  # then corner fails to mark a true value
    corner.corner(values, fig=figure, labels=labels, truths=None if alone else marks, **style)
    if alone:
        figure.axes[0].axvline(marks[0], color=style["truth_color"])
    for axes in figure.axes:
        for text in (axes.xaxis.label, axes.yaxis.label):
            text.set_parse_math(any(q.label and q.label in text.get_text() for q in quantities))
    return figure
