"""How a run went: its rounds, or its ladder, swap rates and proposal widths."""

import itertools
from typing import Any

import numpy as np

from niic.plots import canvas
from niic.plots.canvas import BLUE, COLOURS, TEXT, Axes, Figure
from niic.state import Matrix, Vector

MOST_NAMED = 18
SWAP_POINTS = 40
LOG_RANGE = 30  # of ln L and ln Z in view, so that the first rounds do not flatten the last


def rounds(rows: Matrix) -> Figure:
    """Each row holds the calls so far, the best ln L, the number of peaks known, ln Z and its error."""
    calls, best, peaks, log_evidence, error = np.where(np.isfinite(rows), rows, np.nan).T[:5]
    figure, panels = canvas.panels(3, 6.6, 1.7, 1)
    style: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 2.5, "linewidth": 1.1}
    panels[0].plot(calls, best, drawstyle="steps-post", **style)
    panels[1].plot(calls, peaks, drawstyle="steps-post", **style)
    panels[1].set_ylim(0, 1.1 * np.nanmax(peaks, initial=1) + 0.2)
    panels[1].yaxis.set_major_locator(canvas.MaxNLocator(4, integer=True))
    panels[2].errorbar(calls, log_evidence, error, elinewidth=0.7, **style)
    if np.isnan(log_evidence).all():
        panels[2].text(0.5, 0.5, "no estimate yet", transform=panels[2].transAxes, ha="center", **TEXT)
        panels[2].set_yticks([])
    for axes, values in ((panels[0], best), (panels[2], log_evidence)):
        known = values[np.isfinite(values)]
        if known.size and np.ptp(known) > 2 * LOG_RANGE:
            top = min(known.max(), known[-1] + LOG_RANGE)
            axes.set_ylim(known[-1] - LOG_RANGE, top + 0.1 * LOG_RANGE)
    if np.isfinite(best).any() and np.nanmax(best) - np.nanmin(best) < 1:  # a smaller rise means nothing
        panels[0].set_ylim(np.nanmax(best) - 1.1, np.nanmax(best) + 0.2)
    for axes, label in zip(panels, ("best ln L", "peaks known", "ln Z")):
        axes.set_xlim(0, 1.02 * max(calls[-1], 1))
        axes.set_ylabel(label, **TEXT)
        axes.tick_params(labelbottom=axes is panels[-1])
        canvas.counts(axes)
    panels[-1].set_xlabel("likelihood calls", **TEXT)
    figure.align_ylabels()
    return figure


def ladder_history(
    rows: dict[str, list[np.ndarray]], free: dict[str, int], stack: int | None, tuning_end: int | None
) -> Figure:
    """Colours run from yellow for the first rung, usually the hottest, to purple for the last."""
    ladder, swaps, widths = (rows.get(key) or [] for key in ("ladder", "swaps", "widths"))
    swaps = [row for row in swaps if np.isfinite(row[1:]).any()]
    by_round = not widths  # only stacks record their widths
    stack = None if by_round else stack
    figure, panels = canvas.panels(1 + bool(swaps) + bool(widths), 6.6, 1.9, 1)
    remaining = iter(panels)

    axes = next(remaining)
    times = np.arange(len(ladder)) * (stack or 1)
    _rungs(axes, times, [np.where(row > 0, row, np.nan) for row in ladder], by_round, "steps-post")
    axes.set_yscale("log")
    axes.set_ylabel("β", **TEXT)
    if swaps:
        axes = next(remaining)
        at = np.array([row[0] for row in swaps]) if stack else np.arange(len(swaps))
        rates = [row[1:] for row in swaps]
        if not by_round:
            at, rates = _averaged(at, np.array(rates))
        _rungs(axes, at, rates, by_round, "default")
        axes.set_ylim(-0.03, 1.03)
        axes.set_ylabel("swap rate with next", **TEXT)
    if widths:
        _widths(next(remaining), free, widths, int(np.argmax(ladder[-1])), stack or 1)

    end = max(times[-1] + (stack or 0), 1)
    for axes in panels:
        axes.set_xlim((-0.5, end + 0.5) if by_round else (0, end))
        axes.tick_params(labelbottom=axes is panels[-1], which="both", direction="in")
        if by_round:
            axes.xaxis.set_major_locator(canvas.MaxNLocator(integer=True))
        else:
            canvas.counts(axes)
        if stack and tuning_end:
            shade = axes.axvspan(0, tuning_end, color="k", alpha=0.07, linewidth=0)
            if axes is panels[0]:
                canvas.legend(figure, {"tuning": shade}, loc="outside upper left")
    panels[-1].set_xlabel("round" if by_round else "iteration" if stack else "stack", **TEXT)
    figure.align_ylabels()
    return figure


def _averaged(times: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, list[Vector]]:
    """Pool short stacks, whose few swaps would draw only noise."""
    cuts = np.unique(times * SWAP_POINTS // (times[-1] + 1), return_index=True)[1]
    sums, counts = (
        np.add.reduceat(a, cuts) for a in (np.nan_to_num(rates), np.isfinite(rates).astype(float))
    )
    return np.maximum.reduceat(times, cuts), list(sums / np.where(counts > 0, counts, np.nan))


def _rungs(axes: Axes, times: np.ndarray, rows: list[Vector], dots: bool, drawstyle: str) -> None:
    shades = canvas.matplotlib.colormaps["viridis"]
    if dots or len(rows) == 1 or len({row.size for row in rows}) > 1:
        colours = np.concatenate([np.linspace(0.9, 0.0, row.size) for row in rows])
        axes.scatter(
            np.repeat(times, [row.size for row in rows]), np.concatenate(rows), 12, shades(colours), lw=0
        )
        return
    for values, shade in zip(np.array(rows).T, np.linspace(0.9, 0.0, rows[0].size)):
        axes.plot(times, values, color=shades(shade), linewidth=1.1, drawstyle=drawstyle)


def _widths(axes: Axes, names: dict[str, int], widths: list[np.ndarray], cold: int, stack: int) -> None:
    # The first row is the outset; each of the others is a stack's beginning.
    rows = np.array([row[cold] for row in widths[1:] or widths if row.shape == widths[-1].shape])
    free = list(names.values())
    unlike = rows[0, free].max() > 1e3 * rows[0, free].min()
    if unlike:
        rows[:, free] /= rows[0, free]
    lines: dict[str, Any] = {}
    styles = itertools.cycle(itertools.product(["-", "--", ":"], COLOURS))
    for (name, i), (dashes, colour) in zip(names.items(), styles):
        (lines[name],) = axes.plot(
            np.arange(len(rows) + 1) * stack,
            [*rows[:, i], rows[-1, i]],
            dashes,
            color=colour,
            drawstyle="steps-post",
            lw=1.1,
        )
    axes.set_yscale("log")
    axes.set_ylabel("width at β = 1" + (" / first" if unlike else ""), **TEXT)
    if len(lines) <= MOST_NAMED:
        canvas.legend(axes, lines, loc="center left", bbox_to_anchor=(1, 0.5), ncols=1 + len(lines) // 10)
