"""What the posterior looks like: the corner plot, and the model's curves over the data."""

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from niic.errors import InputError
from niic.plots import canvas
from niic.plots.canvas import BLUE, GREEN, RED, TEXT, Axes, Figure
from niic.results import extras, report, selection
from niic.state import Vector

if TYPE_CHECKING:
    from niic.results.result import Result

MOST_NAMES = 20
MOST_DRAWS = 300_000  # shared among the names, since more panels are smaller ones
LEVELS = (0.683, 0.954)  # of the mass inside the contours


class Scale(NamedTuple):
    """One quantity as it is drawn."""

    values: Vector
    limits: tuple[float, float]
    ticks: Vector
    words: list[str]
    label: str
    math: bool  # the label is the user's own mathtext, not a name
    marks: tuple[float, float]  # the mean, and the true value or NaN


def corner_plot(
    result: "Result",
    names: Sequence[str] | None,
    labels: Mapping[str, str],
    truths: Mapping[str, float],
    options: dict[str, Any],
) -> Figure:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from ArviZ, which corner loads
        import corner

    shown = canvas.chosen(result, names, MOST_NAMES, derived=True)
    columns = _columns(result, shown)
    count = len(shown)
    side = 3.0 if count == 1 else 1.7 if count <= 4 else 1.3
    scales = [
        _scale(name, values, labels.get(name), truths.get(name, np.nan), side)
        for name, values in zip(shown, columns)
    ]
    longest = max((len(word) for scale in scales for word in scale.words), default=1)
    slant = 45 if any(0.085 * len(" ".join(scale.words)) > side for scale in scales) else 0
    left = 0.0 if count == 1 else 0.14 + 0.07 * longest  # inches for the tick labels
    below = 0.16 + 0.05 * longest if slant else 0.24
    width, height = count * side + left + 0.45, count * side + below + 0.6
    figure = canvas.blank(width, height, layout="none")
    places = figure.add_gridspec(count, count, wspace=0.06, hspace=0.06)
    places.update(
        left=(left + 0.25) / width,
        right=1 - 0.2 / width,
        bottom=(below + 0.25) / height,
        top=1 - 0.35 / height,
    )
    colour = options.get("color", BLUE)
    levels = options.get("levels", LEVELS)
    style: dict[str, Any] = {
        "bins": int(np.clip(1.1 * columns[0].size ** (1 / 3), 15, 45)),
        "color": colour,
        "levels": levels,
        "smooth": 0.8,
        "plot_datapoints": False,
        "plot_density": False,
        "fill_contours": True,
        "no_fill_contours": True,
        "contour_kwargs": {"linewidths": 0.7},
        "contourf_kwargs": {"colors": [(colour, alpha) for alpha in np.linspace(0, 0.5, len(levels) + 1)]},
        "quiet": True,
    } | options

    for row, y in enumerate(scales):
        for column, x in enumerate(scales[: row + 1]):
            axes = figure.add_subplot(places[row, column])
            if x is y:
                _histogram(axes, x, style)
                title = f"{labels.get(shown[row], shown[row])} = {_estimate(columns[row])}"
                axes.set_title(title, y=1, pad=4, **_lettering(title, x.math, 0.95 * side))
            else:
                corner.hist2d(x.values, y.values, ax=axes, range=[x.limits, y.limits], **style)
                for at, mark in zip(zip(x.marks, y.marks), (RED, GREEN)):
                    axes.plot(*at, "+", color=mark, markersize=7)
                axes.set_ylim(y.limits)
                _label(axes.yaxis, y, column == 0, 0, left, side)
            axes.set_xlim(x.limits)
            _label(axes.xaxis, x, row == count - 1, slant, below, side)
    _key(figure, result, shown, names, bool(truths), levels)
    return figure


def _columns(result: "Result", names: list[str]) -> list[Vector]:
    derived = extras.derived(result.extras, result.selection.kept)
    if any(name in derived for name in names):
        stored = result.extras["derived_rows"]
        rows = stored[extras.within(stored, result.selection.kept)]
        step = int(rows[1] - rows[0]) if rows.size > 1 else 1
        thetas = result.read(range(rows[0], rows[-1] + 1, step)).thetas
    else:
        thetas = result.read(
            selection.thinned(
                result.selection.kept, MOST_DRAWS // max(len(names), 5) // len(result.source.chains)
            )
        ).thetas
    own = [name for name in names if name not in derived]
    found = derived | dict(zip(own, canvas.series(result, thetas, own)))
    return [found[name].ravel() for name in names]


def _range(values: Vector) -> tuple[float, float]:
    low, high = np.quantile(values, [0.0005, 0.9995])
    if low == high:
        pad = abs(low) * 1e-3 or 1.0
        return low - pad, high + pad
    return max(low - 0.05 * (high - low), values.min()), min(high + 0.05 * (high - low), values.max())


def _scale(name: str, values: Vector, label: str | None, truth: float, side: float) -> Scale:
    origin, unit, words = canvas.units(label or name, values)
    values = (values - origin) / unit
    low, high = _range(values)
    for bins in range(5 if side > 1.5 else 4, 9):
        found = np.asarray(canvas.MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high))
        ticks = found[np.abs(found - (low + high) / 2) < 0.46 * (high - low)]  # clear of the next panel
        if ticks.size > 1:
            break
    numbers = [report.rounded(tick, found[1] - found[0], 1).replace("-", "−") for tick in ticks]
    return Scale(
        values, (low, high), ticks, numbers, words, bool(label), (values.mean(), (truth - origin) / unit)
    )


def _histogram(axes: Axes, scale: Scale, style: dict[str, Any]) -> None:
    heights, edges = np.histogram(scale.values, style["bins"], scale.limits)
    axes.stairs(heights, edges, fill=True, facecolor=(style["color"], 0.25), edgecolor=style["color"], lw=1)
    for at, colour in zip(scale.marks, (RED, GREEN)):
        axes.axvline(at, color=colour, linewidth=1)
    axes.set(yticks=[], ylim=(0, 1.08 * heights.max()))


def _estimate(values: Vector) -> str:
    scale = np.ptp(values) or 1.0
    spread = float(((values - values[0]) / scale).std() * scale)
    return f"{report.rounded(values.mean(), spread)} ± {report.rounded(spread, spread)}"


def _lettering(words: str, math: bool, inches: float) -> dict[str, Any]:
    shown = re.sub(r"\\[a-zA-Z]+", "x", re.sub(r"[$_^{}]", "", words)) if math else words
    return canvas.fitting(shown, inches) | {"parse_math": math}


def _label(axis: Any, scale: Scale, outer: bool, slant: float, away: float, side: float) -> None:
    axis.set_label_coords(*((0.5, -away / side) if axis.axis_name == "x" else (-away / side, 0.5)))
    if outer:
        axis.set_tick_params(direction="in", labelsize=canvas.SIZE - 1, length=3)
        axis.set_ticks(scale.ticks, scale.words, rotation=slant)
        axis.set_label_text(scale.label, **_lettering(scale.label, scale.math, side))
    else:
        axis.set_ticks([])


def _key(
    figure: Figure, result: "Result", shown: list[str], asked: object, truths: bool, levels: Sequence[float]
) -> None:
    lines = []
    if len(shown) > 1:
        lines += [f"Contours hold {' and '.join(f'{level:.0%}' for level in levels)}", "Orange: mean"]
        lines += ["Green: true value"] if truths else []
    if not asked and len(shown) < len(result.source.free):
        lines.append(f"The first {len(shown)} of {len(result.source.free)} parameters")
    size = canvas.SIZE - 1 + len(shown) // 3
    figure.text(0.97, 0.93, "\n".join(lines), ha="right", va="top", color=canvas.GREY, fontsize=size)


def predictions(result: "Result") -> Figure:
    stored = result.extras
    if "predict" not in stored:
        raise InputError(
            "The run stored no curves. Define predict(theta, x) beside the likelihood, and give data whose "
            "first two columns are x and y."
        )
    curves = stored["predict"][extras.within(stored["predict_rows"], result.selection.kept)]
    figure, (axes,) = canvas.panels(1, 5.8, 3.4, 1)
    x, y = stored["data"].T
    few = x.size < 300
    (points,) = axes.plot(
        x, y, "o", color="k", ms=2.5 if few else 1.5, mew=0, alpha=1 if few else 0.5, rasterized=not few
    )
    points.set_zorder(3 if few else 1)
    lines = axes.plot(stored["predict_x"], curves.T, color=BLUE, linewidth=0.6, alpha=0.08, rasterized=True)
    (sample,) = axes.plot([], [], color=BLUE, linewidth=1)
    canvas.legend(axes, {"data": points, f"{len(lines)} posterior draws": sample}, loc="best")
    axes.set_xlabel("x", **TEXT)
    axes.set_ylabel("y", **TEXT)
    return figure
