"""How the β = 1 chains moved: traces, autocorrelation and lag plots."""

import itertools
import math

import numpy as np

from niic.plots import canvas, scales
from niic.plots.canvas import BLUE, COLOURS, GREY, TEXT, Axes, Figure, Quantity
from niic.state import Matrix, Vector
from niic.stats.convergence import autocorrelation, autocorrelation_time


def trace(quantities: list[Quantity], iterations: Vector, first: int) -> Figure:
    """Draw the chains, with the draws before `first` shaded."""
    across = math.ceil(len(quantities) / 8)
    found = [scales.scale([quantity.values[:, first:].ravel()]) for quantity in quantities]
    width, left = 6.6 if across == 1 else 4.4, 0.35 + max(scale.room() for scale in found)
    figure, panels = canvas.panels(len(quantities), width, 1.15, across, gap=0.12, left=left)
    for k, (axes, quantity, scale) in enumerate(zip(panels, quantities, found)):
        values, name = quantity.values, quantity.words()
        if scale.log:
            axes.set_yscale("log")
        if scale.log or scale.whole:
            scale.mark(axes.yaxis)
        for chain, colour in zip(values, itertools.cycle(COLOURS)):
            axes.plot(iterations, chain, color=colour, lw=0.4, alpha=1 if len(values) == 1 else 0.6)
        if first:
            end = iterations[first]
            shade = axes.axvspan(iterations[0], end, color="k", alpha=0.12, linewidth=0, zorder=3)
            _keep_in_view(axes, values[:, first:], scale.log)
        axes.margins(x=0.01)
        axes.set_ylabel(name, **canvas.fitting(name, 0.95))
        canvas.counts(axes)
        _bottom(axes, "iteration", k >= len(panels) - across, shared=True)
    if first:
        canvas.legend(
            panels[across - 1],
            {"discarded": shade},
            loc="lower right",
            bbox_to_anchor=(1, 1),
            borderaxespad=0,
        )
    if figure.get_layout_engine():
        figure.align_ylabels()
    return figure


def autocorrelations(quantities: list[Quantity], spacing: float) -> Figure:
    figure, panels, across = _squares(len(quantities), 2.3, 1.8)
    for k, (axes, quantity) in enumerate(zip(panels, quantities)):
        values = quantity.values
        correlation = autocorrelation(values)
        tau, reliable = autocorrelation_time(values, correlation)
        reach = int(min(max(5 * tau, 20), correlation.size // 2 + 1))
        at = np.arange(0, reach, reach // 1000 + 1)
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.plot(at * spacing, correlation[at], color=BLUE, linewidth=1.2)
        steps = float(f"{tau * spacing:.2g}")
        caption = (
            "never moved" if tau == math.inf else f"τ = {steps:,.10g}" + ("" if reliable else " (unreliable)")
        )
        caption = f"{quantity.words(unit=False)}\n{caption}"
        axes.text(
            0.96, 0.94, caption, transform=axes.transAxes, ha="right", va="top", **canvas.fitting(caption, 2)
        )
        axes.set(xlim=(0, max(at[-1], 1) * spacing), ylim=(-0.25, 1.05), yticks=[0, 0.5, 1])
        canvas.counts(axes)
        _bottom(axes, "lag (iterations)", k >= len(panels) - across)
        if k % across == 0:
            axes.set_ylabel("autocorrelation", **TEXT)
    return figure


def lags(earlier: list[Quantity], following: list[Quantity], lag: int) -> Figure:
    found = [scales.scale([quantity.values.ravel()]) for quantity in earlier]
    figure, panels, _ = _squares(len(earlier), 2.3, 2.1, 0.35 + max(scale.room() for scale in found))
    for axes, now, later, scale in zip(panels, earlier, following, found):
        name, kind = now.words(), "log" if scale.log else "linear"
        points = now.values.ravel(), later.values.ravel()
        axes.plot(*points, "o", color=BLUE, ms=2, mew=0, alpha=0.35, rasterized=True)
        axes.set(xscale=kind, yscale=kind, xlim=scale.limits, ylim=scale.limits)
        scale.mark(axes.xaxis, every=1 if scale.room() * scale.ticks().size < 1.6 else 2)
        scale.mark(axes.yaxis)
        across, up = f"{name}, draw i", f"{name}, draw i + {lag}"
        axes.set_xlabel(across, **canvas.fitting(up, 1.9))
        axes.set_ylabel(up, **canvas.fitting(up, 1.9))
    return figure


def _squares(count: int, width: float, height: float, left: float = 0.65) -> tuple[Figure, list[Axes], int]:
    across = count if count <= 3 else math.ceil(math.sqrt(count))
    grow = 1.4 if count == 1 else 1.0
    return *canvas.panels(count, width * grow, height * grow, across, left=left), across


def _bottom(axes: Axes, label: str, lowest: bool, shared: bool = False) -> None:
    if lowest:
        axes.set_xlabel(label, **TEXT)
    elif shared:
        axes.tick_params(labelbottom=False)


def _keep_in_view(axes: Axes, kept: Matrix, log: bool) -> None:
    """Stop a distant start from flattening the part that matters."""
    (bottom, top), span = axes.get_ylim(), np.ptp(kept)
    if log:
        axes.set_ylim(max(bottom, kept.min() / 10), min(top, kept.max() * 10))
    elif span > 0:
        axes.set_ylim(max(bottom, kept.min() - span), min(top, kept.max() + span))
