"""The model's curves over the data, with the residuals beneath."""

from typing import Any, NamedTuple

import numpy as np

from niic.plots import canvas
from niic.plots.canvas import BLUE, GREY, TEXT, Figure
from niic.state import Matrix, Vector

BANDS = {"95%": (0.025, 0.975, 0.18), "68%": (0.16, 0.84, 0.35)}  # the quantiles, and the opacity
FEW_POINTS = 300  # more are drawn small and behind the band, which they would hide
HALF = 0.674  # of a normal lies within this many standard deviations
PLAUSIBLE = 5  # the factor within which error bars must match the residuals to be taken for such


class Fold(NamedTuple):
    period: float
    epoch: float  # where the phase is 0
    centre: float  # of the cycle whose curves are shown


def curves_over_data(
    at: Vector, curves: Matrix, data: Matrix, errors: Any, fold: Fold | None, labels: tuple[str, str]
) -> Figure:
    """`data` has columns x, y and perhaps a third. `errors` are values, or whether that column holds them."""
    x, y = data[:, :2].T
    median = np.median(curves, axis=0)
    residuals = y - np.interp(x, at, median)
    bars = _error_bars(data, residuals, errors)
    order = np.arange(at.size)
    if fold:
        cycle = np.flatnonzero(np.abs(at - fold.centre) <= fold.period / 2)
        at, x = (((values - fold.epoch) / fold.period + 0.5) % 1 - 0.5 for values in (at, x))
        order = cycle[np.argsort(at[cycle])]

    figure = canvas.blank(6.0, 4.2)
    upper, lower = map(canvas.styled, figure.subplots(2, sharex=True, height_ratios=[3, 1]))
    few = x.size < FEW_POINTS
    key: dict[str, Any] = {}
    style: dict[str, Any] = {"fmt": "o", "color": "k", "mew": 0, "elinewidth": 0.5, "rasterized": not few}
    style |= {"ms": 2.5, "zorder": 3} if few else {"ms": 1.5, "alpha": 0.45, "ecolor": "0.7", "zorder": 1}
    key["data"] = upper.errorbar(x, y, bars, **style)
    lower.errorbar(x, residuals, bars, **style)
    (key["posterior median"],) = upper.plot(at[order], median[order], color=BLUE, linewidth=1)
    lower.axhline(0, color=GREY, linewidth=0.6)
    for name, (*levels, opacity) in reversed(BANDS.items()):
        low, high = np.quantile(curves[:, order], levels, axis=0)
        shade: dict[str, Any] = {"color": BLUE, "alpha": opacity, "linewidth": 0, "zorder": 2}
        key[f"{name} credible band"] = upper.fill_between(at[order], low, high, **shade)
        lower.fill_between(at[order], low - median[order], high - median[order], **shade)
    canvas.legend(figure, key, loc="outside upper center", ncols=4, columnspacing=1, handletextpad=0.5)
    upper.set_ylabel(labels[1], **canvas.fitting(labels[1], 3))
    lower.set_ylabel("residual", **TEXT)
    lower.set_xlabel(labels[0], **canvas.fitting(labels[0], 5))
    lower.yaxis.set_major_locator(canvas.MaxNLocator(4, steps=[1, 2, 5, 10], symmetric=True))
    lower.set_xlim((-0.5, 0.5) if fold else None)
    figure.align_ylabels()
    return figure


def _error_bars(data: Matrix, residuals: Vector, errors: Any) -> Vector | None:
    if errors is None:
        # A third column may as well be another variable, so it must pass for errors.
        positive = data.shape[1] > 2 and (data[:, 2] > 0).all()
        errors = bool(
            positive and 1 / PLAUSIBLE < np.nanmedian(np.abs(residuals) / data[:, 2]) / HALF < PLAUSIBLE
        )
    if isinstance(errors, bool):
        return data[:, 2] if errors else None
    return np.broadcast_to(errors, len(data))
