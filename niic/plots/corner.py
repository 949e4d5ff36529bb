"""The corner plot: `corner.corner`, with scales and titles that need no retouching."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any

import corner
import numpy as np
from matplotlib.lines import Line2D

from niic.errors import InputError
from niic.plots import canvas, scales
from niic.plots.canvas import COLOURS, GREY, RED, SIZE, Axes, Figure, Quantity
from niic.plots.scales import Scale
from niic.stats.digits import interval

LEVELS = (0.683, 0.954)  # of the mass inside the contours
QUANTILES = (0.16, 0.5, 0.84)
BINS_2D = (22, 100)  # the smoothing of fewer would widen the contours, and more hold too few draws each


def plot(
    runs: dict[str, list[Quantity]], truths: Sequence[float | None], note: str, options: dict[str, Any]
) -> Figure:
    """Draw one run, or lay several over each other. `options` are keywords of `corner.corner`."""
    first, options = next(iter(runs.values())), dict(options)
    count, overlaid = len(first), len(runs) > 1
    side = 3.0 if count == 1 else 1.7 if count <= 4 else 1.3
    found = _scales(list(runs.values()), options)
    figure = options.pop("fig", None) or canvas.blank(count * side, count * side, layout="none")
    fresh = not figure.axes
    # corner writes the titles itself if it is told their format, but it would give every error two decimals.
    titled, own_titles = (
        options.pop("show_titles", not overlaid),
        not options.keys() & {"title_fmt", "titles"},
    )
    colours = options.pop("color", COLOURS)
    colours = [colours] if canvas.matplotlib.colors.is_color_like(colours) else colours
    marks = np.array(truths, dtype=float)
    key = {}
    for (name, quantities), colour in zip(runs.items(), itertools.cycle(colours)):
        values = np.column_stack([quantity.values.ravel() for quantity in quantities])
        values = values[np.isfinite(values).all(axis=1)]
        if own_titles and "quantiles" not in options:
            # Each whole number fills its step, or the smoothing would spread it over its neighbours.
            values = values + np.random.default_rng(0).uniform(-0.5, 0.5, values.shape) * [
                s.whole for s in found
            ]
        style = _style(found, len(values), colour, overlaid, options) | copy.deepcopy(options)
        style |= {
            "fig": figure,
            "labels": [each.words() for each in first],
            "show_titles": titled and not own_titles,
        }
        if count > 1 and np.isfinite(marks).any():
            style["truths"] = marks
        corner.corner(values, **style)
        key[name] = Line2D([], [], color=colour)
    panels = np.array(figure.axes[: count * count]).reshape(count, count)
    if options.get("reverse"):
        panels = panels[::-1, ::-1]
    if count == 1:  # corner fails to mark a true value in a single panel
        panels[0, 0].axvline(marks[0], color=style["truth_color"])
    for axes, quantity in zip(panels.diagonal(), first):
        if overlaid or not fresh:  # each call of corner has scaled the axis to its own histogram
            axes.set_ylim(0, 1.1 * axes.dataLim.y1)
        if titled and own_titles:
            _title(axes, quantity, side, options)
    if fresh:
        _letter(figure, panels, found, side, options)
        _key(figure, key if overlaid else {}, note, bool(np.isfinite(marks).any()), style, count)
    return figure


def _scales(runs: list[list[Quantity]], options: dict[str, Any]) -> list[Scale]:
    """Return each quantity's scale, and take the options that it has then obeyed out of `options`."""
    count, found = len(runs[0]), []
    kinds = np.broadcast_to(options.pop("axes_scale", None), count)
    ranges = options.pop("range", None)
    if ranges is not None and len(ranges) != count:
        raise InputError(
            f"range has {len(ranges)} entries. Give one for each of the {count} quantities drawn."
        )
    for i, (kind, limits) in enumerate(zip(kinds, [None] * count if ranges is None else ranges)):
        samples = [quantities[i].values.ravel() for quantities in runs]
        if isinstance(limits, float | int):  # the share of the draws to show
            limits = np.nanquantile(np.concatenate(samples), [0.5 - limits / 2, 0.5 + limits / 2])
        log = kind == "log" if kind else False if limits is not None and min(limits) <= 0 else None
        scale = scales.scale(samples, log)
        found.append(scale if limits is None else scale._replace(limits=tuple(limits)))
    return found


def _style(
    found: list[Scale], draws: int, colour: Any, overlaid: bool, options: dict[str, Any]
) -> dict[str, Any]:
    bins = [
        scale.bins * math.ceil(BINS_2D[0] / 2 / scale.bins)
        if scale.whole
        else int(np.clip(scale.bins, *BINS_2D))
        for scale in found
    ]
    alphas = np.linspace(0, 0.35 if overlaid else 0.5, len(options.get("levels", LEVELS)) + 1)
    filled = {"histtype": "stepfilled", "facecolor": (colour, 0.1 if overlaid else 0.25), "edgecolor": colour}
    return {
        "axes_scale": ["log" if scale.log else "linear" for scale in found],
        "range": [scale.limits for scale in found],
        "bins": bins,
        "hist_bin_factor": 1 if "bins" in options else [scale.bins / n for scale, n in zip(found, bins)],
        "weights": np.full(draws, 1 / draws),  # so that runs of unlike length have like histograms
        "color": colour,
        "truth_color": "k" if overlaid else RED,
        "levels": LEVELS,
        "smooth": 0.8,
        "plot_datapoints": False,
        "plot_density": False,
        "fill_contours": not options.get("plot_density"),
        "no_fill_contours": not options.get("plot_datapoints"),
        "contour_kwargs": {"linewidths": 0.7},
        "contourf_kwargs": {"colors": [(colour, alpha) for alpha in alphas]},
        "hist_kwargs": {"linewidth": 0.9} | (filled if options.get("smooth1d") is None else {}),
        "quiet": True,
    }


def _title(axes: Axes, quantity: Quantity, side: float, options: dict[str, Any]) -> None:
    lines = options.get("quantiles")
    levels = options.get("title_quantiles", lines if lines is not None and len(lines) == 3 else QUANTILES)
    low, median, high = np.nanquantile(quantity.values, levels)
    peaks = share = ""
    if quantity.peaks:  # one interval for them all would describe none
        top = max(quantity.peaks, key=lambda peak: peak["weight"])
        low, median, high = top["q16"], top["q50"], top["q84"]
        peaks, share = f": {len(quantity.peaks)} peaks", f" ({top['weight']:.0%})"
    unit = f" {canvas.escaped(quantity.unit)}" if quantity.unit else ""
    value = interval(low, median, high).math()
    if low == high and not quantity.peaks:
        value, share = f"${median:.10g}$", f" ({np.mean(quantity.values == median):.0%})"
    title = f"{quantity.words(unit=False)}{peaks}\n{value}{unit}{share}"
    lettering = canvas.fitting(title, side) | options.get("title_kwargs", {})
    if options.get("reverse"):
        axes.set_xlabel(title, **lettering)
    else:
        axes.set_title(title, **{"y": 1, "pad": 6} | lettering)
    if lines is None and not quantity.peaks:
        for place, dashes in ((low, ":"), (median, "--"), (high, ":")):
            axes.axvline(place, color=GREY, linewidth=0.6, linestyle=dashes)


def _letter(
    figure: Figure, panels: np.ndarray, found: list[Scale], side: float, options: dict[str, Any]
) -> None:
    """Put round numbers on the axes, and make room for them."""
    count, longest = len(found), max(scale.room() for scale in found)
    away = options.get("labelpad", 0.0) * side
    slanted = any((scale.room() + 0.07) * scale.ticks().size > side for scale in found)
    left, below = 0.12 + longest + away, 0.2 + (0.7 * longest if slanted else 0.04) + away  # inches
    for row, column in zip(*np.tril_indices(count)):
        axes = panels[row, column]
        axes.tick_params(direction="in", labelsize=SIZE - 1, length=3)
        for axis, i, outer in ((axes.xaxis, column, row == count - 1), (axes.yaxis, row, column == 0 < row)):
            if axis is axes.xaxis or row != column:
                axis.set_minor_locator(canvas.matplotlib.ticker.NullLocator())
                if options.get("max_n_ticks") != 0:
                    found[i].mark(axis, options.get("max_n_ticks", 4))
            if not (outer or (options.get("top_ticks") and axis is axes.xaxis and row == column)):
                axis.set_major_formatter(canvas.matplotlib.ticker.NullFormatter())
            if outer:
                axis.label.set(**canvas.fitting(axis.label.get_text(), side))
                axis.label.update(options.get("label_kwargs", {}))
        if not options.get("reverse"):
            for label in axes.get_xticklabels() if row == count - 1 else ():
                label.set(rotation=45 * slanted, ha="right" if slanted else "center", rotation_mode="anchor")
            axes.yaxis.set_tick_params(labelrotation=0)
            axes.xaxis.set_label_coords(0.5, -below / side)
            axes.yaxis.set_label_coords(-left / side, 0.5)
    if options.get("reverse"):
        figure.set_size_inches(2.1 * count + 1.3, 2.1 * count + 1.3)  # as corner would have it
        figure.subplots_adjust(bottom=0.6 / figure.get_figheight())
    elif isinstance(figure, canvas.Picture):
        left, below = 0.25 + (left if count > 1 else 0.1), 0.25 + below
        width, height = count * side + left + 0.2, count * side + below + 0.55
        figure.set_size_inches(width, height)
        figure.subplots_adjust(left / width, below / height, 1 - 0.2 / width, 1 - 0.55 / height)


def _key(
    figure: Figure, key: dict[str, Any], note: str, truths: bool, style: dict[str, Any], count: int
) -> None:
    if truths:
        key["true value"] = Line2D([], [], color=style["truth_color"])
    lines = [note] if note else []
    if count > 1 and style.get("plot_contours", True):
        lines.append(f"Contours hold {' and '.join(f'{level:.0%}' for level in style['levels'])}")
    size, place = SIZE - 1 + count // 3, "lower left" if style.get("reverse") else "upper right"
    if key or lines:
        owner = figure.axes[0] if count == 1 else figure
        canvas.legend(owner, key, loc=place, fontsize=size, title="\n".join(lines), title_fontsize=size)
