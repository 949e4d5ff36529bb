"""How the sampler changed over the run: its ladder, swap rates and proposal widths."""

import itertools
from typing import Any

import numpy as np

from niic.plots import canvas
from niic.plots.canvas import COLOURS, TEXT, Axes, Figure
from niic.state import Vector

MOST_NAMED = 18
SWAP_POINTS = 40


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
