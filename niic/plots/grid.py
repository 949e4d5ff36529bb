"""The posterior of a grid: joint densities, whole and zoomed, and the marginals."""

import itertools

import numpy as np
from scipy.ndimage import gaussian_filter

from niic.plots import canvas
from niic.plots.canvas import BLUE, GREY, RED, TEXT, Axes, Figure
from niic.plots.corner import LEVELS
from niic.stats.digits import interval
from niic.stats.grid import GridPosterior

PIXELS = 160


def joint(result: GridPosterior) -> Figure:
    """One row for each pair of parameters. The cross is the highest point, and the box is the zoom."""
    names = result.free_names
    pairs = list(itertools.combinations(names, min(len(names), 2)))
    figure, panels = canvas.panels(2 * len(pairs), 3.7, 2.8, 2)
    for pair, whole, zoomed in zip(pairs, panels[::2], panels[1::2]):
        draw = _surface if len(pair) == 2 else _curve
        draw(whole, result, pair, zoom=False)
        draw(zoomed, result, pair, zoom=True)
        if len(pair) == 2:
            (left, right), (bottom, top) = zoomed.get_xlim(), zoomed.get_ylim()
            box = [left, right, right, left, left], [bottom, bottom, top, top, bottom]
            whole.plot(*box, color=RED, linewidth=0.7, scalex=False, scaley=False)
    panels[0].set_title("whole grid", **TEXT)
    panels[1].set_title("zoomed" + ("; contours hold 68% and 95%" if len(names) > 1 else ""), **TEXT)
    return figure


def marginals(result: GridPosterior) -> Figure:
    names = result.free_names
    figure, panels = canvas.panels(2 * len(names), 2.5 if len(names) > 1 else 3.4, 1.9, len(names))
    for name, upper, lower in zip(names, panels, panels[len(names) :]):
        _curve(upper, result, (name,), zoom=True)
        entry, found = result.describe(name), result.marginal(name)
        title = interval(entry["q16"], entry["q50"], entry["q84"]).math()
        upper.set_title(title, **canvas.fitting(title, 2.5))
        upper.set_xlabel("")
        upper.tick_params(labelbottom=False)
        lower.plot(found.x, found.cdf, color=BLUE, linewidth=1.2)
        for share in (0.16, 0.5, 0.84):
            lower.axhline(share, color=GREY, linewidth=0.5, linestyle=":")
        lower.set(xlim=upper.get_xlim(), ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])
        lower.set_xlabel(name, **TEXT)
        lower.set_ylabel("distribution function", **TEXT)
    figure.align_ylabels()
    return figure


def _curve(axes: Axes, result: GridPosterior, names: tuple[str, ...], zoom: bool) -> None:
    found = result.marginal(names[0])
    axes.fill_between(found.x, found.density, color=BLUE, alpha=0.25, linewidth=0, rasterized=True)
    axes.plot(found.x, found.density, color=BLUE, linewidth=1.2)
    axes.set_xlim(*result.joint(*names, zoom=zoom, bins=1).edges[0])
    axes.set_ylim(bottom=0)
    axes.set_xlabel(names[0], **TEXT)
    axes.set_ylabel("density", **TEXT)


def _surface(axes: Axes, result: GridPosterior, names: tuple[str, ...], zoom: bool) -> None:
    found = result.joint(*names, zoom=zoom, bins=PIXELS)
    density = gaussian_filter(found.density, 1.5) if zoom else found.density  # hides the cells' edges
    order = np.argsort(-density, axis=None)
    # The densities above which these shares of the mass lie. The first keeps a spike from bleaching the rest.
    inside = np.searchsorted(found.mass.ravel()[order].cumsum(), [0.03, *LEVELS]).clip(max=order.size - 1)
    darkest, *levels = density.ravel()[order[inside]]
    mesh = axes.pcolormesh(*found.edges, density.T, cmap="Blues", vmin=0, vmax=darkest, rasterized=True)
    bar = axes.figure.colorbar(mesh, ax=axes, pad=0.02)
    bar.set_label("density", **TEXT)
    bar.ax.tick_params(labelsize=canvas.SIZE - 1)
    bar.ax.yaxis.get_offset_text().set_fontsize(canvas.SIZE - 2)
    if zoom:
        if np.ptp(density) > 0.01 * density.max():
            axes.contour(
                *found.centres,
                density.T,
                np.unique(levels),
                colors="k",
                linewidths=0.6,
            )
        axes.plot(*(result.best[name] for name in names), "+", color=RED, scalex=False, scaley=False)
    axes.set_xlabel(names[0], **TEXT)
    axes.set_ylabel(names[1], **TEXT)
